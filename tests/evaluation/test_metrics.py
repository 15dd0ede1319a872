import json

import numpy as np
import pytest
import torch
from helpers import write_coco
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmdet_incfew.evaluation import OldNewCocoMetric, OldNewVOCMetric


def instances(rows):
    """Rows of four corners, a label and perhaps a score."""
    table = torch.tensor([[*row, 0][:6] for row in rows]).float().view(-1, 6)
    return dict(bboxes=table[:, :4], labels=table[:, 4].long(), scores=table[:, 5])


def score(metric, classes, *images):
    metric.dataset_meta = dict(classes=classes)
    keys = ('gt_instances', 'pred_instances', 'ignored_instances', 'pred_proposals')
    for image in images:
        metric.process(
            None,
            [
                {'ignored_instances': instances([])}
                | dict(zip(keys, map(instances, image), strict=False))
            ],
        )
    return {key.partition('/')[2]: value for key, value in metric.evaluate(len(images)).items()}


A, B, C, D = ([x, 0, x + 10, 10] for x in (0, 20, 40, 60))


@pytest.mark.parametrize(
    ('mode', 'cat_ap'), [('area', (1 + 2 / 3) / 2), ('11points', (6 + 5 * 2 / 3) / 11)]
)
def test_voc_ap_by_hand(mode, cat_ap):
    # Cats, by score: a hit, a difficult one, a miss, a hit. There is no true cow.
    true = [[*A, 0], [*B, 0], [*A, 2]]
    found = [[*A, 0, 0.9], [*D, 0, 0.85], [*C, 0, 0.8], [*B, 0, 0.7], [*A, 2, 0.5], [*A, 1, 0.5]]
    metric = OldNewVOCMetric(mode, old_classes=['cat', 'cow'])
    assert score(metric, ['cat', 'cow', 'dog'], (true, found, [[*D, 0]])) == pytest.approx(
        {'mAP': (cat_ap + 1) / 2, 'old_mAP': cat_ap, 'new_mAP': 1, 'AP/cat': cat_ap, 'AP/dog': 1}
    )


def test_proposal_recall_by_group():
    true, proposed = [[*A, 0], [*B, 1], [*C, 1]], [[*A, 0], [22, 0, 32, 10, 0], [45, 0, 55, 10, 0]]
    metrics = score(
        OldNewVOCMetric(old_classes='cat'),
        ['cat', 'dog'],
        (true, [], [], proposed),
        ([], [], [], []),
    )
    assert (metrics['old_proposal_recall'], metrics['new_proposal_recall']) == (1, 0.5)


def test_coco_ap_equals_pycocotools_on_the_file(tmp_path):
    rng = np.random.default_rng(0)
    true = [
        (i % 6 + 1, i % 3, rng.integers(10, 40, 4).tolist()) for i in rng.permutation(50).tolist()
    ]
    found = [
        dict(
            image_id=image,
            category_id=label,
            bbox=(box + rng.integers(-4, 5, 4)).tolist(),
            score=float(np.float32(rng.random())),
        )
        for image, label, box in true * 2
    ]
    path = write_coco(tmp_path / 'a.json', dict(enumerate('abc')), true)
    content = json.loads(path.read_text())
    for annotation in content['annotations']:
        annotation['id'] += 1
    path.write_text(json.dumps(content))
    coco = COCO(path)

    def reference(labels):
        evaluation = COCOeval(coco, coco.loadRes([dict(box) for box in found]), 'bbox')
        evaluation.params.catIds = labels
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
        return evaluation.stats[:3]

    def corners(x, y, width, height):
        return x, y, x + width, y + height

    images = [
        (
            [[*corners(*box), label] for image, label, box in true if image == i],
            [
                [*corners(*f['bbox']), f['category_id'], f['score']]
                for f in found
                if f['image_id'] == i
            ],
        )
        for i in range(1, 7)
    ]
    ours = score(OldNewCocoMetric(old_classes=['c', 'a']), list('abc'), *images)
    for prefix, labels in {'': [0, 1, 2], 'old_': [0, 2], 'new_': [1]}.items():
        assert [ours[f'{prefix}mAP{iou}'] for iou in ('', 50, 75)] == pytest.approx(
            reference(labels)
        )
    assert 0 < ours['AP/b'] == ours['new_mAP']
