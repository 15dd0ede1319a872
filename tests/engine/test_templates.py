import json
import shutil

import pytest
import torch
from helpers import (
    assert_validated_as_one_process,
    for_testing,
    loosely_scored,
    tiny_rcnn,
    train,
    train_on_two_ranks,
)
from mmdet.apis import DetInferencer
from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from PIL import Image
from torchvision.transforms.functional import pil_to_tensor

from mmdet_incfew.checkpoint import checkpoint_path, read_checkpoint
from mmdet_incfew.inference import Predictor

EMA = dict(type='EMAHook', momentum=0.1, update_buffers=True)


def shots_config(shapes, work_dir, base, options=None):
    settings = {
        'load_from': base,
        'task.shots': 3,
        'train_cfg.max_iters': 4,
        'default_hooks.checkpoint.interval': 2,
        'optim_wrapper.optimizer.lr': 0.01,
    }
    return tiny_rcnn('shots', shapes, work_dir, settings | (options or {}))


@torch.no_grad()
def template_by_hand(checkpoint, shapes, shots):
    """The images are already at the test size."""
    model, features = Predictor(checkpoint, device='cpu').model, []
    for shot in shots:
        rgb = pil_to_tensor(Image.open(shapes.with_suffix('') / f'{shot["image"]}.jpg'))
        maps = model.extract_feat(
            ((rgb - model.data_preprocessor.mean) / model.data_preprocessor.std)[None]
        )
        x = model.roi_head.bbox_roi_extractor(
            maps[:1], torch.tensor([[0.0, *shot['bbox']]])
        ).flatten(1)
        for layer in model.roi_head.bbox_head.shared_fcs:
            x = layer(x).relu()
        features.append(x[0])
    return torch.stack(features).mean(dim=0)


@HOOKS.register_module()
class SeenTemplates(Hook):
    def __init__(self):
        self.means = {}

    def before_val_iter(self, runner, **kwargs):
        self.means[runner.iter] = runner.model.roi_head.templates.means.to('cpu', copy=True)


@pytest.mark.parametrize('hooks', [[], [EMA]], ids=['plain', 'ema'])
def test_each_save_and_validation_has_the_current_templates(shapes, rcnn_base, tmp_path, hooks):
    cfg = shots_config(
        shapes, tmp_path / 'run', rcnn_base, {'train_cfg.val_begin': 1, 'train_cfg.val_interval': 2}
    )
    cfg.custom_hooks += [*hooks, dict(type='SeenTemplates')]
    (seen,) = (hook for hook in train(cfg).hooks if isinstance(hook, SeenTemplates))
    shots = json.loads((tmp_path / 'run/shots.json').read_text())['classes']['diamond']
    for iteration in (2, 4):
        path = f'run/iter_{iteration}.pth'
        weights = read_checkpoint(path).weights
        means = weights['roi_head.templates.means']
        assert weights['roi_head.templates.counts'].tolist() == [0, 0, 0, 3]
        torch.testing.assert_close(
            means[3], template_by_hand(path, shapes, shots), atol=0.02, rtol=0.02
        )
        torch.testing.assert_close(seen.means[iteration], means)
    assert not torch.allclose(seen.means[2], seen.means[4], atol=0.1)


def test_a_checkpoint_alone_gives_the_same_detections(shapes, rcnn_base, tmp_path):
    shutil.copy(rcnn_base, 'base.pth')
    options = {'train_cfg.val_begin': 1, 'model.roi_head.score_floor': 0.0}
    runner = train(shots_config(shapes, tmp_path / 'run', 'base.pth', options))
    batch = next(iter(runner.val_dataloader))
    with torch.no_grad():
        live = runner.model.eval().test_step(batch)[0]
    (tmp_path / 'elsewhere').mkdir()
    alone = shutil.copy(checkpoint_path('run'), 'elsewhere')
    shutil.rmtree('run'), (tmp_path / 'base.pth').unlink()

    expected = live.pred_instances.cpu()
    assert 3 in expected.labels
    (found,) = Predictor(alone).predict([live.img_path])
    torch.testing.assert_close(
        tuple(found), (expected.bboxes, expected.scores, expected.labels), atol=1e-2, rtol=0
    )
    inferred = DetInferencer(weights=alone, show_progress=False)(live.img_path)['predictions'][0]
    assert inferred['scores'] == pytest.approx(expected.scores.tolist(), abs=1e-3)
    tested = for_testing(shots_config(shapes, tmp_path / 'test', None, options), alone).test()
    assert (
        tested['pascal_voc/new_mAP']
        == runner.message_hub.get_scalar('val/pascal_voc/new_mAP').current()
    )


def test_two_ranks_agree_on_weights_and_templates(shapes, rcnn_base, tmp_path):
    cfg = shots_config(
        shapes, tmp_path / 'run', rcnn_base, {'train_cfg.val_begin': 1, 'schedule_batch_size': 4}
    )
    cfg.optim_wrapper.optimizer.lr = 1e-4
    cfg.custom_hooks[0].update(
        by_epoch=False,
        stages=[dict(train=['*.fc_cls', '*.fc_reg']), dict(begin=2, freeze='backbone')],
    )
    output, first, second = train_on_two_ranks(loosely_scored(cfg))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert first['module.roi_head.templates.means'].any()
    assert 'this run has 8' in output
    assert read_checkpoint('run').meta['iter'] == 2
    assert_validated_as_one_process(cfg)
