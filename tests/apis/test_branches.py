"""What the `auto` and `frozen` recipes promise."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import NEW, OLD, QUICK, for_testing, tiny_yolo, train, train_on_two_ranks
from mmdet.structures import DetDataSample
from PIL import Image
from torchvision.ops import box_iou

from mmdet_incfew import InputError, add_classes, detect
from mmdet_incfew.branch import fit
from mmdet_incfew.branch.bank import MapBank
from mmdet_incfew.branch.encoder import TimmEncoder
from mmdet_incfew.branch.pixels import step_images
from mmdet_incfew.branch.settings import (
    HeadShape,
    Judging,
    Look,
    ProposalLimits,
    Rivalry,
    StepSettings,
    View,
)
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.checkpoint.detector_file import DetectorFile
from mmdet_incfew.core import ClassList
from mmdet_incfew.core.recording import recording
from mmdet_incfew.datasets.shapes import write_shapes
from mmdet_incfew.inference import Predictor

CONFIG = 'branch/yolov3_mbv2_branch_voc-small.py'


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


def test_a_step_changes_no_weight_and_comes_off_again(yolo_base, shapes, encoder_file):
    first = add(yolo_base, shapes, 'star', encoder_file)
    Path(encoder_file).unlink()
    second = add(first, shapes, 'cross', 'test_vit')  # Offline: it must come from the checkpoint.
    before, after = (read_checkpoint(path).weights for path in (first, second))
    assert all(key.startswith('steps.step2.') for key in after.keys() - before.keys())
    assert all(torch.equal(before[key], after[key]) for key in before)
    earlier, expected = boxes(first, shapes), boxes(second, shapes)
    shutil.move(second, 'alone.pth')
    for folder in ('star', 'cross'):
        shutil.rmtree(folder)
    assert boxes('alone.pth', shapes) == expected
    kept = [box['bbox'] for box in expected if box['label'] in OLD]
    assert sorted(kept) == sorted(box['bbox'] for box in boxes(yolo_base, shapes))

    file = DetectorFile.open('alone.pth')
    del file.model.steps['step2']
    file.checkpoint.weights = {k: v for k, v in after.items() if not k.startswith('steps.step2.')}
    file.classes = file.checkpoint.classes = ClassList([*OLD, 'star'])
    file.save(Path('without.pth'))
    assert boxes('without.pth', shapes) == earlier


def test_a_stored_step_does_not_follow_the_defaults(rcnn_base, shapes, monkeypatch):
    expected = boxes(model := add(rcnn_base, shapes, 'star'), shapes)
    for kind in (HeadShape, Judging, Look, ProposalLimits, Rivalry, StepSettings):
        monkeypatch.setattr(kind.__init__, '__defaults__', None)
    monkeypatch.delattr('mmdet_incfew.branch.prior.FILE')
    assert boxes(model, shapes) == expected


def twins(found):
    shown = [box for box in found if box['score'] > 0.3]
    overlaps = box_iou(*[torch.tensor([box['bbox'] for box in shown])] * 2)
    pairs = ((shown[a], shown[b]) for a, b in (overlaps > 0.5).nonzero().tolist())
    return sum(a['image'] == b['image'] and a['label'] != b['label'] for a, b in pairs) // 2


def test_an_object_gets_one_label_unless_frozen_or_labelled_twice(rcnn_base):
    write_shapes(data := Path('stars.json').absolute(), 60, ['star'], seed=6)
    labels = json.loads(data.read_text())
    Path('again.json').write_text(data.read_text().replace('"star"', '"asterisk"'))
    labels['categories'].append(dict(id=99, name='asterisk'))
    labels['annotations'] += [
        dict(b, id=-1 - b['id'], category_id=99) for b in labels['annotations']
    ]
    Path('both.json').write_text(json.dumps(labels))
    options = dict(
        encoder='own', cfg_options={**QUICK, 'train_cfg.max_iters': 60, 'branch.size': 128}
    )
    add_classes(rcnn_base, data, 'first', **options)
    runs = dict(
        auto=('again.json', 'auto'), frozen=('again.json', 'frozen'), both=('both.json', 'auto')
    )
    counts = {}
    for out, (file, recipe) in runs.items():
        add_classes('first', file, out, recipe=recipe, **options)
        found = detect(out, sorted(Path('stars').iterdir())[:10])
        counts[out] = twins([box for box in found if box['label'] not in OLD])
    assert counts['auto'] == 0 and min(counts['frozen'], counts['both']) > 5


def test_scores_are_fitted_on_images_that_were_not_trained_on(rcnn_base, shapes, monkeypatch):
    write_shapes(Path('stars.json'), 60, ['star'], seed=6)
    trained, held, bank, scoring = set(), [], MapBank.add, fit.fit_scoring
    monkeypatch.setattr(MapBank, 'add', lambda *a: trained.add(a[1]) or bank(*a))
    monkeypatch.setattr(
        fit, 'fit_scoring', lambda step, examples: held.extend(examples) or scoring(step, held)
    )
    options = dict(encoder='own', cfg_options={**QUICK, 'branch.most_views': 70})
    report = add_classes(rcnn_base, 'stars.json', 'out', val=shapes, **options)
    assert (len(trained), len(held)) == (54, 6)
    weights = read_checkpoint('out').weights
    assert weights['steps.step1.templates.counts'] == report['classes'][-1]['boxes']
    held.clear()
    add_classes(rcnn_base, 'stars.json', 'without_val', device='cpu', **options)
    if not torch.cuda.is_available():
        torch.testing.assert_close(read_checkpoint('without_val').weights, weights, atol=0, rtol=0)


def test_steps_share_one_look_at_the_photo_itself(yolo_base, shapes, encoder_file, monkeypatch):
    model = add(add(yolo_base, shapes, 'star', encoder_file), shapes, 'cross', encoder_file)
    seen, forward = [], TimmEncoder.forward
    monkeypatch.setattr(TimmEncoder, 'forward', lambda *a: seen.append(a[1]) or forward(*a))
    Image.new('RGB', (128, 80), (255, 51, 0)).save('orange.png')
    list(Predictor(model, device='cpu').predict(['orange.png'] * 2))
    (images,) = seen
    assert images.shape == (2, 3, 96, 96)  # The base sees 64 pixels.
    assert images.flatten(2).unique(dim=2)[0].flatten().tolist() == [255, 51, 0]


def test_the_steps_image_flips_with_the_bases_and_must_be_there():
    image, view = torch.arange(12).view(1, 3, 2, 2), View(2, 1, ())
    tiles = {view: (image, torch.tensor([[0, 0, 0.25, 0.5]]))}
    flipped = dict(step_images=tiles, flip=True, flip_direction='horizontal')
    ((pixels, places),) = step_images([DetDataSample(metainfo=flipped)], view)
    assert torch.equal(pixels, image.flip(3)) and places.tolist() == [[0.75, 0, 1, 0.5]]
    with pytest.raises(InputError, match='KeepStepImages'):
        step_images([DetDataSample()], view)


def test_no_image_gets_operations_of_its_own_in_a_step(rcnn_base, shapes):
    """On a GPU each would be a launch."""
    predictor = Predictor(add(rcnn_base, shapes, 'star'), device='cpu', fast=False)
    step, operations = predictor.model.last_step, []
    with recording(step) as calls:
        for count in (2, 6):
            list(predictor.predict([shapes.with_suffix('') / '0000.jpg'] * count))
    for sight, _ in calls:
        with torch.no_grad(), torch.profiler.profile() as profile:
            step(sight)
        operations.append(sum(event.cpu_parent is None for event in profile.events()))
    assert operations[0] == operations[1] > 0


def branch_config(shapes, base, work_dir, new):
    options = {'task.new_classes': new, 'load_from': str(base), 'branch.encoder': 'own'}
    cfg = tiny_yolo(CONFIG, shapes, work_dir, {**options, **QUICK})
    del cfg.train_cfg.max_epochs
    return cfg


def test_the_plain_config_takes_two_steps_and_tests(shapes, yolo_base, encoder_file):
    train(branch_config(shapes, yolo_base, 'one', 'star'))
    second = branch_config(shapes, 'one', 'two', 'cross')
    second.branch.update(encoder=encoder_file, share=False)
    train(second)
    assert list(read_checkpoint('two').classes) == OLD + NEW
    metrics = for_testing(branch_config(shapes, 'one', 'test', 'cross'), 'two').test()
    assert {'pascal_voc/old_mAP', 'pascal_voc/AP/cross'} <= metrics.keys()
    assert boxes('two', shapes)
    reordered = branch_config(shapes, yolo_base, 'three', 'star')
    reordered.task.classes = ['star', *OLD]
    with pytest.raises(InputError, match='adds classes after'):
        train(reordered)


def test_two_ranks_agree(shapes, yolo_base):
    _, first, second = train_on_two_ranks(branch_config(shapes, yolo_base, 'ranks', NEW))
    assert first['module.steps.step1.templates.counts'].all()
    torch.testing.assert_close(first, second, atol=0, rtol=0)
