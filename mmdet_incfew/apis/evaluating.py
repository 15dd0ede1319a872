"""`evaluate`: how good a model is on labelled images, and what it gets wrong."""

from pathlib import Path
from typing import Any

import torch

from ..core import ClassList, InputError
from ..core.owned_folder import OwnedFolder
from ..core.terminal import printable
from ..inference import Predictor, detect_once
from ..report import content
from ..report.assessment import Assessment
from ..report.content import MEASURED, Report, as_text, report_of
from ..report.page import FILES, write_report
from .commands import Location, running
from .survey import DataSet

CHANGE = 0.01  # Of AP50. Less is not worth a word.


def evaluate(
    checkpoint: Location,
    data: Location,
    out: Location,
    *,
    against: Location | None = None,
    config: Location | None = None,
    device: str | None = None,
) -> Report:
    """Scores any mmdet detector, and writes `report.html` and `report.json` into `out`.

    Args:
        data: Labels with their images. Of a set with parts, the validation part is taken.
        against: Another model, whose AP stands beside this one's.
        config: The checkpoint's mmdet config, if it holds none.
        device: 'cpu', 'cuda' or 'cuda:N'. Defaults to the GPU, if there is one.

    Returns:
        The content of `report.json`.
    """
    folder = OwnedFolder(out)
    with running(folder, device):
        folder.check_free(folder.path / name for name in FILES)
        if (folder.path / 'plan.json').exists():
            raise InputError(f'{folder.path} has the report of a run. Choose another --out.')
        model, other = Predictor(checkpoint, config), Predictor(against) if against else None
        labels = DataSet.read(Path(data).expanduser(), 'val')
        if not (counts := labels.counts):
            raise InputError(f'{data} has no boxes to score against. {labels.describe()}')
        labelled = ClassList(name for name in labels.classes if counts[name])
        labels.keep(classes := model.classes + labelled)
        assessment = _assess(model, labels, classes)
        more = content.against(_assess(other, labels, classes), other.classes) if other else {}
        report = dict(
            title=f'{Path(model.checkpoint.path).name} on {labels.path.absolute().name}',
            checkpoint=model.checkpoint.path,
            against=other.checkpoint.path if other else None,
            data=[labels.describe()],
            notes=labels.notes,
            measured=f'On {len(labels.records)} images. {MEASURED}',
            **report_of(assessment, model.classes, {'all': model.classes}, more),
        )
        if other:
            report['summary'].insert(1, _difference(report['classes']))
        report = write_report(folder, report, assessment, {})
    print(
        printable(f'{report["data"][0]}\n\n{as_text(report)}\n\nReport: {folder.path / FILES[0]}')
    )
    return report


def _assess(model: Predictor, labels: DataSet, classes: ClassList) -> Assessment:
    places = torch.tensor([-1 if at is None else at for at in model.classes.positions_in(classes)])
    found = detect_once(model, labels.records, 'Testing')
    renamed = (each._replace(labels=places[each.labels]) for each in found)
    return Assessment(labels.records, [each.select(each.labels >= 0) for each in renamed], classes)


def _difference(rows: list[dict[str, Any]]) -> str:
    gains = {
        row['name']: row['ap50'] - row['ap_against']
        for row in rows
        if row['ap_against'] is not None
    }
    if not gains:
        return 'The other model has none of the labelled classes.'
    text = f'On the {len(gains)} classes of the other model, the mean AP50 is '
    text += f'{100 * sum(gains.values()) / len(gains):+.1f} against it.'
    best, worst = (pick(gains, key=gains.__getitem__) for pick in (max, min))
    if gains[best] >= CHANGE:
        text += f' The largest gain: {best}, {100 * gains[best]:+.1f}.'
    if gains[worst] <= -CHANGE:
        text += f' The largest loss: {worst}, {100 * gains[worst]:+.1f}.'
    return text
