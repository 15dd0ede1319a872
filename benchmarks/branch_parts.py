"""New-class AP of a result's last step, with each part of its judgement taken out in turn.

Nothing is trained or fitted again, and the step is scored alone, with no rival class.
"""

from argparse import ArgumentParser
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from command_runs import shared_encodings

from mmdet_incfew.branch.evidence import EVIDENCE, FROM_BASE, FROM_HEAD, Candidates
from mmdet_incfew.branch.planning import Lesson
from mmdet_incfew.branch.prior import set_prior
from mmdet_incfew.branch.step import NEVER, Step
from mmdet_incfew.core.files import read_json
from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.datasets.readers import read_annotations
from mmdet_incfew.datasets.records import relabel
from mmdet_incfew.evaluation.scoring import score_detections
from mmdet_incfew.inference import Detections, Predictor
from mmdet_incfew.inference.examples import examples_of

PARTS = ('nothing', *EVIDENCE[1:7], *EVIDENCE[8:], 'votes', 'head', 'proposals', 'fit')
SOURCES = dict(head=FROM_HEAD, proposals=FROM_BASE)


def without(part: str, step: Step) -> Step:
    step = deepcopy(step)
    if part in EVIDENCE:
        for weights in (step.ranking, step.scoring):
            weights[..., EVIDENCE.index(part)] = 0
    elif part == 'votes':
        step.reliance.zero_()
    elif part == 'fit':
        set_prior(
            step, step.templates.counts, float((step.reliance / step.scarcity).nan_to_num().max())
        )
    return step


def detections(step: Step, part: str, candidates: Candidates, record: Any) -> Detections:
    barred = (candidates.sources == SOURCES.get(part, -1))[..., None]
    found = step.finalists(
        candidates._replace(offsets=candidates.offsets.masked_fill(barred, NEVER))
    )
    boxes, logits, labels = (
        each[found.kept].cpu() for each in (found.boxes, step.logits(found), found.labels)
    )
    return Detections(boxes * torch.tensor([record['width'], record['height']] * 2), logits, labels)


@torch.no_grad()
def ablate(folder: Path, val: Path, every: int) -> Iterator[str]:
    predictor = Predictor(folder)
    model: Any = predictor.model
    found = read_annotations(
        [read_json(folder / 'report.json')['arguments']['val'] or val], split='val'
    )
    step, new, records = model.last_step, predictor.checkpoint.history[-1], found.records[::every]
    relabel(records, found.classes, new)
    lessons = [Lesson.of(record, range(0), ()) for record in records]
    examples = examples_of(model, step.settings, predictor.pipeline, lessons)
    images = [
        (step.candidates(whole.sight), record)
        for (whole, *_), record in zip(examples, records, strict=True)
    ]
    for part in PARTS:
        changed = without(part, step)
        curves = score_detections(
            records, [detections(changed, part, *each) for each in images], new
        )
        yield percent(fmean(curve['ap'] for curve in curves.values()))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('results', nargs='+', type=Path, help='folders that `incfew add` wrote')
    small_val = Path('data/voc-small/VOC2007/ImageSets/Main/small_val.txt')
    parser.add_argument('--val', type=Path, default=small_val, help='for a run that had none')
    parser.add_argument('--every', type=int, default=1, help='score every so many images')
    args = parser.parse_args()
    columns = [list(ablate(folder, args.val, args.every)) for folder in args.results]
    header = ('Without', *('/'.join(folder.parts[-2:]) for folder in args.results))
    print(format_table(header, list(zip(PARTS, *columns, strict=True))))


if __name__ == '__main__':
    with shared_encodings():
        main()
