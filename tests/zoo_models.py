"""mmdet's own detectors with random weights, cut down to run quickly."""

import mmdet_incfew

# isort: split
import copy

import torch
from helpers import OLD, shrink_images
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.config import Config
from mmengine.logging import MessageHub
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData

from mmdet_incfew.core.config_tree import set_class_count, walk

SIZE = 128
MOST = dict(max_per_img=20, nms_pre=50, num=16, num_queries=20, num_layers=2, num_blocks=1)


def small_config(name):
    init_default_scope('mmdet')
    cfg = Config.fromfile(mmdet_incfew.upstream.config_inheritance.CONFIG_FOLDERS['mmdet'] / name)
    for node in walk(cfg.model):
        node.update({key: min(node[key], most) for key, most in MOST.items() if key in node})
        if 'score_thr' in node:
            node['score_thr'] = 0.0
    cfg.model.backbone.init_cfg = None
    return cfg


def small_detector(name):
    model = revert_sync_batchnorm(MODELS.build(small_config(name).model))
    model.init_weights()
    return model


def batch(images):
    samples = []
    for _ in range(images):
        shapes = dict.fromkeys(('img_shape', 'ori_shape'), (SIZE, SIZE))
        sample = DetDataSample(metainfo=dict(shapes, scale_factor=(1.0, 1.0)))
        boxes = torch.tensor([[20.0, 10, 90, 100], [70, 60, 110, 90]])
        sample.gt_instances = InstanceData(bboxes=boxes, labels=torch.tensor([0, 2]))
        samples.append(sample)
    pixels = torch.randint(256, (images, 3, SIZE, SIZE), dtype=torch.uint8)
    return dict(inputs=list(pixels), data_samples=samples)


def detect_and_learn(model):
    """Returns one image's detections, and leaves the gradients of a batch's loss."""
    with torch.no_grad():
        (result,) = model.eval().test_step(batch(1))
    MessageHub.get_current_instance().update_info('epoch', 0)  # TOOD asks for it.
    losses = model.train()(**model.data_preprocessor(batch(2), True), mode='loss')
    model.parse_losses(losses)[0].backward()
    return result.pred_instances


def write_base(name, tiny=False):
    cfg = small_config(name)
    set_class_count(cfg.model, len(OLD))
    cfg.model.data_preprocessor.batch_augments = None
    shrink_images(cfg, 96)
    for node in walk(cfg._cfg_dict):
        if 'fc_out_channels' in node:
            node['fc_out_channels'] = 32
        if node.get('depth') == 50:
            node.update(base_channels=8, stem_channels=8)
            cfg.model.neck.in_channels = [width // 8 for width in cfg.model.neck.in_channels]
    if tiny:  # For YOLOX.
        cfg.model.backbone.update(widen_factor=0.125, deepen_factor=0.1)
        cfg.model.neck.update(in_channels=[32, 64, 128], out_channels=16)
        cfg.model.bbox_head.update(in_channels=16, feat_channels=16, stacked_convs=1)
    model = MODELS.build(copy.deepcopy(cfg.model))
    if hasattr(model, 'level_embed'):  # DINO leaves it as the memory was.
        torch.nn.init.normal_(model.level_embed)
    for layer in model.modules() if tiny else ():
        if isinstance(layer, torch.nn.Conv2d):  # Or else the image fades, and all scores tie.
            torch.nn.init.kaiming_normal_(layer.weight)
    meta = dict(cfg=cfg.pretty_text, dataset_meta=dict(classes=OLD))
    torch.save(dict(state_dict=model.state_dict(), meta=meta), 'base.pth')
    return cfg
