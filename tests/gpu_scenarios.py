"""What `test_gpu_path.py` runs under `pretend_cuda.py`. The results go to a JSON file."""

import json
import sys
import traceback
from pathlib import Path
from unittest.mock import patch

import torch

import mmdet_incfew

# isort: split
import timm
from helpers import YOLO_STEP, for_testing, tiny_rcnn, tiny_yolo, train
from mmdet.testing import demo_mm_inputs
from safetensors.torch import save_file

from mmdet_incfew.branch.planning import Scale
from mmdet_incfew.datasets.shapes import write_shapes
from mmdet_incfew.engine.hooks.finite import FiniteHook
from mmdet_incfew.inference import Predictor, batches
from mmdet_incfew.inference.cache_keys import fingerprint
from mmdet_incfew.models import AttentionFPN

shapes, yolo_base, rcnn_base = map(Path, sys.argv[1:])
IMAGES = shapes.with_suffix('')
SHORT = {'train_dataloader.num_workers': 0, 'train_dataloader.persistent_workers': False}
QUICK = {**SHORT, 'train_cfg.max_iters': 2, 'param_scheduler': []}
SMALL = {**QUICK, 'branch.size': 96, 'branch.most_views': 12}


def waits_of(work):
    before = torch.cuda.waits.total()
    work()
    return torch.cuda.waits.total() - before


def added(out, base, data=shapes, **options):
    mmdet_incfew.add_classes(base, data, out, classes='star', **options)
    return len(mmdet_incfew.detect(out, IMAGES / '0000.jpg', score_thr=0))


def auto():
    save_file(timm.create_model('test_vit').state_dict(), 'test_vit.safetensors')
    return added('auto', yolo_base, encoder='test_vit.safetensors', cfg_options=SMALL)


def frozen():
    return added('frozen', rcnn_base, recipe='frozen', encoder='own', cfg_options=SMALL)


def no_train():
    return added('no-train', rcnn_base, encoder='own', no_train=True, cfg_options=SHORT)


def held_back():
    write_shapes(Path('many.json'), 60, ['star'], seed=5)
    options = {**SMALL, 'branch.most_views': 64}
    return added('many', rcnn_base, 'many.json', encoder='own', cfg_options=options)


def tiles_and_improving():
    write_shapes(Path('more.json'), 2, ['star'], seed=7)
    options = dict(encoder='test_vit.safetensors', cfg_options={**QUICK, 'branch.most_views': 3})
    with patch('mmdet_incfew.branch.planning.choose_scale', lambda *_: Scale(4, (70,))):
        mmdet_incfew.improve(rcnn_base, shapes, 'better', unlabelled='more', **options)
    return len(mmdet_incfew.detect('better', IMAGES / '0000.jpg', score_thr=0))


def step_waits():
    """Beyond the base's own, for a batch of two and of eight images."""

    def waits(checkpoint, count):
        predictor = Predictor(checkpoint)
        samples = [
            predictor.pipeline(dict(img_path=str(IMAGES / '0000.jpg'))) for _ in range(count)
        ]
        model = predictor.model
        return waits_of(lambda: batches._run(model, samples))

    options = dict(classes='cross', encoder='test_vit.safetensors', cfg_options=SMALL)
    write_shapes(Path('crosses.json'), 60, ['cross'], seed=5)
    mmdet_incfew.add_classes('many', 'crosses.json', 'two', **options)
    return [waits('two', count) - waits(rcnn_base, count) for count in (2, 8)]


def first_paper():
    """Pseudo labels, CBAM, the CIoU head and the freeze schedule."""
    write_shapes(Path('stars.json'), 14, ['star'], seed=5)
    options = {**SHORT, 'train_cfg.max_epochs': 2, 'custom_hooks.0.stages.1.begin': 1}
    return added('first', yolo_base, 'stars.json', recipe='paper', cfg_options=options)


def second_paper():
    """Attention-FPN, calibration and the freeze schedule."""
    return added('second', rcnn_base, recipe='paper', shots=5, old_data=shapes, cfg_options=QUICK)


def planted_fault():
    forward = AttentionFPN.forward

    def with_a_host_tensor(neck, maps):
        return forward(neck, [level * torch.ones(level.size(-1)) for level in maps])

    with patch.object(AttentionFPN, 'forward', with_a_host_tensor):
        return train(tiny_rcnn('shots', shapes, 'fault', {'load_from': rcnn_base})).iter


def training():
    options = {'load_from': yolo_base, 'task.new_classes': 'star'}
    cfg = tiny_yolo(YOLO_STEP, shapes, 'run', {**options, 'optim_wrapper.type': 'AmpOptimWrapper'})
    runner = train(cfg)
    model, wrapper = runner.model, runner.optim_wrapper

    def iteration(boxes):
        batch = demo_mm_inputs(2, [[3, 64, 64]] * 2, num_items=[boxes // 2] * 2, num_classes=4)
        return waits_of(lambda: model.train_step(batch, wrapper))

    return dict(
        precision=[str(wrapper.cast_dtype), wrapper.loss_scaler.is_enabled()],
        iterations=[iteration(2), iteration(200)],
        finite=waits_of(lambda: FiniteHook().before_save_checkpoint(runner, {})),
        key=waits_of(lambda: fingerprint(None, model.state_dict())),
    )


def inference():
    sizes, run = [], batches._run

    def small_card(model, samples):
        if len(samples) > 4:
            raise torch.OutOfMemoryError
        sizes.append(len(samples))
        return run(model, samples)

    predictor, images = Predictor(rcnn_base), sorted(IMAGES.iterdir())
    whole = [found.scores.tolist() for found in predictor.predict(images)]
    with patch.object(batches, '_run', small_card):
        halved = [found.scores.tolist() for found in predictor.predict(images)]
        cfg = tiny_rcnn('base', shapes, 'run', {'test_dataloader.batch_size': 1})
        metrics = for_testing(cfg, rcnn_base).test()
    precision = str(predictor.model.backbone.conv1.weight.dtype)
    return dict(precision=precision, sizes=sizes, whole=whole, halved=halved, metrics=metrics)


results = {}
for scenario in (
    auto,
    frozen,
    no_train,
    held_back,
    tiles_and_improving,
    step_waits,
    first_paper,
    second_paper,
    planted_fault,
    training,
    inference,
):
    try:
        results[scenario.__name__] = scenario()
    except Exception:
        results[scenario.__name__] = traceback.format_exc()
Path('results.json').write_text(json.dumps(results))
