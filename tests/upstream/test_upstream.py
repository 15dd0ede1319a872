import os

import pytest
import torch
from mmengine.config import Config

from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.core import InputError


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize('call', [(os.mkdir, ('made',)), (getattr, ('text', '__class__'))])
def test_a_checkpoint_cannot_run_code(call):
    torch.save(dict(state_dict=dict(w=torch.ones(1)), extra=Calls(*call)), 'bad.pth')
    with pytest.raises(InputError, match=r'bad\.pth'):
        read_checkpoint('bad.pth')
    assert not os.path.exists('made')


def test_a_users_config_inherits_ours(tmp_path):
    (tmp_path / 'mine.py').write_text(
        "_base_ = 'mmdet_incfew::incremental/yolov3_d53_giou_30e-40e_voc07-paper.py'"
    )
    cfg = Config.fromfile(tmp_path / 'mine.py')
    assert (cfg.train_dataloader.dataset.overlap, cfg.model._scope_) == ('giou', 'mmdet')


def test_a_deprecation_that_we_cause_fails_a_test():
    call = compile("import re; re.split('a', 'b', 1)", 'module.py', 'exec')
    exec(call, dict(__name__='mmengine.theirs'))
    with pytest.raises(DeprecationWarning):
        exec(call, dict(__name__='mmdet_incfew.ours'))
