"""The plain sentences that a report opens with."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from statistics import fmean, median

from ..core import ClassList
from .assessment import Assessment, Row, side_of
from .outcomes import BACKGROUND, CONFIDENT

GOOD, WEAK, NEAR_ZERO = 0.7, 0.5, 0.05  # AP50.
MOSTLY = 0.4  # Of a class's objects.
TOUCHING_IOU = 0.1
TINY = 0.02  # Of the image's side.
FEW_TO_JUDGE, FEW_TO_LEARN = 10, 10
LOOSE = 0.3  # AP75 as a share of AP50.
SURE_SUSPECT = 0.6
MOST_NAMED = 5


def advice(assessment: Assessment, rows: Sequence[Row], known: ClassList) -> list[str]:
    """Args:
    rows: Those of the classes to speak of.
    known: The model's classes.
    """
    rows = sorted((row for row in rows if row['true']), key=itemgetter('ap50'))
    lacking = list(_lacking(assessment, [row['name'] for row in rows if row['name'] not in known]))
    if not (rows := [row for row in rows if row['name'] in known]):
        return ['These images have no true box of its classes, so it has no AP.', *lacking]
    sentences = [f'The mean AP50 is {_percent(fmean(row["ap50"] for row in rows))}.']
    if good := [row for row in reversed(rows) if row['ap50'] >= GOOD]:
        sentences[0] += f' Good: {_listed(good)}.'
    if weak := [row for row in rows if row['ap50'] < WEAK]:
        sentences[0] += f' Weak: {_listed(weak)}.'
    for row in [row for row in rows if row['ap50'] < NEAR_ZERO][:MOST_NAMED]:
        sentences.append(f'AP is near 0 for {row["name"]}: {_cause(assessment, row)}')
    return [
        *sentences,
        *lacking,
        *_next_steps(assessment, [r for r in rows if r['ap50'] >= NEAR_ZERO]),
    ]


def _lacking(assessment: Assessment, names: list[str]) -> Iterator[str]:
    if names:
        yield f'AP is 0 for {_first(names)}: the model has no such class. `incfew add` teaches it.'
    for name in names[:MOST_NAMED]:
        other, share = assessment.usual_mistake(assessment.classes.index(name))
        if share >= MOSTLY:
            yield (
                f'It finds {share:.0%} of {name} as {assessment.name(other)}. If that is one '
                'class, use `incfew rename`.'
            )


def _first(texts: Sequence[str]) -> str:
    more = f' and {len(texts) - MOST_NAMED} more' if texts[MOST_NAMED:] else ''
    return ', '.join(texts[:MOST_NAMED]) + more


def _percent(share: float) -> str:
    return f'{100 * share:.0f}'


def _listed(rows: Sequence[Row]) -> str:
    return _first([f'{row["name"]} ({_percent(row["ap50"])})' for row in rows])


def _cause(assessment: Assessment, row: Row) -> str:
    label = assessment.classes.index(row['name'])
    other, share = assessment.usual_mistake(label)
    mistaken = f'{share:.0%} of its objects are found as {assessment.name(other)}.'
    if share >= MOSTLY:
        return f'{mistaken} Check that the names in the labels are in the right order.'
    missed = [
        each for each in assessment.outcomes if (each.true, each.found) == (label, BACKGROUND)
    ]
    if sum(each.overlap >= TOUCHING_IOU for each in missed) >= MOSTLY * row['true']:
        return (
            'its boxes lie on the objects, but overlap them by less than half. Check that all '
            'labels are drawn by one rule, and in the pixels of these images.'
        )
    records = (assessment.records[each.image] for each in missed)
    shares = [
        side_of(m.box) / max(r['width'], r['height']) for m, r in zip(missed, records, strict=True)
    ]
    if shares and median(shares) < TINY:
        return (
            f'its objects are tiny, {median(shares):.1%} of the image. `incfew improve` on such '
            'images works in tiles.'
        )
    if 0 < row.get('boxes', 0) < FEW_TO_LEARN:
        return f'it was taught from only {row["boxes"]} box(es). Label more.'
    if row['found'] > row['true']:
        return 'most of its boxes are on things that have no label. Check for missing labels.'
    return (
        'the model hardly sees it in these images, which may be unlike those that it learned from. '
        '`incfew improve` on some of them teaches it.'
    )


def _next_steps(assessment: Assessment, rows: Sequence[Row]) -> Iterator[str]:
    """`rows` come weakest first."""
    if not rows:
        return
    if rows[0]['ap50'] < GOOD:
        yield _remedy(assessment, rows[0])
    if loose := [row['name'] for row in rows if row['coco_ap75'] < LOOSE * row['coco_ap50']]:
        yield f'Boxes are loose for {_first(loose)}. Try `incfew improve --thorough`.'
    threshold = median(row['best_threshold'] or CONFIDENT for row in rows)
    yield f"A threshold of {threshold:.2f} suits most classes. The table has each one's own."
    if count := sum(each.score >= SURE_SUSPECT for each in assessment.suspects):
        yield f'Check the {count} likeliest of the labels that look wrong or missing.'
    if few := [row['name'] for row in rows if row['true'] < FEW_TO_JUDGE]:
        yield f'Too few true boxes to trust the figures: {_first(few)}.'


def _remedy(assessment: Assessment, row: Row) -> str:
    name, label = row['name'], assessment.classes.index(row['name'])
    other, _ = assessment.usual_mistake(label)
    faults = {
        (label, BACKGROUND): 'are missed. Label more of it',
        (BACKGROUND, label): 'are false alarms. Gather images of those, with no box',
    }
    if other != BACKGROUND:
        faults[label, other] = f'are found as {assessment.name(other)}. Label more of both'
    worst = max(faults, key=assessment.pairs.__getitem__)
    if not assessment.pairs[worst]:
        return f'Next, {name}: label more of it, and run `incfew improve`.'
    return (
        f'Next, {name}: {assessment.pairs[worst]} boxes {faults[worst]}, and run `incfew improve`.'
    )
