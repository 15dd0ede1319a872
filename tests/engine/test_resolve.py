from pathlib import Path

import pytest
import torch
from helpers import (
    CONFIGS,
    NEW,
    OLD,
    YOLO_STEP,
    for_testing,
    named_boxes,
    tiny_rcnn,
    tiny_yolo,
    train,
)
from mmdet.registry import DATASETS
from mmengine.config import Config

from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.core import InputError
from mmdet_incfew.core.config_tree import nodes_of_type
from mmdet_incfew.engine import IncFewRunner, resolve

VOC = Config.fromfile(CONFIGS / '_base_/datasets/voc.py').task.all_classes


def checkpoint_of(classes, path='old.pth'):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    torch.save(
        dict(state_dict=dict(w=torch.ones(1)), meta=dict(dataset_meta=dict(classes=classes))), path
    )
    Path(path).with_name('last_checkpoint').write_text(path)
    return path


def resolved(name, **options):
    cfg = Config.fromfile(CONFIGS / name)
    cfg.merge_from_dict({key.replace('__', '.'): value for key, value in options.items()})
    return resolve(cfg)


def test_a_step_finds_the_one_before_it():
    name = 'incremental/yolov3_d53_cbam_ciou_30e-40e_voc07.py'
    runs = 'work_dirs/yolov3_d53_cbam_ciou_30e-40e_voc07'
    with pytest.raises(InputError, match=r'load_from=FILE, or train step 0 into .*first15'):
        resolved(name, task__protocol='15+1x5')
    base = checkpoint_of(VOC[:15], 'work_dirs/yolov3_d53_140e_voc07-base/first15/a.pth')
    first = resolved(name, task__protocol='15+1x5')
    assert (first.load_from, first.work_dir) == (base, f'{runs}/15+1x5_step1')
    previous = checkpoint_of(VOC[:16], f'{first.work_dir}/b.pth')
    second = resolved(name, task__protocol='15+1x5', task__step=2)
    assert second.train_dataloader.dataset.old_model == previous
    assert second.train_dataloader.dataset.dataset.keep == ['sheep']
    assert second.model.bbox_head.num_classes == 17
    assert second.val_evaluator.old_classes == VOC[:16]
    assert second.model.backbone.init_cfg is None


def test_a_resolved_config_resolves_to_itself_and_still_follows_overrides():
    for name in (YOLO_STEP, 'few_shot/fsoic_r101_voc.py'):
        once = resolved(name, load_from=checkpoint_of(VOC[:10]), task__new_classes='sofa')
        assert resolve(once).to_dict() == once.to_dict()
    cfg = resolved(YOLO_STEP, load_from='old.pth')
    cfg.merge_from_dict({'load_from': checkpoint_of(['x'], 'other.pth'), 'task.new_classes': 'dog'})
    again = resolve(cfg)
    assert again.train_dataloader.dataset.old_model == 'other.pth'
    assert again.test_dataloader.dataset.metainfo['classes'] == ('x', 'dog')


@pytest.mark.parametrize(
    ('shots', 'iterations', 'milestones', 'gamma', 'frozen'),
    [
        (1, 6000, [3500], 0.1, 4),
        (2, 7000, [5000], 0.1, 4),
        (3, 8000, [4000, 6000], 0.1, 2),
        (4, 8000, [4000, 6000], 0.1, 2),
        (5, 9000, [5000, 7000], 0.5, 1),
        (10, 13000, [7000, 11000], 0.5, 1),
    ],
)
def test_the_papers_schedule_by_shots(shots, iterations, milestones, gamma, frozen):
    cfg = resolved(
        'few_shot/fsoic_r101_voc.py',
        load_from=checkpoint_of(['cat']),
        task__shots=shots,
        train_dataloader__batch_size=16,
    )
    assert (cfg.train_cfg.max_iters, cfg.optim_wrapper.optimizer.lr) == (iterations, 0.001)
    assert (cfg.param_scheduler[0].milestones, cfg.param_scheduler[0].gamma) == (milestones, gamma)
    assert len(cfg.custom_hooks[0].stages[0]['freeze']) == frozen
    assert cfg.work_dir.endswith(f'split1_{shots}shot_seed0')


@pytest.mark.parametrize(('accumulated', 'rate'), [(1, 0.0025), (8, 0.02)])
def test_a_smaller_batch_sees_as_many_images(accumulated, rate):
    cfg = resolved(
        'few_shot/faster-rcnn_r101_18k_voc-base.py',
        optim_wrapper__accumulative_counts=accumulated,
        auto_scale_lr__enable=True,
    )
    assert cfg.train_cfg.max_iters * cfg.train_dataloader.batch_size == 18000 * 16
    assert cfg.param_scheduler[1].milestones == [96000, 128000]
    assert (cfg.optim_wrapper.optimizer.lr, cfg.auto_scale_lr.enable) == (rate, False)


def test_a_step_sees_only_its_own_true_labels(shapes, yolo_base, tmp_path):
    cfg = resolve(
        tiny_yolo(YOLO_STEP, shapes, tmp_path, {'load_from': yolo_base, 'task.new_classes': NEW})
    )
    images = named_boxes(DATASETS.build(cfg.train_dataloader.dataset.dataset)).values()
    assert all(images)
    assert {name for boxes in images for name, _ in boxes} == set(NEW)


def test_any_order_keeps_the_old_detections_and_anchors(shapes, yolo_base, tmp_path):
    order = ['star', 'triangle', 'circle', 'cross', 'square']
    options = {'load_from': yolo_base, 'task.classes': order}
    options['model.bbox_head.anchor_generator.base_sizes'] = [[(5, 5)] * 3] * 3
    runner = IncFewRunner.from_cfg(tiny_yolo(YOLO_STEP, shapes, tmp_path, options))
    runner.call_hook('before_run')
    runner.load_or_resume()
    old = read_checkpoint(yolo_base)
    assert (
        nodes_of_type(runner.cfg.model, 'YOLOAnchorGenerator')[0].base_sizes
        == old.config.model.bbox_head.anchor_generator.base_sizes
    )
    rows = runner.model.bbox_head.convs_pred[0].bias.view(3, -1).cpu()
    assert torch.equal(
        rows[:, [0, 1, 2, 3, 4, 7, 9, 6]], old.weights['bbox_head.convs_pred.0.bias'].view(3, -1)
    )
    assert runner.cfg.val_evaluator.old_classes == ['triangle', 'circle', 'square']


def test_testing_takes_the_classes_from_the_checkpoint(shapes, rcnn_base, tmp_path):
    train(tiny_rcnn('step', shapes, tmp_path / 'run', {'load_from': rcnn_base}))
    (dumped,) = (tmp_path / 'run').glob('*.py')
    written = dumped.read_text()
    before = for_testing(tiny_rcnn('step', shapes, tmp_path / 'run'), rcnn_base).test()
    after = for_testing(tiny_rcnn('base', shapes, tmp_path / 'run'), 'run').test()
    for metrics, names in ((before, OLD), (after, OLD + NEW)):
        assert [key.rpartition('/')[2] for key in metrics if '/AP/' in key] == names
    assert 'pascal_voc/new_mAP' in after and 'pascal_voc/new_mAP' not in before
    assert dumped.read_text() == written


def test_resume_true_with_a_finished_base_still_trains(shapes, rcnn_base, tmp_path):
    train(tiny_rcnn('step', shapes, tmp_path / 'run', {'load_from': rcnn_base, 'resume': True}))
    assert read_checkpoint('run').meta['iter'] == 3


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'load_from': 'absent.pth'}, 'absent.pth does not exist'),
        ({'data_root': 'absent'}, 'absent/shapes.json do not exist'),
        ({'task.new_classes': 'stra'}, "Did you mean 'star'"),
        ({'task.new_class': 'star'}, "Did you mean 'new_classes'"),
        ({'model.roi_head.bbox_head.fc_out_channels': 8}, 'does not fit'),
        ({'val_dataloader.dataset.data_prefix': dict(img='absent')}, '16 of 16 images are missing'),
        ({'task.shots': 500}, 'Too few boxes'),
    ],
)
def test_bad_input_stops_before_any_work_and_overwrites_nothing(
    shapes, rcnn_base, tmp_path, options, message
):
    earlier = tmp_path / 'run/faster-rcnn_tiny_shapes-step.py'
    earlier.parent.mkdir()
    earlier.write_text('earlier')
    with pytest.raises(InputError, match=message):
        train(tiny_rcnn('step', shapes, earlier.parent, {'load_from': rcnn_base, **options}))
    assert [file.read_text() for file in earlier.parent.iterdir() if file.is_file()] == ['earlier']
    assert not (tmp_path / 'cache').exists()
