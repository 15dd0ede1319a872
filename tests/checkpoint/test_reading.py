import shutil
from pathlib import Path

import pytest
import torch
from helpers import OLD

from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.core import InputError


def test_a_work_dir_gives_its_last_checkpoint_even_after_a_move(yolo_base, tmp_path):
    shutil.copytree(Path(yolo_base).parent, 'moved')
    checkpoint = read_checkpoint('moved')
    assert Path(checkpoint.path).parent.name == 'moved'
    assert list(checkpoint.classes) == OLD
    assert checkpoint.meta['incfew'] == dict(format=3, class_history=[OLD])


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
