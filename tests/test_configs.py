import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import CONFIGS, ROOT, write_coco, write_voc
from mmdet.registry import DATASETS, HOOKS, METRICS, MODELS
from mmdet.testing import demo_mm_inputs
from mmengine import load
from mmengine.config import Config
from mmengine.optim import build_optim_wrapper

from mmdet_incfew.core.config_tree import nodes_of_type
from mmdet_incfew.engine import resolve
from mmdet_incfew.engine.task import Task

SHIPPED = sorted(
    path
    for method in ('branch', 'incremental', 'few_shot')
    for path in (CONFIGS / method).rglob('*.py')
    if '_base_' not in path.parts
)


@pytest.fixture(scope='module')
def data_root(tmp_path_factory):
    """Ten boxes of every class, in each layout that the configs expect."""
    root = tmp_path_factory.mktemp('benchmarks')
    voc, coco = (
        Config.fromfile(CONFIGS / f'_base_/datasets/{name}.py').task.all_classes
        for name in ('voc', 'coco')
    )
    images = {name: [(name, (1, 1, 20 + i, 30)) for i in range(10)] for name in voc}
    for name in ('trainval', 'test', 'small_train', 'small_val'):
        write_voc(root / 'VOC2007', images, list_name=name)
    write_voc(root / 'VOC2012', {'other': images['cat']})
    boxes = [(label, label, [1, 1, 20 + i, 30]) for label in range(80) for i in range(10)]
    for name in ('trainvalno5k', '5k'):
        write_coco(root / f'cocosplit/datasplit/{name}.json', dict(enumerate(coco)), boxes)
    for name in ('train', 'val'):
        write_coco(root / f'annotations/instances_{name}2017.json', dict(enumerate(coco)), boxes)
    return str(root)


# A branch needs a real old model, which its own tests give it.
@pytest.mark.parametrize(
    'path', [p for p in SHIPPED if p.parent.name != 'branch'], ids=lambda path: path.stem
)
def test_every_config_builds_and_its_model_takes_a_step(path, data_root):
    cfg = Config.fromfile(path)
    cfg.data_root = data_root
    task = Task.from_config(cfg.task)
    if task.step:
        cfg.load_from = 'old.pth'
        torch.save(
            dict(state_dict=dict(w=torch.ones(1)), meta=dict(CLASSES=list(task.earlier_classes))),
            'old.pth',
        )
    cfg.optim_wrapper.type = 'OptimWrapper'
    cfg = resolve(cfg)
    model = MODELS.build(cfg.model).train()
    optimizer = build_optim_wrapper(model, cfg.optim_wrapper)
    for hook in map(HOOKS.build, cfg.custom_hooks):
        if hasattr(hook, 'check'):
            hook.check(model)
    METRICS.build(cfg.val_evaluator)
    # Pseudo labels need a real old model; the GPU check gives them one.
    labellers = nodes_of_type(cfg.train_dataloader, 'PseudoLabelDataset')
    head = model.roi_head.bbox_head if hasattr(model, 'roi_head') else model.bbox_head
    for dataset in (
        labellers[0].dataset if labellers else cfg.train_dataloader.dataset,
        cfg.test_dataloader.dataset,
    ):
        assert len(DATASETS.build(dataset).metainfo['classes']) == head.num_classes
    assert head.num_classes == sum(map(len, task.steps[: task.step + 1]))
    batch = demo_mm_inputs(2, [[3, 64, 64]] * 2, num_items=[2, 1], num_classes=5)
    predictor = head.fc_cls if hasattr(head, 'fc_cls') else head.convs_pred[0]
    before = predictor.weight.clone()
    assert model.train_step(batch, optimizer)['loss'].isfinite()
    assert not torch.equal(predictor.weight, before)


def test_the_metafiles_list_every_config_and_names_are_unique():
    metafiles = load(ROOT / 'model-index.yml')['Import']
    listed = [model['Config'] for name in metafiles for model in load(ROOT / name)['Models']]
    assert sorted(ROOT / name for name in listed) == SHIPPED
    names = [Path(path).name for path in CONFIGS.rglob('*.py')]
    assert len(names) == len(set(names))  # mim finds a config by its name alone.


def test_the_gpu_check_passes():
    command = [sys.executable, ROOT / 'benchmarks/gpu_check.py', '--size', '64']
    command += ['--only', 'ops', 'yolo']  # All of it takes three minutes on a CPU.
    subprocess.run(command, check=True)
