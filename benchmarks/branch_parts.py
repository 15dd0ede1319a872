"""New-class mAP on small_val of one-step results, with each part of the verifier taken out."""

from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import torch

from mmdet_incfew.core import box_refiner, verifier
from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.datasets.readers import read_annotations
from mmdet_incfew.datasets.records import relabel
from mmdet_incfew.evaluation.scoring import score_detections
from mmdet_incfew.inference import Detections, Predictor

# The evidence that each row leaves out; `move` and `part` are the two things that are no evidence.
WITHOUT = {
    'Everything': (),
    'No cosine': ('cosine',),
    'No likeness or lead': ('likeness', 'lead'),
    'No fit or moving of boxes': ('fit', 'move'),
    'No penalty on parts': ('part',),
    'The branch alone': ('cosine', 'likeness', 'lead', 'fit', 'move', 'part'),
}


def verifier_inputs(predictor: Predictor, records: list[Any]) -> Iterator[tuple[Any, ...] | None]:
    calls: list[tuple[Any, ...]] = []
    with predictor.model.verifiers[-1].register_forward_pre_hook(
        lambda _, args: calls.append(args)
    ):
        for record in records:
            list(predictor.predict([record]))
            yield calls.pop() if calls else None


@torch.no_grad()
def replay(check: verifier.Verifier, inputs: Any, record: Any) -> Detections:
    if inputs is None:
        return Detections(torch.zeros(0, 4), torch.zeros(0), torch.zeros(0).long())
    boxes, scores, labels = (column.cpu() for column in check(*inputs))
    return Detections(boxes * torch.tensor([record['width'], record['height']] * 2), scores, labels)


def ablate(model: Path, val: Path) -> Iterator[str]:
    predictor, found = Predictor(model), read_annotations([val])
    new, check = predictor.checkpoint.history[-1], predictor.model.verifiers[-1]
    relabel(found.records, found.classes, new)
    inputs = list(verifier_inputs(predictor, found.records))
    for left_out in WITHOUT.values():
        with ExitStack() as changes:
            zeros = {name: 0.0 for name in left_out if name in check.weights._fields}
            changes.enter_context(patch.object(check, 'weights', check.weights._replace(**zeros)))
            if 'move' in left_out:
                changes.enter_context(patch.object(box_refiner, 'SHIFT_TRUST', 0))
            if 'part' in left_out:
                changes.enter_context(patch.object(verifier, 'PART_PENALTY', 0))
            detections = [replay(check, *each) for each in zip(inputs, found.records, strict=True)]
        curves = score_detections(found.records, detections, new)
        yield percent(fmean(curve['ap'] for curve in curves.values()))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('results', nargs='+', type=Path, help='folders that steps.py wrote')
    parser.add_argument('--data-root', type=Path, default=Path('data/voc-small'))
    args = parser.parse_args()
    val = args.data_root / 'VOC2007/ImageSets/Main/small_val.txt'
    columns = [list(ablate(folder / 'step1', val)) for folder in args.results]
    header = ('Verifier', *(folder.name for folder in args.results))
    print(format_table(header, list(zip(WITHOUT, *columns, strict=True))))


if __name__ == '__main__':
    main()
