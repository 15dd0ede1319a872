"""What stops a run, and what it leaves behind."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from helpers import tiny_rcnn, train, write_coco
from mmengine.hooks import Hook
from PIL import Image

from mmdet_incfew import InputError, detect
from mmdet_incfew.apis import stock_scripts
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.core import limits
from mmdet_incfew.datasets.readers import read_annotations
from mmdet_incfew.engine import IncFewRunner

KEEP_ONE = {'default_hooks.checkpoint.interval': 1, 'default_hooks.checkpoint.max_keep_ckpts': 1}


def saved(folder):
    return [file.name for file in Path(folder).glob('*.pth')]


def test_a_full_disk_loses_no_checkpoint(shapes, monkeypatch):
    def fill_disk(content, path, **kwargs):
        if 'iter_3' in path:
            Path(path).write_text('half')
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        torch.save(content, path)

    cfg = tiny_rcnn('base', shapes, 'run', KEEP_ONE)
    with monkeypatch.context() as patched, pytest.raises(OSError, match='No space'):
        patched.setattr('mmengine.runner.runner.save_checkpoint', fill_disk)
        train(cfg)
    assert saved('run') == ['iter_2.pth']
    Path('run/last_checkpoint').write_text('')  # What a full disk makes of mmengine's pointer.
    cfg.resume = 'auto'
    runner = train(cfg)
    assert len(runner.message_hub.get_scalar('train/loss').data[0]) == 3
    assert saved('run') == ['iter_3.pth']


@pytest.mark.parametrize(
    ('moment', 'message'), [('before', 'The loss is'), ('after', 'The weights are')]
)
def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(shapes, moment, message):
    def spoil(runner, **kwargs):
        if runner.iter == 1:
            runner.model.roi_head.bbox_head.fc_cls.weight.data.fill_(torch.nan)

    runner, hook = IncFewRunner.from_cfg(tiny_rcnn('base', shapes, 'run', KEEP_ONE)), Hook()
    setattr(hook, f'{moment}_train_iter', spoil)
    runner.register_hook(hook)
    with pytest.raises(InputError, match=f'{message} not finite at iteration 2'):
        runner.train()
    assert saved('run') == ['iter_1.pth']
    assert all(weight.isfinite().all() for weight in read_checkpoint('run').weights.values())


@pytest.mark.parametrize('kind', ['AnnotationDataset', 'CocoDataset'])
def test_a_cut_image_is_named_before_training(shapes, kind):
    data = Path(shutil.copytree(shapes.parent, 'data'), shapes.name).absolute()
    for name in ('0003.jpg', '0011.jpg'):
        image = data.with_suffix('') / name
        image.write_bytes(image.read_bytes()[: image.stat().st_size // 2])
    cfg = tiny_rcnn('base', data, 'run', {'task': None, 'model.roi_head.bbox_head.num_classes': 3})
    cfg.train_dataloader.dataset.update(
        type=kind,
        ann_file=str(data),
        data_prefix=dict(img=str(data.with_suffix(''))),
        metainfo=dict(classes=('circle', 'square', 'star')),
    )
    cfg.update(val_dataloader=None, val_cfg=None, val_evaluator=None)
    runner = IncFewRunner.from_cfg(cfg)
    with pytest.raises(InputError, match=r'0003\.jpg is missing or damaged\. 1 more'):
        runner.train()
    assert runner.iter == 0


def test_resuming_a_finished_run_changes_nothing(shapes, monkeypatch):
    tiny_rcnn('base', shapes, 'run').dump('config.py')
    monkeypatch.setattr('sys.argv', ['train.py', 'config.py', '--resume'])
    stock_scripts.train()
    before = {file: file.stat().st_mtime_ns for file in Path('run').rglob('*')}
    assert saved('run') == ['iter_3.pth']
    with pytest.raises(SystemExit) as stop:
        stock_scripts.train()
    assert not stop.value.code
    assert {file: file.stat().st_mtime_ns for file in Path('run').rglob('*')} == before


def test_input_past_a_limit_is_refused(tmp_path, rcnn_base):
    box = (1, 1, [1, 1, 5, 5])
    crowded = write_coco(tmp_path / 'a.json', {1: 'ant'}, [box] * limits.MOST_BOXES_AN_IMAGE)
    assert len(read_annotations([crowded]).records) == 1
    write_coco(crowded, {1: 'ant'}, [box] * (limits.MOST_BOXES_AN_IMAGE + 1))
    with pytest.raises(InputError, match='over 5,000 boxes'):
        read_annotations([crowded])
    with pytest.raises(InputError, match='150 megapixels'):
        read_annotations([write_coco(tmp_path / 'b.json', {1: 'ant'}, [box], (20_000, 8_000))])
    for height in (8_000, 20_000):  # The second is past Pillow's own limit too.
        Image.new('1', (20_000, height)).save('huge.png')
        with pytest.raises(InputError, match=r'huge\.png has over 150 megapixels'):
            detect(rcnn_base, 'huge.png')
    with open('sparse.json', 'w') as file:
        json.dump({}, file)
        file.truncate(limits.MOST_TEXT_BYTES + 10**9)
    with pytest.raises(InputError, match=r'9\.0 GB, and the limit is 8 GB'):
        read_annotations(['sparse.json'])
    os.remove('sparse.json')
