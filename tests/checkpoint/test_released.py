"""Files that releases wrote, with their results. Never write them again.

The models are tiny ones, trained on generated shapes: one for each recipe. The results of formats 1
and 2 are those of 0.2.1 on Python 3.12.
"""

import json
from pathlib import Path

import pytest
import torch
from helpers import LOAD, OLD, named_boxes

from mmdet_incfew import add_classes, detect
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.datasets import KShotDataset
from mmdet_incfew.inference import Predictor

RELEASED = Path(__file__).with_name('released')
RECIPES = ['auto', 'frozen', 'no-train', 'paper-yolov3', 'paper-fsoic']
MODELS = ['format1', *(f'format2-{recipe}' for recipe in RECIPES), 'format3-paper-fsoic']


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    """As the results were recorded."""
    monkeypatch.setattr('mmdet_incfew.models.layers.encoders.has_bfloat16', lambda _: False)


@pytest.mark.parametrize('name', MODELS)
def test_a_stored_model_opens_whole(name):
    stored = read_checkpoint(RELEASED / f'{name}.pth')
    assert name.startswith(f'format{stored.meta["incfew"]["format"]}')
    loaded = Predictor(stored.path, device='cpu', fast=False).model.state_dict()
    kept = {key: loaded[key] for key in stored.weights}
    torch.testing.assert_close(kept, stored.weights, atol=0, rtol=0, check_dtype=False)


@pytest.mark.parametrize('name', MODELS)
def test_a_stored_model_gives_the_same_detections(name):
    found = detect(RELEASED / f'{name}.pth', sorted(RELEASED.glob('*.png')), device='cpu')
    left = [(Path(box['image']).name, box['label'], box['score'], box['bbox']) for box in found]
    # In any order, since rounding can swap boxes of nearly one score.
    for image, label, score, *corners in json.loads((RELEASED / f'{name}.json').read_text()):
        left.remove(
            (image, label, pytest.approx(score, abs=2e-4), pytest.approx(corners, abs=0.02))
        )
    assert not left


@pytest.mark.parametrize('name', ['format1', 'format2-auto', 'format2-paper-fsoic'])
def test_a_stored_model_takes_another_step(name, shapes):
    before = read_checkpoint(RELEASED / f'{name}.pth')
    add_classes(before.path, shapes, 'out', classes='diamond', encoder='own', no_train=True)
    after = read_checkpoint('out')
    assert list(after.classes) == [*before.classes, 'diamond']
    assert list(after.classes)[:3] == OLD
    kept = {key: after.weights.get(key, after.weights.get(f'base.{key}')) for key in before.weights}
    for key in before.weights:
        if not key.endswith('few.centre'):  # Steps of few shots pool their backgrounds.
            torch.testing.assert_close(kept[key], before.weights[key])


def test_a_stored_shot_list_gives_the_same_boxes():
    listed = json.loads((RELEASED / 'shots1.json').read_text())['classes']
    labels = dict(type='AnnotationDataset', ann_file=RELEASED / 'shots1-labels.json', pipeline=LOAD)
    dataset = KShotDataset(labels, 2, seed=7, keep=list(listed), shot_list=RELEASED / 'shots1.json')
    chosen = [
        (name, f'{i:04}', box) for i, held in named_boxes(dataset).items() for name, box in held
    ]
    expected = [(name, shot['image'], shot['bbox']) for name in listed for shot in listed[name]]
    assert sorted(chosen) == sorted(expected) and len(chosen) == 4
