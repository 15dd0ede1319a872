import pytest
import timm
import torch
from helpers import OLD, QUICK, YOLO_BASE, tiny_rcnn, tiny_yolo, train
from hypothesis import settings
from mmengine.registry import init_default_scope
from safetensors.torch import save_file

from mmdet_incfew import add_classes
from mmdet_incfew.checkpoint import checkpoint_path
from mmdet_incfew.datasets.shapes import write_shapes
from mmdet_incfew.inference import batches

settings.register_profile('quick', derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile('quick')


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv('INCFEW_CACHE', str(tmp_path / 'cache'))
    monkeypatch.setattr('huggingface_hub.constants.HF_HUB_OFFLINE', True)
    # So that results can be compared exactly. test_fast_inference.py turns it on again.
    monkeypatch.setattr('mmdet_incfew.models.fast_inference.has_bfloat16', lambda _: False)
    monkeypatch.setattr('torch.backends.cudnn.allow_tf32', False)
    monkeypatch.setattr('torch.backends.cudnn.deterministic', True)
    monkeypatch.chdir(tmp_path)
    init_default_scope('mmdet')
    torch.manual_seed(0)


@pytest.fixture
def logged(monkeypatch):
    """The messages of every mmengine logger."""
    messages = []
    for method in ('log', 'info', 'warning'):
        monkeypatch.setattr(
            f'mmengine.logging.MMLogger.{method}', lambda *args: messages.append(str(args[-1]))
        )
    return messages


@pytest.fixture
def batch_sizes(monkeypatch):
    """Of each batch that a model has run on for inference."""
    sizes, run = [], batches._run
    monkeypatch.setattr(batches, '_run', lambda *args: sizes.append(len(args[1])) or run(*args))
    return sizes


@pytest.fixture
def encoder_file():
    save_file(timm.create_model('test_vit').state_dict(), 'test_vit.safetensors')
    return 'test_vit.safetensors'


@pytest.fixture(scope='session')
def shapes(tmp_path_factory):
    """A COCO file of 16 images with all six shapes labelled."""
    path = tmp_path_factory.mktemp('data') / 'shapes.json'
    write_shapes(path, 16, seed=4)
    return path


@pytest.fixture(scope='session')
def yolo_base(shapes, tmp_path_factory):
    work_dir = tmp_path_factory.mktemp('yolo')
    train(tiny_yolo(YOLO_BASE, shapes, work_dir, {'task.new_classes': OLD}))
    return checkpoint_path(work_dir)


@pytest.fixture(scope='session')
def rcnn_base(shapes, tmp_path_factory):
    work_dir = tmp_path_factory.mktemp('rcnn')
    train(tiny_rcnn('base', shapes, work_dir, {'train_cfg.max_iters': 30}))
    return checkpoint_path(work_dir)


@pytest.fixture(scope='session')
def grown(rcnn_base, shapes, tmp_path_factory):
    """`rcnn_base` with a step for star and cross, on a random encoder."""
    folder = tmp_path_factory.mktemp('grown')
    save_file(
        timm.create_model('test_vit').state_dict(), encoder := folder / 'test_vit.safetensors'
    )
    options = dict(classes=['star', 'cross'], cfg_options={**QUICK, 'train_cfg.max_iters': 20})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv('INCFEW_CACHE', str(folder / 'cache'))
        add_classes(rcnn_base, shapes, folder / 'out', encoder=encoder, **options)
    return folder / 'out/model.pth'
