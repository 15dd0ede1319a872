"""New-class mAP on small_val of one-step results, with each part of the verifier taken out.

With `--second-step`, also that step of a shared branch, trained again without distillation.
"""

from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from command_runs import shared_encodings

from mmdet_incfew import add_classes
from mmdet_incfew.core import box_refiner, detections, verifier
from mmdet_incfew.core.evidence import Evidence, Trust
from mmdet_incfew.core.files import read_json
from mmdet_incfew.core.tables import format_table, percent
from mmdet_incfew.datasets.readers import read_annotations
from mmdet_incfew.datasets.records import relabel
from mmdet_incfew.evaluation.scoring import score_detections
from mmdet_incfew.inference import Detections, Predictor
from mmdet_incfew.models.dense_heads import yolo_distillation

# What a row can leave out besides evidence, and the constant that switches it off.
SWITCHES = {
    'move': (box_refiner, 'SHIFT_TRUST', 0),
    'part': (verifier, 'PART_PENALTY', 0),
    'vote': (detections, 'VOTE_IOU', 0.999),
}
WITHOUT = {
    'Everything': (),
    'No cosines': ('cosine', 'centred', 'margin'),
    'No likeness or lead': ('likeness', 'lead'),
    'No fit or moving of boxes': ('fit', 'move'),
    'No contrast': ('contrast',),
    'No imprint': ('imprint',),
    "No regard for the base's detections": ('unclaimed',),
    'No voting': ('vote',),
    'No penalty on parts': ('part',),
    "Only the branch's boxes": ('base',),
    'The branch alone': (*Evidence._fields[1:-1], *SWITCHES, 'base'),
}


def verifier_inputs(predictor: Predictor, records: list[Any]) -> Iterator[tuple[Any, ...] | None]:
    calls: list[tuple[Any, ...]] = []
    check = predictor.model.verifiers[-1]
    with check.register_forward_pre_hook(lambda _, args: calls.append(args)):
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
        zeros = {name: 0.0 for name in left_out if name in Evidence._fields}
        branch, base = (weights._replace(**zeros) for weights in check.trust)
        trust = Trust(branch, base._replace(bias=-1e3) if 'base' in left_out else base)
        with ExitStack() as changes:
            changes.enter_context(patch.object(check, 'trust', trust))
            for name in SWITCHES.keys() & left_out:
                changes.enter_context(patch.object(*SWITCHES[name]))
            boxes = [replay(check, *each) for each in zip(inputs, found.records, strict=True)]
        curves = score_detections(found.records, boxes, new)
        yield percent(fmean(curve['ap'] for curve in curves.values()))


def distillation(folder: Path) -> str:
    held = read_json(folder / 'report.json')
    with TemporaryDirectory() as out, patch.object(yolo_distillation, 'LOSS_WEIGHT', 0):
        free = add_classes(out=out, **held['arguments'])
    groups = zip(('first', 'second'), Predictor(folder).checkpoint.history[1:], strict=True)
    rows = [
        (
            f"The {step} step's classes",
            *(
                percent(fmean(row['ap_after'] for row in each['classes'] if row['name'] in names))
                for each in (held, free)
            ),
        )
        for step, names in groups
    ]
    return format_table(('After the second step', 'With distillation', 'Without'), rows)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('results', nargs='+', type=Path, help='folders that `incfew add` wrote')
    parser.add_argument('--second-step', type=Path, help="such as steps.py's auto_2/step2")
    parser.add_argument('--data-root', type=Path, default=Path('data/voc-small'))
    args = parser.parse_args()
    val = args.data_root / 'VOC2007/ImageSets/Main/small_val.txt'
    columns = [list(ablate(folder, val)) for folder in args.results]
    header = ('Verifier', *('/'.join(folder.parts[-2:]) for folder in args.results))
    print(format_table(header, list(zip(WITHOUT, *columns, strict=True))))
    if args.second_step:
        print(distillation(args.second_step))


if __name__ == '__main__':
    with shared_encodings():
        main()
