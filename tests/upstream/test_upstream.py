import pytest
from mmengine.config import Config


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
