import json
from collections import Counter

import pytest
import torch
from helpers import LOAD, named_boxes, write_coco, write_voc

from mmdet_incfew.core import ClassList, InputError
from mmdet_incfew.datasets import ClassSubsetDataset, FixedViewsDataset, KShotDataset
from mmdet_incfew.datasets.protocols import protocol_steps


def box(name, x, *difficult):
    return (name, (x + 1, 1, x + 11, 11), *difficult)


@pytest.fixture
def voc(tmp_path):
    images = {
        'a': [box('cat', 0), box('dog', 20)],
        'b': [box('dog', 0), box('dog', 20), box('dog', 40)],
        'c': [box('cat', 0, 1), box('cow', 20)],
        'd': [box('cat', 0), box('cat', 20)],
    }
    return dict(type='AnnotationDataset', ann_file=str(write_voc(tmp_path / 'VOC', images)))


def counts(dataset):
    return Counter(name for boxes in named_boxes(dataset).values() for name, _ in boxes)


def test_a_subset_has_the_images_with_a_class_and_only_its_boxes(voc):
    cats = ClassSubsetDataset(voc, 'cat', metainfo=dict(classes=['horse', 'cat']))
    assert (list(named_boxes(cats)), counts(cats), cats.get_cat_ids(0)) == (
        ['a', 'c', 'd'],
        {'cat': 4},
        [1],
    )
    assert counts(ClassSubsetDataset(voc, ['cat', 'dog'], images_with='cat')) == {
        'cat': 4,
        'dog': 1,
    }
    with pytest.raises(InputError, match=r"no box of 'dgo'\. Did you mean 'dog'"):
        ClassSubsetDataset(voc, 'dgo')


def test_concatenated_stock_datasets_meet_by_name(voc, tmp_path):
    path = write_coco(
        tmp_path / 'a.json', {1: 'dog', 2: 'cat'}, [(1, 1, [0, 0, 9, 9]), (2, 2, [1, 1, 5, 5])]
    )
    coco = dict(
        type='CocoDataset',
        ann_file=str(path),
        data_prefix=dict(img=''),
        metainfo=dict(classes=('cat', 'dog')),
    )
    coco['pipeline'] = [lambda record: 'from coco']
    subset = ClassSubsetDataset(
        dict(type='ConcatDataset', datasets=[coco, dict(voc, pipeline=LOAD)]), 'dog'
    )
    assert list(named_boxes(subset)) == [1, 'a', 'b']
    assert subset[0] == 'from coco'
    assert subset[1]['inputs'].shape == (3, 80, 100)


def test_protocols():
    classes = ClassList(map(str, range(20)))
    for protocol, sizes in {
        '10+10': [10, 10],
        '15+1x5': [15, 1, 1, 1, 1, 1],
        '10+2x5': [10, *[2] * 5],
        20: [20],
    }.items():
        steps = protocol_steps(protocol, classes)
        assert [len(step) for step in steps] == sizes
        assert [name for step in steps for name in step] == list(classes)
    for bad in ('10-10', '15+10', '0+5'):
        with pytest.raises(InputError, match='protocol'):
            protocol_steps(bad, classes)


@pytest.mark.parametrize('seed', range(6))
def test_a_draw_is_exact_and_can_be_reused(voc, seed):
    drawn = KShotDataset(voc, 2, seed, keep=['cat', 'dog'], save_to='shots.json')
    assert counts(drawn) == {'cat': 2, 'dog': 2}
    assert 'c' not in named_boxes(drawn)  # Its cat is difficult.
    reused = KShotDataset(voc, 2, seed + 1, keep=['cat', 'dog'], shot_list='shots.json')
    assert named_boxes(reused) == named_boxes(drawn)
    dogs = {
        image: own
        for image, boxes in named_boxes(drawn).items()
        if (own := [b for b in boxes if b[0] == 'dog'])
    }
    assert named_boxes(KShotDataset(voc, 2, seed, keep='dog')) == dogs


def test_seeds_give_different_draws(voc):
    assert len({str(named_boxes(KShotDataset(voc, 2, seed, keep='dog'))) for seed in range(8)}) > 1


def test_too_few_boxes_names_the_class(voc):
    with pytest.raises(InputError, match='Too few boxes for 4 shots: cat has 3, cow has 1'):
        KShotDataset(voc, 4)


def test_a_shot_list_in_format_1_opens_and_a_newer_one_is_refused(voc, tmp_path):
    content = dict(format=1, classes=dict(dog=[dict(image='b', bbox=[20, 0, 30, 10])]))
    (tmp_path / 'shots.json').write_text(json.dumps(content))
    assert named_boxes(KShotDataset(voc, 1, keep='dog', shot_list='shots.json')) == {
        'b': [('dog', [20, 0, 30, 10])]
    }
    (tmp_path / 'shots.json').write_text(json.dumps(dict(content, format=2)))
    with pytest.raises(InputError, match='format 2'):
        KShotDataset(voc, 1, keep='dog', shot_list='shots.json')


def test_tfa_voc_lists(voc, tmp_path):
    (tmp_path / 'vocsplit/seed1').mkdir(parents=True)
    (tmp_path / 'vocsplit/box_2shot_cat_train.txt').write_text(
        '/home/x/JPEGImages/a.jpg\r\n/home/x/JPEGImages/c.jpg\r\n'
    )
    (tmp_path / 'vocsplit/seed1/box_2shot_dog_train.txt').write_text(
        'datasets/VOC2007/JPEGImages/b.jpg'
    )
    cats = KShotDataset(voc, 2, keep='cat', shot_list='vocsplit')
    assert list(named_boxes(cats)) == ['a', 'c']
    assert cats.get_data_info(1)['instances'][0]['ignore_flag'] == 0  # Difficult, but needed.
    assert counts(KShotDataset(voc, 2, seed=1, keep='dog', shot_list='vocsplit')) == {'dog': 2}
    with pytest.raises(InputError, match='box_2shot_dog_train'):
        KShotDataset(voc, 2, keep='dog', shot_list='vocsplit')


def test_tfa_coco_files(tmp_path):
    boxes = [(5, 1, [0, 0, 9, 9]), (5, 1, [20, 0, 9, 9]), (6, 1, [0, 0, 9, 9])]
    data = dict(
        type='AnnotationDataset',
        ann_file=str(write_coco(tmp_path / 'all.json', {1: 'hot dog'}, boxes)),
    )
    write_coco(
        tmp_path / 'cocosplit/full_box_2shot_hot dog_trainval.json', {1: 'hot dog'}, boxes[1:]
    )
    assert named_boxes(KShotDataset(data, 2, shot_list='cocosplit')) == {
        5: [('hot dog', [20, 0, 29, 9])],
        6: [('hot dog', [0, 0, 9, 9])],
    }


def test_a_view_is_the_same_each_time(shapes):
    pipeline = [*LOAD[:2], dict(type='PhotoMetricDistortion'), LOAD[2]]
    dataset = FixedViewsDataset(
        dict(type='AnnotationDataset', ann_file=str(shapes), pipeline=pipeline), 3
    )
    pixels = {}
    for view in (dataset[0] for _ in range(40)):
        image = view.load()['inputs']
        assert torch.equal(pixels.setdefault(view.key, image), image)
    assert len({image.sum().item() for image in pixels.values()}) == 3
