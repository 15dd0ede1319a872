import math
import os
import re

import pytest
import torch
from helpers import (
    NEW,
    YOLO_STEP,
    assert_validated_as_one_process,
    loosely_scored,
    tiny_yolo,
    train,
    train_on_two_ranks,
)

from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.core import InputError


def step_config(shapes, work_dir, base, options=None):
    """EMA and `paramwise_cfg` are on. Epoch 1 trains attention and predictors, epoch 2 all."""
    settings = {
        'task.new_classes': NEW,
        'load_from': base,
        'train_cfg.max_epochs': 2,
        'train_dataloader.dataset.score_thr': 0.0,
        'custom_hooks.0.stages.1.begin': 1,
        'default_hooks.checkpoint.max_keep_ckpts': -1,
        'optim_wrapper.optimizer.weight_decay': 0.1,
    }
    return tiny_yolo(YOLO_STEP, shapes, work_dir, settings | (options or {}))


def both_copies(path):
    """The averaged weights and the live ones."""
    content = read_checkpoint(path).content
    averaged = content['state_dict']
    return averaged, {key: content['ema_state_dict'][f'module.{key}'] for key in averaged}


def changed(before, after):
    return {key for key in before if not torch.equal(before[key], after[key])}


def assert_staged(base, work_dir):
    start = read_checkpoint(base).weights
    for first, second in zip(
        *(both_copies(work_dir / f'epoch_{n}.pth') for n in (1, 2)), strict=True
    ):
        assert changed(start, first) == {key for key in start if 'convs_pred' in key}
        assert first['backbone.layer3.1.linear_conv.cbam.spatial'].any()
        moved = changed(first, second)
        assert {'neck.detect1.conv1.conv.weight', 'neck.detect1.conv1.bn.running_var'} <= moved
        assert 'backbone.layer5.0.linear_conv.conv.weight' in moved


def test_frozen_is_bit_equal_and_released_trains(shapes, yolo_base, tmp_path):
    validating = {'train_cfg.val_begin': 1, 'train_cfg.val_interval': 1}
    runner = train(step_config(shapes, tmp_path / 'run', yolo_base, validating))
    assert_staged(yolo_base, tmp_path / 'run')
    key = 'backbone.layer1.0.linear_conv.conv.weight'  # The model's own `frozen_stages`.
    assert torch.equal(runner.model.state_dict()[key], read_checkpoint(yolo_base).weights[key])


def test_a_part_frozen_later_stops_at_once_despite_momentum(shapes, yolo_base, tmp_path):
    cfg = step_config(shapes, tmp_path / 'run', yolo_base, {'train_cfg.max_epochs': 3})
    cfg.train_cfg.update(val_begin=1, val_interval=1)
    cfg.custom_hooks[0].stages = [dict(begin=1, freeze='neck')]
    train(cfg)
    for first, last in zip(*(both_copies(f'run/epoch_{n}.pth') for n in (1, 3)), strict=True):
        assert {key.partition('.')[0] for key in changed(first, last)} == {'backbone', 'bbox_head'}


def test_a_resumed_run_goes_on_in_the_right_stage(shapes, yolo_base, tmp_path):
    options = {'resume': 'auto', 'train_cfg.max_epochs': 1}
    train(
        step_config(shapes, tmp_path / 'run', yolo_base, options)
    )  # Nothing saved yet: it starts.
    first_run = os.stat('run/epoch_1.pth').st_mtime_ns
    train(step_config(shapes, tmp_path / 'run', None, {'resume': 'auto'}))
    assert os.stat('run/epoch_1.pth').st_mtime_ns == first_run
    assert_staged(yolo_base, tmp_path / 'run')
    assert [list(step) for step in read_checkpoint('run').history][1:] == [NEW]


def test_two_ranks_stay_equal_across_the_switch(shapes, yolo_base, tmp_path):
    cfg = step_config(shapes, tmp_path / 'run', yolo_base, {'train_cfg.val_begin': 2})
    output, first, second = train_on_two_ranks(loosely_scored(cfg))
    assert not changed(first, second)
    assert_staged(yolo_base, tmp_path / 'run')
    labelled, images = (int(re.search(p, output)[1]) for p in (r'(\d+) to run', r'(\d+) of 16 im'))
    assert labelled == math.ceil(images / 2)  # The first rank's share.
    assert_validated_as_one_process(cfg)


@pytest.mark.parametrize(
    ('stages', 'message'),
    [
        ([dict(freeze='bakbone')], "Did you mean 'backbone'"),
        ([dict(train='cbam')], r"'\*\.cbam'"),
        ([dict(train='backbone.layer1')], "the model's own config freezes it"),
        ([dict(freeze='*')], 'nothing to train'),
        ([dict(frozen='neck')], "Did you mean 'freeze'"),
        ([dict(begin=2), dict(begin=1)], 'rising'),
    ],
)
def test_bad_stages_are_refused_before_labelling(shapes, yolo_base, tmp_path, stages, message):
    cfg = step_config(shapes, tmp_path / 'run', yolo_base)
    cfg.custom_hooks[0].stages = stages
    with pytest.raises(InputError, match=message):
        train(cfg)
    assert not (tmp_path / 'cache').exists()
