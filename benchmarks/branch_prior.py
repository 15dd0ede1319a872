"""Fits the prior weights of a step's evidence, and writes them into the package.

It adds classes to both small bases, and regresses on every second image of small_val. Its draws,
and its single classes, are not those that the other benchmarks report.
"""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from command_runs import shared_encodings
from step_data import SMALL_TRAIN, SMALL_VAL, write_step_data
from torch import Tensor
from torch.nn import functional

from mmdet_incfew import add_classes
from mmdet_incfew.branch import prior
from mmdet_incfew.branch.boxes import pairwise_iou
from mmdet_incfew.branch.evidence import EVIDENCE, SOURCES, Candidates
from mmdet_incfew.branch.fit import minimum, verdicts
from mmdet_incfew.branch.loss import Truth
from mmdet_incfew.branch.planning import Lesson
from mmdet_incfew.branch.settings import Look, ProposalLimits
from mmdet_incfew.branch.step import Sight, Step
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.core import ClassList
from mmdet_incfew.core.files import write_text
from mmdet_incfew.datasets.readers import read_annotations
from mmdet_incfew.datasets.records import relabel
from mmdet_incfew.inference import Predictor
from mmdet_incfew.inference.examples import examples_of

ENCODERS = {'pretrained': None, 'own': 'own'}
RIDGE, WITHIN_AN_OBJECT = 0.02, 3.0
PAIRS_AN_IMAGE = 80
WEIGHTS = (len(SOURCES), len(EVIDENCE))


class Episode(NamedTuple):
    """Without `classes`, all that the base lacks."""

    base: str
    classes: str = ''
    shots: int | None = None
    seed: int = 0
    every: int = 1


ONE_SHOT = [
    Episode('rcnn', shots=1, seed=3),
    Episode('rcnn', shots=1, seed=4),
    Episode('yolo', shots=1, seed=3),
]
TEN_SHOTS = [Episode('rcnn', shots=10, seed=3), Episode('yolo', shots=10, seed=3)]
SITUATIONS = {
    'trained, one shot': ONE_SHOT,
    'untrained, one shot': ONE_SHOT,
    'trained, ten shots': TEN_SHOTS,
    'untrained, ten shots': TEN_SHOTS,
    'one class': [Episode('yolo', name) for name in ('dog', 'pottedplant', 'train')],
    'many classes': [Episode('yolo', every=4)],
}


class Trial(NamedTuple):
    """An episode's step, with its candidates and the truth in each validation image."""

    step: Step
    images: list[tuple[Candidates, Truth]]


@torch.enable_grad()
def trained(args: Namespace, kind: str, episode: Episode) -> Predictor:
    base, name = getattr(args, episode.base), '_'.join(map(str, episode))
    train = SMALL_TRAIN
    classes = ClassList(
        episode.classes or read_annotations([train]).classes - read_checkpoint(base).classes
    )
    if not (out := args.work_dir / kind / name).joinpath('report.json').is_file():
        data = write_step_data(train, classes, out.with_suffix('.json'), *episode[2:])
        add_classes(base, data, out, encoder=ENCODERS[kind], overwrite=True)
    return Predictor(out)


SIGHTS: dict[tuple[str, Look], list[Sight]] = {}


@torch.no_grad()
def trial(args: Namespace, kind: str, episode: Episode, with_head: bool) -> Trial:
    predictor, found = trained(args, kind, episode), read_annotations([SMALL_VAL])
    relabel(records := found.records[::2], found.classes, predictor.classes)
    model: Any = predictor.model
    step, labels = model.last_step, model.labels_of(model.last_step)
    lessons = [Lesson.of(record, labels, labels) for record in records]
    if (key := (episode.base, step.settings.look)) not in SIGHTS:
        settings = replace(step.settings, proposals=ProposalLimits())
        SIGHTS[key] = [
            whole.sight for (whole,) in examples_of(model, settings, predictor.pipeline, lessons)
        ]
    step.head = step.head if with_head else None
    step.reliance.fill_(1)
    sights = (
        SIGHTS[key] if step.settings.proposals else (Sight(each.maps, None) for each in SIGHTS[key])
    )
    truths = (
        Truth(*(each.to(step.reliance.device) for each in lesson.truth)) for lesson in lessons
    )
    return Trial(step, list(zip(map(step.candidates, sights), truths, strict=True)))


def by_source(evidence: Tensor, sources: Tensor) -> Tensor:
    """(N, E) rows with a set of columns for each source."""
    return (
        (functional.one_hot(sources, len(SOURCES))[..., None] * evidence[:, None]).flatten(1).cpu()
    )


def pairs(trial: Trial, chooser: Tensor | None) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """For each image its best pairs, or random ones: their evidence, IoUs and objects."""
    for index, ((boxes, sources, evidence, _), truth) in enumerate(trial.images):
        count = evidence.size(2)
        rows = by_source(evidence.flatten(0, 2), sources[0].repeat_interleave(count))
        same_class = torch.arange(count, device=boxes.device)[:, None] == truth.labels
        overlaps, objects = (
            (pairwise_iou(boxes, truth.boxes)[0, :, None] * same_class)
            .flatten(0, 1)
            .cpu()
            .max(dim=1)
        )
        order = torch.rand(len(rows)) if chooser is None else rows @ chooser
        chosen = order.topk(min(PAIRS_AN_IMAGE, len(rows))).indices
        yield rows[chosen], overlaps[chosen], objects[chosen] * len(trial.images) + index


def fit_ranking(trials: Sequence[Trial], chooser: Tensor | None) -> Tensor:
    """Good boxes are to beat bad ones anywhere, and most of all on the same object."""
    tables = []
    for each in trials:
        rows, overlaps, objects = map(torch.cat, zip(*pairs(each, chooser), strict=True))
        near = (overlaps > 0.1) & torch.isin(objects, objects[overlaps > 0.5])
        merit = ((overlaps - 0.4) / 0.3).clamp(0, 1)
        tables.append((rows, merit, near, objects[near].unique(return_inverse=True)[1]))

    def cost(weights: Tensor) -> Tensor:
        total = 1e-4 * weights.square().sum()
        for rows, merit, near, objects in tables:
            logits = rows @ weights
            errors = functional.binary_cross_entropy_with_logits(logits, merit, reduction='sum')
            odds, zeros = logits[near].clamp(-25, 25).exp(), torch.zeros(int(objects.max()) + 1)
            won = zeros.index_add(0, objects, odds * merit[near]) / zeros.index_add(
                0, objects, odds
            )
            total = total + errors / merit.sum() - WITHIN_AN_OBJECT * (won + 0.02).log().mean()
        return total

    return minimum(cost, torch.zeros(WEIGHTS).flatten())


def fit_scoring(trials: Sequence[Trial], ranking: Tensor) -> Tensor:
    """A finalist's score is to be its chance of being right."""
    table = []
    for step, images in trials:
        step.ranking.copy_(ranking.view(len(SOURCES), 1, -1))
        for candidates, truth in images:
            right, counts = verdicts(found := step.finalists(candidates), truth)
            table.append(
                (by_source(found.evidence[counts], found.sources[counts]), right[counts].cpu())
            )
    rows, right = (torch.cat(column).double() for column in zip(*table, strict=True))

    def cost(weights: Tensor) -> Tensor:
        errors = functional.binary_cross_entropy_with_logits(rows @ weights, right, reduction='sum')
        return errors + RIDGE * weights.square().sum()

    return minimum(cost, torch.zeros(WEIGHTS).flatten().double())


def named(weights: Tensor) -> list[dict[str, float]]:
    rows = weights.view(WEIGHTS).tolist()
    return [
        {k: round(w, 2) for k, w in zip(EVIDENCE, row, strict=True) if round(w, 2)} for row in rows
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('yolo', type=Path, help='the small YOLOv3 base')
    parser.add_argument('rcnn', type=Path, help='the small Faster R-CNN base')
    parser.add_argument('--kinds', nargs='+', choices=ENCODERS, default=list(ENCODERS))
    parser.add_argument('--situations', nargs='+', choices=SITUATIONS, default=list(SITUATIONS))
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks/prior'))
    args = parser.parse_args()
    for kind in args.kinds:
        for situation in args.situations:
            torch.manual_seed(0)
            episodes = SITUATIONS[situation]
            trials = [trial(args, kind, each, 'untrained' not in situation) for each in episodes]
            ranking = fit_ranking(trials, fit_ranking(trials, None))
            table = json.loads(prior.FILE.read_text('utf-8'))
            table[kind][situation] = [named(ranking), named(fit_scoring(trials, ranking))]
            write_text(prior.FILE, json.dumps(table, indent=1) + '\n')
            print(kind, situation, *table[kind][situation], sep='\n  ', flush=True)


if __name__ == '__main__':
    with shared_encodings():
        main()
