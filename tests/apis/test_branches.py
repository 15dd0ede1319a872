"""What the `auto` and `frozen` recipes promise."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import NEW, OLD, for_testing, tiny_yolo, train, train_on_two_ranks
from PIL import Image

from mmdet_incfew import InputError, add_classes, detect
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.core.verifier import Verifier
from mmdet_incfew.inference import Predictor
from mmdet_incfew.models.dense_heads.yolo_distillation import LOSS_WEIGHT, yolo_distillation
from mmdet_incfew.models.detectors import BranchedDetector
from mmdet_incfew.models.layers.encoders import TimmEncoder

CONFIG = 'branch/yolov3_mbv2_branch_voc-small.py'
QUICK = {'train_cfg.max_iters': 3, 'param_scheduler': []}


@pytest.fixture(autouse=True)
def barely_trained(monkeypatch):
    """A branch of three iterations has only the weakest candidates."""
    for name in ('branches.WEAKEST_CANDIDATE', 'candidates.WEAKEST_CANDIDATE'):
        monkeypatch.setattr(f'mmdet_incfew.models.detectors.{name}', 1e-9)
    monkeypatch.setattr('mmdet_incfew.models.detectors.candidates.WORTH_A_LOOK', 1e-9)
    monkeypatch.setattr('mmdet_incfew.core.verifier.HOPELESS', -1e3)
    monkeypatch.setattr('mmdet_incfew.core.box_refiner.ITERATIONS', 20)


@pytest.fixture
def plenty(monkeypatch):
    """The tests' dozen boxes a class count as full data."""
    monkeypatch.setattr('mmdet_incfew.apis.adding.step.FEW_SHOTS', 0)
    monkeypatch.setattr('mmdet_incfew.core.verifier.scarcity', torch.zeros_like)


def add(model, shapes, name, encoder='own', **options):
    add_classes(model, shapes, name, classes=name, encoder=encoder, cfg_options=QUICK, **options)
    return f'{name}/model.pth'


def boxes(model, shapes, without=None):
    found = detect(model, sorted(shapes.with_suffix('').iterdir())[:4], score_thr=0)
    return [box for box in found if box['label'] != without]


@pytest.mark.parametrize('base', ['yolo_base', 'rcnn_base'])
def test_frozen_keeps_every_earlier_box_and_score(base, shapes, encoder_file, request):
    model = request.getfixturevalue(base)
    for name, encoder in (('star', encoder_file), ('cross', 'own'), ('diamond', encoder_file)):
        before = boxes(model, shapes)
        model = add(model, shapes, name, encoder, recipe='frozen')
        assert before and boxes(model, shapes, without=name) == before
        assert len(boxes(model, shapes)) > len(before)


def test_auto_shares_one_branch_and_one_encoder_and_the_file_is_whole(
    yolo_base, shapes, encoder_file, plenty
):
    first = add(yolo_base, shapes, 'star', encoder_file)
    Path(encoder_file).unlink()
    second = add(first, shapes, 'cross', 'test_vit')  # Offline: it must come from the checkpoint.
    before, after = (read_checkpoint(path).weights for path in (first, second))
    assert all(key.startswith('verifiers.1.') for key in after.keys() - before.keys())
    for key in before:
        if not key.startswith('branches.0.'):
            assert torch.equal(before[key], after[key]), key
    expected = boxes(second, shapes)
    shutil.move(second, 'alone.pth')
    for folder in ('star', 'cross'):
        shutil.rmtree(folder)
    assert boxes('alone.pth', shapes) == expected
    kept = [box['bbox'] for box in expected if box['label'] in OLD]
    assert sorted(kept) == sorted(box['bbox'] for box in boxes(yolo_base, shapes))


def test_auto_overrules_old_classes_and_frozen_does_not(rcnn_base, shapes, plenty, monkeypatch):
    monkeypatch.setattr('mmdet_incfew.core.detections.SURE', 0)
    before = sum(box['score'] for box in boxes(rcnn_base, shapes))
    auto, frozen = (
        sum(
            box['score'] for box in boxes(add(rcnn_base, shapes, name, recipe=recipe), shapes, name)
        )
        for name, recipe in (('star', 'auto'), ('cross', 'frozen'))
    )
    assert auto < frozen == before


def test_the_encoder_sees_the_photo_once_and_not_at_all_without_a_candidate(
    yolo_base, shapes, encoder_file, plenty, monkeypatch
):
    model = add(add(yolo_base, shapes, 'star', encoder_file), shapes, 'cross', encoder_file)
    seen, forward = [], TimmEncoder.forward
    monkeypatch.setattr(TimmEncoder, 'forward', lambda *a: seen.append(a[1]) or forward(*a))
    Image.new('RGB', (128, 80), (255, 51, 0)).save('orange.png')
    predictor = Predictor(model, device='cpu')
    for layer in predictor.model.branches[0].bbox_head.convs_pred:
        layer.bias.data.zero_()
    list(predictor.predict(['orange.png']))
    (image,) = seen
    torch.testing.assert_close(image, torch.tensor([1, 0.2, 0]).view(3, 1, 1).expand(3, 40, 64))
    for layer in predictor.model.branches[0].bbox_head.convs_pred:
        layer.bias.data.fill_(-100)
    list(predictor.predict(['orange.png']))
    assert len(seen) == 1


def test_a_warm_cache_gives_the_same_model_and_a_moved_box_misses_it(
    yolo_base, shapes, monkeypatch
):
    fits, fit = [], Verifier.fit
    monkeypatch.setattr(Verifier, 'fit', lambda *arguments: fits.append(fit(*arguments)))
    data = Path(shutil.copytree(shapes.parent, 'data'), shapes.name)
    cold, warm = (
        read_checkpoint(add(yolo_base, data, 'star', overwrite=True, device='cpu')).weights
        for _ in range(2)
    )
    torch.testing.assert_close(cold, warm, atol=0, rtol=0)
    assert len(fits) == 1
    labels = json.loads(data.read_text())
    for box in labels['annotations']:
        box['bbox'][2] -= 1
    data.write_text(json.dumps(labels))
    add(yolo_base, data, 'star', overwrite=True, device='cpu')
    assert len(fits) == 2


def test_no_box_gets_an_operation_of_its_own(rcnn_base, shapes):
    """On a GPU each would be a launch, or a wait."""
    predictor = Predictor(add(rcnn_base, shapes, 'star'), device='cpu', fast=False, score_thr=0)
    operations, found = [], []
    for regions in (10, 200):
        for top in (predictor.model.base, *predictor.model.branches):
            top.rpn_head.test_cfg.update(nms_pre=regions, max_per_img=regions)
        with torch.profiler.profile() as profile:
            (detections,) = predictor.predict([shapes.with_suffix('') / '0000.jpg'])
        operations.append(sum(event.cpu_parent is None for event in profile.events()))
        found.append(len(detections.scores))
    assert operations[1] - operations[0] < (found[1] - found[0]) / 2 > 20


def branch_config(shapes, base, work_dir, new):
    options = {'task.new_classes': new, 'load_from': str(base), 'branch.encoder': 'own'}
    return tiny_yolo(CONFIG, shapes, work_dir, options)


def test_the_plain_config_takes_two_steps_and_tests(shapes, yolo_base):
    train(branch_config(shapes, yolo_base, 'one', 'star'))
    runner = train(branch_config(shapes, 'one', 'two', 'cross'))
    assert runner.message_hub.get_scalar('train/loss_distillation').current() > 0
    assert list(read_checkpoint('two').classes) == OLD + NEW
    metrics = for_testing(branch_config(shapes, 'one', 'test', 'cross'), 'two').test()
    assert {'pascal_voc/old_mAP', 'pascal_voc/AP/cross'} <= metrics.keys()
    reordered = branch_config(shapes, yolo_base, 'three', 'star')
    reordered.task.classes = ['star', *OLD]
    with pytest.raises(InputError, match='adds classes after'):
        train(reordered)


def test_only_the_last_branch_learns_and_not_what_its_config_freezes(yolo_base):
    detector = read_checkpoint(yolo_base).config.model
    detector.neck.norm_cfg = dict(type='BN', requires_grad=False)
    step = dict(classes=1, encoder='own', new_branch=True, overrules=False)
    weights = dict(BranchedDetector(detector, [step, step]).named_parameters())
    assert {key for key in weights if weights[key].requires_grad} == {
        key
        for key in weights
        if key.startswith('branches.1.') and not ('neck' in key and 'bn' in key)
    }


def test_two_ranks_agree(shapes, yolo_base):
    _, first, second = train_on_two_ranks(branch_config(shapes, yolo_base, 'ranks', NEW))
    assert first['module.verifiers.0.templates.counts'].all()
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_distillation_lets_only_objectness_rise_and_ignores_new_classes():
    teacher = torch.zeros(1, 6, 1, 1)  # One anchor and one class, at objectness one half.
    student = torch.tensor([1.0, 0, 0, 0, 5, 2, 9]).view(1, 7, 1, 1)
    unit = LOSS_WEIGHT * 0.5**0.5
    assert yolo_distillation([student], [teacher], 1) == pytest.approx((1 + 4) * unit)
    student[:, 4] = -3
    assert yolo_distillation([student], [teacher], 1) == pytest.approx((1 + 9 + 4) * unit)
