"""`info`, `rename`, `remove` and `improve`."""

import json
from pathlib import Path

import pytest
import torch
from helpers import OLD, QUICK, ROOT
from mmdet.apis import inference_detector, init_detector

from mmdet_incfew import (
    InputError,
    add_classes,
    detect,
    improve,
    info,
    remove_classes,
    rename_classes,
)
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.checkpoint.detector_file import DetectorFile

RELEASED = ROOT / 'tests/checkpoint/released'


def found(model, shapes, without=()):
    images = sorted(shapes.with_suffix('').iterdir())[:4]
    return [box for box in detect(model, images) if box['label'] not in without]


def test_removing_what_was_added_gives_the_base_back(rcnn_base, grown, shapes):
    back = remove_classes(grown, ['Star', 'cross'], 'back')
    DetectorFile.open(rcnn_base).save(plain := Path('plain.pth'))
    assert found(back, shapes) == found(rcnn_base, shapes) != []
    assert back.stat().st_size == pytest.approx(plain.stat().st_size, rel=1e-3)
    assert 'Branched' not in read_checkpoint(back).meta['cfg']


def test_a_class_of_the_base_goes_and_can_be_taught_again(rcnn_base, shapes):
    fewer = remove_classes(rcnn_base, 'circle', 'fewer')
    assert found(fewer, shapes) == found(rcnn_base, shapes, ['circle']) != found(rcnn_base, shapes)
    image = str(shapes.with_suffix('') / '0000.jpg')
    result = inference_detector(init_detector('fewer/config.py', str(fewer), device='cpu'), image)
    assert result.pred_instances.labels.max() < len(OLD) - 1
    options = dict(classes='circle', encoder='own', recipe='frozen', cfg_options=QUICK)
    add_classes(fewer, shapes, 'again', **options)
    assert info('again')['classes'] == [*OLD[1:], 'circle']
    assert found('again', shapes, ['circle']) == found(fewer, shapes)


def test_one_class_of_a_step_goes_and_the_other_keeps_its_boxes(grown, shapes):
    before, after = (
        {tuple(box['bbox']): box['score'] for box in found(model, shapes, [*OLD, 'star'])}
        for model in (grown, remove_classes(grown, 'star', 'out'))
    )
    assert before and all(after[box] >= score for box, score in before.items())
    assert 'star' not in {box['label'] for box in found('out', shapes)}


@pytest.mark.parametrize('name', ['grown', *sorted(each.stem for each in RELEASED.glob('*.pth'))])
def test_every_format_is_described_renamed_and_cut(name, grown, shapes):
    model = grown if name == 'grown' else RELEASED / f'{name}.pth'
    described = info(model)
    first, *_, last = classes = described['classes']
    steps = [name for step in described['steps'] for name in step['classes']]
    assert list(dict.fromkeys(described['base']['classes'] + steps)) == classes
    assert 0.7 < sum(described['bytes']['parts'].values()) / model.stat().st_size < 1
    swapped, before = {first: last, last: 'os.system'}, found(model, shapes)
    renamed = rename_classes(model, swapped, 'renamed')
    assert found(renamed, shapes) == [
        dict(b, label=swapped.get(b['label'], b['label'])) for b in before
    ]
    torch.testing.assert_close(
        *(read_checkpoint(each).weights for each in (model, renamed)), atol=0, rtol=0
    )
    kept = found(remove_classes(model, first, 'cut'), shapes)
    assert info('cut')['classes'] == classes[1:] and {box['label'] for box in kept} <= set(
        classes[1:]
    )


@pytest.mark.parametrize(
    ('edit', 'given', 'message'),
    [
        (rename_classes, {'circel': 'ring'}, "Did you mean 'circle'"),
        (rename_classes, {'circle': 'SQUARE'}, 'Two classes would be named'),
        (rename_classes, {'circle': ' '}, 'a name'),
        (rename_classes, [('circle', 'a'), ('circle', 'b')], 'listed twice'),
        (remove_classes, OLD, 'no class'),
    ],
)
def test_a_wrong_edit_writes_nothing(rcnn_base, edit, given, message):
    with pytest.raises(InputError, match=message):
        edit(rcnn_base, given, 'out')
    assert not Path('out').exists()


def test_an_edit_never_replaces_a_model_unasked(rcnn_base):
    model = rename_classes(rcnn_base, {'circle': 'ring'}, 'out')
    with pytest.raises(InputError, match='--overwrite'):
        remove_classes(rcnn_base, 'circle', 'out')
    with pytest.raises(InputError, match='would be overwritten'):
        remove_classes(model, 'ring', 'out', overwrite=True)


def test_improving_lifts_a_class_and_leaves_the_others_equal(grown, shapes):
    longer = {'train_cfg.max_iters': 60, 'branch.size': 128}
    report = improve(grown, shapes, 'out', classes='circle', encoder='own', cfg_options=longer)
    row = report['classes'][0]
    assert row['ap50'] > row['ap_before'] + 0.05
    assert found('out', shapes, ['circle']) == found(grown, shapes, ['circle'])
    steps = [(step['kind'], step['classes'], step['images']) for step in info('out')['steps'][1:]]
    assert steps == [('review', ['circle'], 16), ('finder', ['circle'], 16)]
    assert len(info(remove_classes('out', 'circle', 'less'))['steps']) == 1


def test_bare_images_teach_false_alarms(rcnn_base, shapes, monkeypatch):
    monkeypatch.setattr('mmdet_incfew.branch.review.FALSE_FROM', 0)
    images = shapes.with_suffix('')
    with pytest.raises(InputError, match='--classes'):
        improve(rcnn_base, images, 'out', encoder='own')
    improve(rcnn_base, images, 'out', classes='square', encoder='own')
    before, after = (found(each, shapes, ['circle', 'triangle']) for each in (rcnn_base, 'out'))
    assert len(before) == len(after) and after[0]['score'] < before[0]['score'] / 10
    assert found('out', shapes, ['square']) == found(rcnn_base, shapes, ['square'])
    assert json.loads(Path('out/report.json').read_text())['improved_classes'] == ['square']
