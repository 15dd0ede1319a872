import copy

import pytest
import torch
from helpers import CONFIGS, randomised, tiny_rcnn, train
from mmdet.models.roi_heads import StandardRoIHead
from mmengine.config import Config, ConfigDict
from mmengine.dataset import pseudo_collate
from mmengine.structures import InstanceData

from mmdet_incfew.core.recording import recording
from mmdet_incfew.core.views import View
from mmdet_incfew.datasets.records import records_of
from mmdet_incfew.inference import Predictor
from mmdet_incfew.models.roi_heads.features import box_features

NMS = ConfigDict(score_thr=0.3, nms=dict(type='nms', iou_threshold=0.5), max_per_img=100)
META = dict(img_shape=(64, 64), scale_factor=(2.0, 2.0))


@pytest.fixture
def roi_head(shapes, tmp_path):
    cfg = tiny_rcnn('shots', shapes, tmp_path).model.roi_head
    cfg.update(score_floor=0.0)
    cfg.bbox_head.update(num_classes=3, reg_class_agnostic=False)
    return randomised(cfg)


def proposals(*counts):
    corners = (torch.rand(count, 2) * 30 for count in counts)
    return [InstanceData(bboxes=torch.cat([xy, xy + 25], dim=1)) for xy in corners]


@torch.no_grad()
def test_without_templates_or_with_alpha_one_the_head_is_the_stock_one(roi_head):
    arguments = ([torch.randn(3, 32, 8, 8)], [META] * 3, proposals(9, 0, 5), NMS, True)
    stock = StandardRoIHead.predict_bbox(roi_head, *arguments)
    assert len(stock[0]) and len(stock[2])
    for _ in range(2):
        for ours, theirs in zip(roi_head.predict_bbox(*arguments), stock, strict=True):
            torch.testing.assert_close(ours.to_dict(), theirs.to_dict())
        roi_head.templates.fit(torch.rand(3, 128), torch.arange(3))
        roi_head.alpha = 1.0


@torch.no_grad()
def test_a_template_rescues_a_score_below_the_threshold(roi_head):
    maps, (proposed,) = [torch.randn(1, 32, 8, 8)], proposals(1)
    features = box_features(roi_head, maps, [proposed.bboxes])
    roi_head.bbox_head.fc_cls.weight[2] = -features[0]
    assert 2 not in roi_head.predict_bbox(maps, [META], [proposed], NMS)[0].labels
    roi_head.templates.fit(features, torch.tensor([2]))
    (found,) = roi_head.predict_bbox(maps, [META], [proposed], NMS)
    assert found.scores[found.labels == 2].item() == pytest.approx(0.5, abs=1e-4)
    roi_head.score_floor = 0.01
    assert 2 not in roi_head.predict_bbox(maps, [META], [proposed], NMS)[0].labels


def test_a_shipped_config_rescues_weak_candidates_and_floods_no_threshold(shapes, rcnn_base):
    shipped = Config.fromfile(CONFIGS / 'few_shot/small/fsoic_r18_600_voc-small.py').model
    settings = {
        f'model.roi_head.{k}': v for k, v in shipped.roi_head.items() if not isinstance(v, dict)
    }
    threshold = settings['model.test_cfg.rcnn.score_thr'] = shipped.test_cfg.rcnn.score_thr
    runner = train(
        tiny_rcnn(
            'shots', shapes, 'run', {'load_from': rcnn_base, 'train_cfg.max_iters': 30, **settings}
        )
    )
    predictor = Predictor('run', fast=False)
    model, records = predictor.model, list(records_of(runner.test_dataloader.dataset))
    with recording(model.roi_head.bbox_head.fc_cls) as calls, torch.no_grad():
        list(predictor.predict(records))
        features, logits = map(torch.cat, zip(*calls, strict=True))
        own = logits.softmax(dim=1)[:, :-1]
        own, calibrated = own[:, -1], model.roi_head.calibrate(own, features)[:, -1]
    assert ((own < threshold) & (calibrated > threshold)).any()
    assert 0 < (calibrated > 0.3).sum() <= (own > 0.3).sum()


def few_shot_runner(shapes, tmp_path, base, stages, **options):
    options = {'load_from': base, 'task.shots': 2, 'train_cfg.max_iters': 1, **options}
    cfg = tiny_rcnn('shots', shapes, tmp_path / 'run', options)
    cfg.custom_hooks[0].update(stages=stages, by_epoch=False)
    return train(cfg)


def views_of(runner, count, loads):
    def view(index):
        real = runner.train_dataloader.dataset[index]
        return View(real.key, lambda: loads.append(index) or real.load())

    return [view(index) for index in range(count)]


@pytest.mark.parametrize('stage', [dict(train=['*.fc_cls', '*.fc_reg']), dict(freeze='backbone')])
def test_cached_losses_equal_uncached_ones_and_load_once(shapes, tmp_path, rcnn_base, stage):
    # Samplers that take every box make the loss free of chance.
    everything = {f'model.train_cfg.{part}.sampler.num': 10_000 for part in ('rpn', 'rcnn')}
    runner = few_shot_runner(shapes, tmp_path, rcnn_base, [stage], **everything)
    model, loads = runner.model, []
    model._cache = None
    # Rounded as the cache rounds them, or else a proposal near a threshold could come or go.
    model.backbone.register_forward_hook(lambda _, __, maps: [m.bfloat16().float() for m in maps])
    views = views_of(runner, 3, loads)
    cached = model.loss(None, views)
    model.loss(None, views)
    assert loads == [0, 1, 2]
    batch = model.data_preprocessor(pseudo_collate([view.load() for view in views]), True)
    plain = model.loss(batch['inputs'], batch['data_samples'])
    assert ('loss_rpn_cls' in cached) == ('freeze' in stage)
    for name in cached.keys() - {'acc'}:
        torch.testing.assert_close(cached[name], plain[name], rtol=0.03, atol=1e-3)


def test_the_cached_sampler_keeps_the_configured_shares(shapes, tmp_path, rcnn_base):
    model = few_shot_runner(shapes, tmp_path, rcnn_base, [dict(train='*.fc_cls')]).model
    for available, expected in ((20, 8), (3, 3)):
        rows = model._sample_rois(dict(positives=available, columns=dict(labels=torch.zeros(100))))
        assert (len(rows.unique()), (rows < available).sum()) == (32, expected)


def test_past_its_budget_the_cache_computes_each_time(shapes, tmp_path, rcnn_base):
    budget = {'model.cache_gb': 3e-5}  # Room for one view.
    runner = few_shot_runner(shapes, tmp_path, rcnn_base, [dict(freeze='backbone')], **budget)
    loads = []
    runner.model._cache = None
    views = views_of(runner, 3, loads)
    runner.model.loss(None, views), runner.model.loss(None, views)
    assert 0 < runner.model._cache.used_bytes <= 3e4
    assert loads == [0, 1, 2, 1, 2]


def test_a_released_backbone_leaves_the_cache_and_trains(shapes, tmp_path, rcnn_base):
    stages = [dict(train='*.fc_cls'), dict(begin=1, freeze='backbone'), dict(begin=2)]
    frozen, released = (
        copy.deepcopy(
            few_shot_runner(
                shapes, tmp_path, rcnn_base, stages, **{'train_cfg.max_iters': n}
            ).model.backbone
        )
        for n in (2, 3)
    )
    assert not torch.equal(frozen.conv1.weight, released.conv1.weight)
