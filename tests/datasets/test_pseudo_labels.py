import os
import shutil

import pytest
import torch
from helpers import LOAD, NEW, OLD
from mmdet.apis import inference_detector, init_detector
from mmdet.datasets import MultiImageMixDataset
from mmdet.registry import DATASETS
from torchvision.ops import complete_box_iou

from mmdet_incfew.checkpoint import read_checkpoint
from mmdet_incfew.core import InputError
from mmdet_incfew.datasets import PseudoLabelDataset
from mmdet_incfew.datasets.records import records_of


def stock_coco(shapes, pipeline=LOAD):
    """Its classes are in another order than the file's."""
    return dict(
        type='CocoDataset',
        ann_file=str(shapes),
        data_prefix=dict(img=str(shapes.with_suffix(''))),
        metainfo=dict(classes=NEW[::-1]),
        pipeline=pipeline,
    )


def pseudo(boxes):
    return [box for box in boxes if 'score' in box]


def test_labels_are_mmdets_own_detections_minus_those_on_true_boxes(shapes, rcnn_base, logged):
    settings = dict(score_thr=0.06, nms_iou=0.5, overlap_thr=0.2)
    dataset = PseudoLabelDataset(stock_coco(shapes), rcnn_base, **settings)
    assert list(dataset.metainfo['classes']) == OLD + NEW[::-1]
    table = logged[-1]
    model = init_detector(read_checkpoint(rcnn_base).config, rcnn_base, device='cpu')
    kept = dropped = 0
    for record in records_of(dataset):
        found = inference_detector(model, record['img_path']).pred_instances
        found = found[found.scores >= 0.06]
        true = [box for box in record['instances'] if 'score' not in box]
        assert all(box['bbox_label'] >= len(OLD) for box in true)
        corners = torch.tensor([box['bbox'] for box in true]).float().view(-1, 4)
        expected = found[(complete_box_iou(found.bboxes, corners) <= 0.2).all(dim=1)]
        added = pseudo(record['instances'])
        assert [box['bbox_label'] for box in added] == expected.labels.tolist()
        boxes = torch.tensor([box['bbox'] for box in added]).view(-1, 4)
        torch.testing.assert_close(boxes, expected.bboxes, atol=1e-2, rtol=0)
        assert len(record['dropped_instances']) == len(found) - len(expected)
        kept, dropped = kept + len(expected), dropped + len(found) - len(expected)
    assert kept and dropped
    assert table.split()[-6::2] == ['all', str(kept), str(dropped)]


def test_an_image_is_labelled_again_only_if_something_changed(
    shapes, rcnn_base, tmp_path, batch_sizes
):
    shutil.copytree(shapes.parent, tmp_path / 'copy')
    data = stock_coco(tmp_path / 'copy/shapes.json')

    def images_run(model=rcnn_base, **settings):
        batch_sizes.clear()
        records = list(
            records_of(PseudoLabelDataset(data, model, **{'score_thr': 0.06, **settings}))
        )
        return sum(batch_sizes), records

    count, cold = images_run()
    assert (count, max(batch_sizes)) == (16, 16 if torch.cuda.is_available() else 8)
    assert images_run() == (0, cold)
    count, other = images_run(overlap='giou', overlap_thr=-0.5)
    assert count == 0 and other != cold
    assert images_run(nms_iou=0.3)[0] == 16

    image = tmp_path / 'copy/shapes/0000.jpg'
    times = image.stat()
    shutil.copy(image.with_name('0001.jpg'), image)
    os.utime(image, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert images_run()[0] == 1

    checkpoint = read_checkpoint(rcnn_base).content
    checkpoint['state_dict']['roi_head.bbox_head.fc_cls.bias'][0] += 1
    torch.save(checkpoint, 'changed.pth')
    assert images_run('changed.pth')[0] == 16


def test_labelling_leaves_the_random_stream_alone(shapes, yolo_base):
    state = torch.get_rng_state()
    dataset = PseudoLabelDataset(stock_coco(shapes), yolo_base, score_thr=0)
    assert torch.equal(torch.get_rng_state(), state)
    boxes = torch.tensor(
        [box['bbox'] for r in records_of(dataset) for box in pseudo(r['instances'])]
    )
    assert boxes.min() >= 0 and boxes.max() <= 128


@pytest.mark.parametrize('outside', [True, False])
def test_boxes_survive_mosaic(shapes, rcnn_base, outside):
    mosaic = [
        dict(type='Mosaic', img_scale=(128, 128), center_ratio_range=(1, 1)),
        dict(type='RandomFlip', prob=1.0),
        LOAD[2],
    ]
    mix = dict(type='MultiImageMixDataset', pipeline=mosaic)
    labeller = dict(type='PseudoLabelDataset', old_model=rcnn_base, score_thr=0.06)
    one_image = dict(stock_coco(shapes, LOAD[:2]), indices=1)
    first, second = (mix, labeller) if outside else (labeller, mix)
    dataset = DATASETS.build(dict(first, dataset=dict(second, dataset=one_image)))
    assert isinstance(dataset, MultiImageMixDataset)
    boxes = dataset.dataset.get_data_info(0)['instances']
    assert pseudo(boxes)
    labels = dataset[0]['data_samples'].gt_instances.labels
    assert labels.tolist() == [box['bbox_label'] for box in boxes] * 4


def test_bad_settings_are_named(shapes, rcnn_base):
    for settings, message in [
        (dict(), 'needs a checkpoint'),
        (dict(old_model=rcnn_base, overlap='cIOUU'), "Did you mean 'ciou'"),
        (dict(old_model=rcnn_base, score_thr=30), 'not percent'),
    ]:
        with pytest.raises(InputError, match=message):
            PseudoLabelDataset(stock_coco(shapes), **settings)
