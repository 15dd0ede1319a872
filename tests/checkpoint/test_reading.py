import shutil
from pathlib import Path

import pytest
import torch
from helpers import CONFIGS, OLD
from mmengine.config import Config

from mmdet_incfew import add_classes
from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.checkpoint.embedded_config import check_registered_types, parse_config
from mmdet_incfew.core import InputError
from mmdet_incfew.inference import Predictor


def test_a_work_dir_gives_its_last_checkpoint_even_after_a_move(yolo_base, tmp_path):
    shutil.copytree(Path(yolo_base).parent, 'moved')
    checkpoint = read_checkpoint('moved')
    assert Path(checkpoint.path).parent.name == 'moved'
    assert list(checkpoint.classes) == OLD
    assert checkpoint.meta['incfew'] == dict(format=2, class_history=[OLD])


def test_bad_files_are_named(yolo_base):
    Path('cut.pth').write_bytes(Path(yolo_base).read_bytes()[:5000])
    Path('text.pth').write_text('<html>Not found</html>')
    torch.save([1, 2], 'list.pth')
    Path('folder').mkdir()
    for name in ('cut.pth', 'text.pth', 'list.pth', 'absent.pth', 'folder'):
        with pytest.raises(InputError, match=name):
            read_checkpoint(name)


def test_a_newer_format_is_refused():
    torch.save(dict(state_dict=dict(w=torch.ones(1)), meta=dict(incfew=dict(format=99))), 'new.pth')
    with pytest.raises(InputError, match='format 99'):
        read_checkpoint('new.pth')


def test_a_checkpoint_in_format_1_opens_whole_and_takes_another_step(shapes):
    """The file is a tiny YOLOv3 after two steps, as the release with that format wrote it."""
    file = Path(__file__).with_name('released') / 'format1.pth'
    stored = read_checkpoint(file)
    assert stored.meta['incfew']['format'] == 1
    loaded = Predictor(file, device='cpu', fast=False).model.state_dict()
    torch.testing.assert_close({key: loaded[key] for key in stored.weights}, stored.weights)
    add_classes(file, shapes, 'out', classes='diamond', encoder='own', no_train=True)
    after = read_checkpoint('out')
    assert list(after.classes) == [*OLD, 'star', 'cross', 'diamond']
    torch.testing.assert_close({key: after.weights[key] for key in stored.weights}, stored.weights)


def test_an_embedded_config_reads_as_mmengine_wrote_it():
    cfg = Config.fromfile(CONFIGS / 'few_shot/fsoic_r101_voc.py')
    assert parse_config(cfg.pretty_text).to_dict() == cfg.to_dict()


def test_an_embedded_config_runs_nothing():
    cfg = parse_config("import os\na = open('made', 'w')\nb = dict(type='os.system')")
    assert not Path('made').exists()
    assert list(cfg) == ['b']
    with pytest.raises(InputError, match=r'os\.system'):
        check_registered_types(cfg.b, 'old.pth')
