"""Files that releases wrote, with their results. Never write them again.

The models are tiny ones, trained on generated shapes: one for each recipe. The results of formats 1
and 2 are those of 0.2.1 on Python 3.12.
"""

import json
from pathlib import Path

import pytest
import torch
from helpers import LOAD, OLD, QUICK, named_boxes
from mmdet.apis import DetInferencer

from mmdet_incfew import InputError, add_classes, detect
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.checkpoint.migration import FORMAT2_NUMBERS
from mmdet_incfew.datasets import KShotDataset
from mmdet_incfew.inference import Predictor

RELEASED = Path(__file__).with_name('released')
RECIPES = ['auto', 'frozen', 'no-train', 'paper-yolov3', 'paper-fsoic']
MODELS = ['format1', *(f'format2-{recipe}' for recipe in RECIPES), 'format3-paper-fsoic']
MODELS.append('format3-steps')  # A step with tiles, a review, a repeat, and a removed class.


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    """As the results were recorded."""
    monkeypatch.setattr('mmdet_incfew.branch.encoder.has_bfloat16', lambda _: False)


@pytest.mark.parametrize('name', MODELS)
def test_a_stored_model_opens_whole(name):
    stored = read_checkpoint(RELEASED / f'{name}.pth')
    assert name.startswith(f'format{stored.meta["incfew"]["format"]}')
    assert len(stored.weights) == len(stored.content['state_dict'])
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
    options = dict(classes='diamond', encoder='own', recipe='frozen', cfg_options=QUICK)
    add_classes(before.path, shapes, 'out', **options)
    after = read_checkpoint('out')
    assert list(after.classes) == [*before.classes, 'diamond']
    assert list(after.classes)[:3] == OLD
    kept = {key: after.weights.get(key, after.weights.get(f'base.{key}')) for key in before.weights}
    for key in before.weights:
        torch.testing.assert_close(kept[key], before.weights[key])
    images = sorted(RELEASED.glob('*.png'))
    old = [box for box in detect('out', images) if box['label'] != 'diamond']
    assert old == detect(before.path, images)
    assert after.config.model.get('format2', {}).get('numbers') == (
        None if 'paper' in name else FORMAT2_NUMBERS
    )


@pytest.mark.parametrize('name', ['format1', 'format2-frozen'])
def test_mmdets_inferencer_opens_an_old_model(name):
    file, image = str(RELEASED / f'{name}.pth'), str(RELEASED / '0.png')
    theirs = DetInferencer(weights=file, device='cpu', show_progress=False)(image)['predictions'][0]
    ours = [box['score'] for box in detect(file, image, device='cpu')]
    assert theirs['scores'] == pytest.approx(ours, abs=1e-3)


def test_an_old_step_takes_no_more_shots(shapes):
    with pytest.raises(InputError, match='An earlier version added star'):
        add_classes(RELEASED / 'format2-auto.pth', shapes, 'out', classes='star', no_train=True)


def test_a_stored_shot_list_gives_the_same_boxes():
    listed = json.loads((RELEASED / 'shots1.json').read_text())['classes']
    labels = dict(type='AnnotationDataset', ann_file=RELEASED / 'shots1-labels.json', pipeline=LOAD)
    dataset = KShotDataset(labels, 2, seed=7, keep=list(listed), shot_list=RELEASED / 'shots1.json')
    chosen = [
        (name, f'{i:04}', box) for i, held in named_boxes(dataset).items() for name, box in held
    ]
    expected = [(name, shot['image'], shot['bbox']) for name in listed for shot in listed[name]]
    assert sorted(chosen) == sorted(expected) and len(chosen) == 4
