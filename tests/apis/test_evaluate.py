import json
from pathlib import Path

import pytest
import torch
from helpers import OLD
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmdet_incfew import InputError, add_classes, detect, evaluate, rename_classes
from mmdet_incfew.core import ClassList
from mmdet_incfew.core.detections import Detections
from mmdet_incfew.report.assessment import Assessment
from mmdet_incfew.report.content import report_of

CLASSES = ClassList(['cat', 'dog', 'fox'])


def square(at, side=40):
    return [100.0 * at, 0, 100 * at + side, side]


def assess(true, found):
    """A true box is (place, label[, ignored[, side]]), and a found one (place, label, score)."""
    boxes = [
        dict(bbox=square(at, *more[1:]), bbox_label=label, ignore_flag=int(any(more[:1])))
        for at, label, *more in true
    ]
    places, labels, scores = zip(*found, strict=True)
    detections = Detections(*map(torch.tensor, (list(map(square, places)), scores, labels)))
    record = dict(img_path='a.jpg', width=1000, height=100, instances=boxes)
    return Assessment([record], [detections], CLASSES)


def test_a_worked_example():
    true = [(0, 0), (1, 0), (2, 1), (3, 1, 0, 20), (4, 1, 1), (7, 0)]
    found = [(0, 0, 0.9), (0, 0, 0.5), (1, 1, 0.8), (2, 0, 0.7), (2, 1, 0.4), (4, 1, 0.9)]
    found += [(5, 1, 0.95), (6, 2, 0.9), (7, 0, 0.2)]
    report = report_of(assess(true, found), CLASSES, {'all': CLASSES}, {})
    # No fox is labelled, so none is a false alarm. The dog on a difficult box counts neither way.
    assert report['confusion'] == dict(
        classes=['cat', 'dog', None], counts=[[1, 1, 1], [0, 1, 1], [2, 1, 0]]
    )
    assert [tuple(row.values()) for row in report['recall_by_size'].values()] == [
        (1, 0),
        (4, 0.5),
        (0, None),
    ]
    cat = report['classes'][0]
    assert (cat['true'], cat['found'], cat['precision']) == (3, 3, pytest.approx(1 / 3))
    assert (cat['best_threshold'], cat['best_f1']) == pytest.approx((0.2, 4 / 7))
    suspects = [(each['bbox'], each['labelled'], each['found']) for each in report['suspects']]
    assert suspects[:2] == [(square(5), None, 'dog'), (square(1), 'cat', 'dog')]


@pytest.mark.parametrize(
    ('true', 'found', 'cause'),
    [
        ([(0, 0), (1, 1)], [(0, 1, 0.9), (1, 0, 0.9)], 'right order'),
        ([(0, 0, 0, 20)], [(0, 0, 0.9)], 'by less than half'),
        ([(0, 0, 0, 5)], [(3, 0, 0.1)], 'tiny'),
        ([(0, 0)], [(3, 0, 0.9), (4, 0, 0.9)], 'missing labels'),
        ([(0, 0)], [(3, 0, 0.1)], 'hardly sees'),
        ([(0, 2)], [(0, 1, 0.9)], 'of fox as dog'),
    ],
)
def test_an_ap_near_zero_gets_its_cause(true, found, cause):
    known = ClassList(['cat', 'dog'])
    assert cause in ' '.join(report_of(assess(true, found), known, {'all': known}, {})['summary'])


def test_figures_equal_those_of_pycocotools_on_the_files(rcnn_base, grown, shapes):
    report = evaluate(grown, shapes, 'out', against=rcnn_base)
    assert report == json.loads(Path('out/report.json').read_text('utf-8'))
    truth = COCO(shapes)
    ids = {each['name']: number for number, each in truth.cats.items()}
    images = {Path(each['file_name']).name: number for number, each in truth.imgs.items()}
    for model, key in ((grown, 'coco_ap'), (rcnn_base, 'coco_ap_against')):
        boxes = [
            dict(
                image_id=images[Path(box['image']).name],
                category_id=ids[box['label']],
                bbox=[x1, y1, x2 - x1, y2 - y1],
                score=box['score'],
            )
            for box in detect(model, shapes.with_suffix(''))
            for x1, y1, x2, y2 in [box['bbox']]
        ]
        truth.dataset.setdefault('info', {})
        theirs = COCOeval(truth, truth.loadRes(boxes), 'bbox')
        theirs.params.catIds = [ids[name] for name in OLD]
        theirs.evaluate(), theirs.accumulate(), theirs.summarize()
        ours = sum(row[key] for row in report['classes'][: len(OLD)]) / len(OLD)
        assert ours == pytest.approx(theirs.stats[0], abs=1e-4) and ours > 0
    assert any('no such class' in line for line in report['summary'])
    page = Path('out/report.html').read_text('utf-8')
    assert 'Worst misses' in page and 'http' not in page.replace('base64', ' ').split('image/')[0]


def test_a_runs_report_and_a_set_without_boxes_are_refused(grown, shapes):
    with pytest.raises(InputError, match='report of a run'):
        evaluate(grown, shapes, grown.parent)
    with pytest.raises(InputError, match='no boxes'):
        evaluate(grown, shapes.with_suffix(''), 'out')


def test_add_points_out_a_class_that_is_known_under_another_name(rcnn_base, shapes, monkeypatch):
    def perfect(model, records, title):
        circles = ([b['bbox'] for b in r['instances'] if b['bbox_label'] == 3] for r in records)
        return [
            Detections(
                torch.tensor(each).view(-1, 4), torch.ones(len(each)), torch.zeros(len(each)).long()
            )
            for each in circles
        ]

    monkeypatch.setattr('mmdet_incfew.apis.adding.results.detect_once', perfect)
    base = rename_classes(rcnn_base, {'circle': 'disc'}, 'base')
    report = add_classes(
        base, shapes, 'out', classes=['circle', 'star'], encoder='own', no_train=True
    )
    (note,) = [each for each in report['notes'] if 'already finds' in each]
    assert '100% of the boxes of circle, as disc' in note
