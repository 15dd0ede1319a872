"""`report.json`, and its table."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..core import ClassList
from ..core.tables import format_table, percent
from .advice import advice
from .assessment import FIGURES, Assessment, Row, mean
from .outcomes import CONFIDENT

Report = dict[str, Any]
COUNTS = {'boxes': 'Boxes in data', 'true': 'True', 'found': 'Found'}
SHARES = {
    'ap_before': 'AP50 before',
    'ap_against': 'AP50 of the other',
    'ap_without_unlabelled': 'AP50 without unlabelled',
    'ap50': 'AP50',
    'coco_ap_against': 'AP50:95 of the other',
    'coco_ap': 'AP50:95',
    'precision': 'Precision',
    'recall': 'Recall',
    'agreement': 'Agreement',
}
MEASURED = (
    'AP50 is VOC 11-point, and AP50:95 is by pycocotools, in percent. A dash means that there is '
    f'no true box to score against. Found, precision and recall are at a score of {CONFIDENT}. The '
    'threshold is that of the best F1.'
)


def report_of(
    assessment: Assessment,
    known: ClassList,
    groups: Mapping[str, ClassList],
    more: Mapping[str, Mapping[str, Any]],
) -> Report:
    """Args:
    known: The model's classes.
    groups: Each gets means. The advice is about the last.
    more: Further columns, each by class name.
    """
    rows = assessment.rows()
    for row in rows:
        row['group'] = next((key for key, names in groups.items() if row['name'] in names), 'other')
        row.update({key: column.get(row['name']) for key, column in more.items()})
    keys = [key for key in (*FIGURES, *more) if key not in (*COUNTS, 'best_threshold')]
    members = {
        group: [row for row in rows if row['name'] in names] for group, names in groups.items()
    }
    subjects = [*list(members.values())[-1], *(row for row in rows if row['group'] == 'other')]
    return dict(
        summary=advice(assessment, subjects, known),
        classes=rows,
        means={
            group: {key: mean(row[key] for row in own) for key in keys}
            for group, own in members.items()
        },
        **assessment.findings(),
    )


def against(other: Assessment, known: ClassList) -> dict[str, dict[str, Any]]:
    """Columns for a model to compare with, whose classes are `known`."""
    rows = [row for row in other.rows() if row['name'] in known]
    columns = dict(ap_against='ap50', coco_ap_against='coco_ap')
    return {title: {row['name']: row[key] for row in rows} for title, key in columns.items()}


def figure_table(report: Report) -> tuple[list[str], list[list[str]]]:
    """A header and rows of text, without the columns and the classes that have no figure."""
    rows: Sequence[Row] = [
        row
        for row in report['classes']
        if row.get('boxes') or any(row.get(key) is not None for key in SHARES)
    ]
    titles = {'name': 'Class'} | ({'group': 'Group'} if len(report['means']) > 1 else {})
    titles |= {**COUNTS, **SHARES, 'best_threshold': 'Threshold'}
    keys = [key for key in titles if any(row.get(key) is not None for row in rows)] or ['name']
    means = [
        dict(each, name='mean', group=group)
        for group, each in report['means'].items()
        if any(each.get(key) is not None for key in SHARES)
    ]

    def cell(row: Row, key: str) -> str:
        if key in SHARES:
            return percent(row.get(key))
        if row.get(key) is None:
            return ''
        return f'{row[key]:.2f}' if key == 'best_threshold' else str(row[key])

    return [titles[key] for key in keys], [
        [cell(row, key) for key in keys] for row in [*rows, *means]
    ]


def as_text(report: Report) -> str:
    table = format_table(*figure_table(report))
    parts = [report.get('warning'), table, report['measured'], '\n'.join(report['summary'])]
    return '\n\n'.join(filter(None, parts))
