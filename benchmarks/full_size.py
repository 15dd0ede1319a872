"""`incfew detect` beside `DetInferencer` on mmdet's own full-size models, as whole processes.

The weights are random, so the share of the time that goes to NMS is not a trained model's.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

import torch
from command_runs import INCFEW, seconds_of
from mmdet.registry import MODELS
from mmengine.hub import get_config
from mmengine.logging import MMLogger
from mmengine.registry import init_default_scope
from speed import INFERENCER, PYTHON, Row, photos, print_rows
from step_data import write_step_data

from mmdet_incfew.core import ClassList

MODEL_CONFIGS = {
    'Faster R-CNN ResNet-50': 'faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py',
    'RetinaNet ResNet-50': 'retinanet/retinanet_r50_fpn_1x_coco.py',
    'RTMDet-tiny': 'rtmdet/rtmdet_tiny_8xb32-300e_coco.py',
    'YOLOv3 Darknet-53': 'yolo/yolov3_d53_8xb8-ms-416-273e_coco.py',
}
COCO_CLASSES = 80
ONE_ITERATION = ('train_cfg.max_iters=1', 'param_scheduler=[]', 'branch.most_views=2')


def write_base(config: str, file: Path) -> None:
    cfg = get_config(f'mmdet::{config}')
    cfg.model.backbone.init_cfg = None
    torch.manual_seed(0)
    model = MODELS.build(cfg.model)
    model.init_weights()
    classes = [f'class {label}' for label in range(COCO_CLASSES)]
    meta = dict(cfg=cfg.pretty_text, dataset_meta=dict(classes=classes))
    torch.save(dict(state_dict=model.state_dict(), meta=meta), file)


def detection(args: Namespace) -> Iterator[Row]:
    base, grown = args.work_dir / 'base.pth', args.work_dir / 'grown'
    train = args.data_root / 'VOC2007/ImageSets/Main/small_train.txt'
    shot = write_step_data(train, ClassList(['sofa']), args.work_dir / 'shot.json', shots=1)
    folder, boxes = photos(args, args.images), args.work_dir / 'boxes.json'
    for name, config in MODEL_CONFIGS.items():
        write_base(config, base)
        options = ('--overwrite', '--cfg-options', *ONE_ITERATION)
        seconds_of(INCFEW, 'add', base, shot, '--out', grown, *options)
        stock = seconds_of(*PYTHON, INFERENCER, base, folder, 1)
        for what, model in ((name, base), (f'{name}, with a step on DINOv2-S', grown)):
            yield what, stock, seconds_of(INCFEW, 'detect', model, folder, '--json', boxes)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument('--data-root', type=Path, default=Path('data/voc-small'))
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/benchmarks/full_size'))
    parser.add_argument('--images', type=int, default=40)
    init_default_scope('mmdet')
    MMLogger.get_instance('full_size', log_level='ERROR')
    print_rows(detection(parser.parse_args()))


if __name__ == '__main__':
    main()
