"""What few shots and `--no-train` promise."""

import json
from pathlib import Path

import pytest
import torch
from helpers import NEW, OLD, QUICK, for_testing, on_shapes, shrink_images, tiny_rcnn, train
from mmengine.config import Config

from mmdet_incfew import InputError, add_classes, detect
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.datasets.shapes import write_shapes
from mmdet_incfew_cli import main


def untrained(model, data, out, **options):
    return add_classes(model, data, out, **{'encoder': 'own', 'no_train': True, **options})


def part_of(shapes, name, keep):
    """A copy of the labels with only the boxes that `keep` takes."""
    labels = json.loads(shapes.read_text())
    names = {each['id']: each['name'] for each in labels['categories']}
    labels['annotations'] = [b for b in labels['annotations'] if keep(names[b['category_id']], b)]
    for image in labels['images']:
        image['file_name'] = str(shapes.with_suffix('') / Path(image['file_name']).name)
    Path(name).write_text(json.dumps(labels))
    return name


def test_five_shots_find_a_class_with_no_weight_trained(rcnn_base):
    write_shapes(Path('stars.json'), 8, ['circle', 'star'], ['star'], seed=9)
    main(f'add {rcnn_base} stars.json --out out --shots 5 --no-train --encoder own'.split())
    before, after = (read_checkpoint(path).weights for path in (rcnn_base, 'out'))
    kept = {k.removeprefix('base.'): v for k, v in after.items() if not k.startswith('steps')}
    torch.testing.assert_close(kept, before, atol=0, rtol=0)

    old = [box['bbox'] for box in detect('out', 'stars') if box['label'] != 'star']
    assert sorted(old) == sorted(box['bbox'] for box in detect(rcnn_base, 'stars'))

    cfg = Config.fromfile('out/config.py')
    train(cfg)
    again = read_checkpoint('work_dirs/config').weights
    torch.testing.assert_close(again, after, atol=1e-3, rtol=0)
    write_shapes(Path('val.json'), 16, ['circle', 'star'], seed=10)
    cfg.test_dataloader.dataset.ann_file = 'val.json'
    assert for_testing(cfg, 'out').test()['pascal_voc/AP/star'] > 0.15


def test_more_shots_later_give_the_templates_of_all_at_once(shapes, rcnn_base, encoder_file):
    first, second = (
        part_of(shapes, f'{odd}.json', lambda n, b, odd=odd: n == 'star' and b['id'] % 2 == odd)
        for odd in (0, 1)
    )
    untrained(rcnn_base, shapes, 'all', classes='star', encoder=encoder_file)
    untrained(rcnn_base, first, 'first', encoder=encoder_file)
    Path(encoder_file).unlink()
    with pytest.raises(InputError, match='For more shots of star, use --no-train'):
        add_classes('first/model.pth', second, 'both')
    report = add_classes('first/model.pth', second, 'both', no_train=True)
    assert (report['new_classes'], report['more_shots']) == ([], ['star'])
    once, twice, half = (read_checkpoint(name) for name in ('all', 'both', 'first'))
    assert twice.history == once.history
    for part in ('templates.counts', 'templates.means', 'templates.background', 'imprints.means'):
        key = f'steps.step1.{part}'
        torch.testing.assert_close(twice.weights[key], once.weights[key])
        assert not torch.allclose(half.weights[key], once.weights[key])


@pytest.mark.parametrize('base', ['yolo_base', 'rcnn_base'])
def test_frozen_holds_across_steps_with_and_without_training(base, shapes, request):
    model, images = request.getfixturevalue(base), sorted(shapes.with_suffix('').iterdir())[:4]
    for name, trains in (('star', False), ('cross', True), ('diamond', False)):
        before = detect(model, images, score_thr=0)
        options = dict(cfg_options=QUICK, no_train=False) if trains else {}
        untrained(
            model, shapes, name, classes=['star', name][-1 - trains :], recipe='frozen', **options
        )
        model = f'{name}/model.pth'
        after = detect(model, images, score_thr=0)
        assert [box for box in after if box['label'] != name] == before
        assert len(after) > len(before)


def test_the_base_proposes_for_a_rare_class_beside_a_common_one(rcnn_base):
    write_shapes(many := Path('many.json').absolute(), 50, ['star'], seed=6)
    labels = json.loads(many.read_text())
    labels['categories'].append(dict(id=99, name='rare'))
    for box in labels['annotations'][:3]:
        box['category_id'] = 99
    many.write_text(json.dumps(labels))
    report = add_classes(rcnn_base, many, 'out', encoder='own', cfg_options=QUICK)
    assert [row['boxes'] > 100 for row in report['classes'][len(OLD) :]] == [True, False]
    assert read_checkpoint('out').weights['steps.step1.scarcity'].tolist() == [0, 1]


def test_the_schedule_grows_with_the_shots(shapes, yolo_base):
    for shots, iterations in ((1, 113), (2, 160)):
        plan = add_classes(
            yolo_base, shapes, 'out', classes=NEW, shots=shots, encoder='own', dry_run=True
        )
        assert any(reason.startswith(f'{iterations} iterations') for reason in plan['reasons'])


@pytest.mark.parametrize('trains', [True, False])
def test_the_plain_config_needs_shots_of_the_new_class_only(shapes, rcnn_base, trains):
    options = {'task.new_classes': 'star', 'task.shots': 1, 'load_from': rcnn_base}
    options |= {'branch.encoder': 'own', 'branch.train': trains, **QUICK}
    cfg = on_shapes('branch/faster-rcnn_r18_branch-shots_voc-small.py', shapes, 'run', options)
    cfg.model = tiny_rcnn('base', shapes, 'run').model
    shrink_images(cfg)
    runner = train(cfg)
    assert (runner.iter, len(runner.train_dataloader.dataset)) == (3 * trains, 1)
    assert 'pascal_voc/AP/star' in for_testing(cfg, 'run').test()
