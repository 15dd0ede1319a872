import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

from mmdet_incfew.core import ClassList, InputError
from mmdet_incfew.core.anchors import cluster_anchors
from mmdet_incfew.core.files import replacing
from mmdet_incfew.core.label_selection import select_pseudo_boxes
from mmdet_incfew.core.score_scale import ScoreScale
from mmdet_incfew.core.shots import draw_shots
from mmdet_incfew.core.tables import format_table
from mmdet_incfew.core.templates import ClassTemplates

boxes = st.tuples(*[st.integers(0, 20)] * 2, *[st.integers(5, 40)] * 2).map(
    lambda box: [box[0], box[1], box[0] + box[2], box[1] + box[3]]
)


def overlap_by_formula(a, b, kind):
    (aw, ah), (bw, bh) = ((box[2] - box[0], box[3] - box[1]) for box in (a, b))
    shared = math.prod(max(min(a[i + 2], b[i + 2]) - max(a[i], b[i]), 0) for i in (0, 1))
    union = aw * ah + bw * bh - shared
    hull = [max(a[i + 2], b[i + 2]) - min(a[i], b[i]) for i in (0, 1)]
    iou = shared / union
    distance = sum((a[i] + a[i + 2] - b[i] - b[i + 2]) ** 2 / 4 for i in (0, 1))
    diou = iou - distance / math.hypot(*hull) ** 2
    v = 4 / math.pi**2 * (math.atan(aw / ah) - math.atan(bw / bh)) ** 2
    return dict(
        iou=iou,
        giou=iou - 1 + union / math.prod(hull),
        diou=diou,
        ciou=diou - v * v / (1 - iou + v + 1e-9),
    )[kind]


@pytest.mark.parametrize('kind', ['iou', 'giou', 'diou', 'ciou'])
@given(st.lists(boxes, max_size=8), st.lists(boxes, max_size=4))
def test_selection_follows_the_formula(kind, predicted, true):
    threshold = 0.30123
    expected = [all(overlap_by_formula(p, t, kind) <= threshold for t in true) for p in predicted]
    tensors = (torch.tensor(each, dtype=torch.float32).view(-1, 4) for each in (predicted, true))
    assert select_pseudo_boxes(*tensors, kind, threshold).tolist() == expected


@given(st.lists(st.tuples(*[st.lists(boxes, max_size=4)] * 2), min_size=1, max_size=4))
def test_a_box_meets_only_the_true_boxes_of_its_own_image(images):
    expected = [
        all(overlap_by_formula(p, t, 'ciou') <= 0.30123 for t in true)
        for predicted, true in images
        for p in predicted
    ]
    flat = (torch.tensor(sum(each, [])).float().view(-1, 4) for each in zip(*images, strict=True))  # noqa: RUF017
    counts = torch.tensor([list(map(len, image)) for image in images])
    assert select_pseudo_boxes(*flat, 'ciou', 0.30123, counts).tolist() == expected


def test_empty_boxes_are_neither_kept_nor_obstacles():
    predicted = torch.tensor([[0.0, 0, 10, 10], [5, 5, 5, 9]])
    assert select_pseudo_boxes(predicted, torch.zeros(1, 4), 'ciou', 0.5).tolist() == [True, False]


def test_class_names_match_whatever_their_case_or_spacing():
    classes = ClassList(['Red Cell', 'café'])
    assert classes.index(' red  cell') == 0
    assert classes.index('CAFE\u0301') == 1
    assert list(classes + ClassList(['RED CELL', 'dog'])) == ['Red Cell', 'café', 'dog']
    assert list(ClassList('cat')) == ['cat']
    with pytest.raises(InputError, match='listed twice'):
        ClassList(['cat', 'Cat'])
    with pytest.raises(InputError, match="Did you mean 'Red Cell'"):
        classes.index('Red Cel')


def test_anchors_find_planted_clusters():
    planted = np.array([[10, 12], [60, 30], [100, 200]])
    noise = np.random.default_rng(0).uniform(0.9, 1.1, (600, 2))
    assert cluster_anchors(planted.repeat(200, axis=0) * noise, 3) == pytest.approx(
        planted, rel=0.02
    )
    with pytest.raises(InputError, match='9 anchors'):
        cluster_anchors(planted, 9)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=12), st.integers(1, 15), st.integers(0, 9))
def test_a_draw_has_exactly_k_distinct_boxes_in_any_order(sizes, shots, seed):
    pool = {str(image): [(image, i) for i in range(size)] for image, size in enumerate(sizes)}
    drawn = draw_shots(pool, shots, str(seed))
    assert len(set(drawn)) == len(drawn) == min(shots, sum(sizes))
    assert drawn == draw_shots(dict(reversed(pool.items())), shots, str(seed))
    partial = [boxes for boxes in pool.values() if 0 < len(set(boxes) & set(drawn)) < len(boxes)]
    assert len(partial) <= 1


def test_calibration_follows_the_formula():
    templates = ClassTemplates(3, 2)
    templates.fit(torch.tensor([[2.0, 0], [4, 8], [0, 1]]), torch.tensor([1, 1, 2]))
    assert templates.means.tolist() == [[0, 0], [3, 4], [0, 1]]
    scores = torch.tensor([[0.2, 0.4, 0.001]])
    features = torch.tensor([[5.0, 0]])
    assert templates.mixed(scores, features, 0.25)[0] == pytest.approx([0.05, 0.55, 0.00025])


@pytest.mark.parametrize('alpha', [0.5, 0.25])
def test_the_scale_keeps_the_order_and_the_count_above_a_threshold(alpha):
    scores, cosines = torch.rand(2, 20_000, 2) ** 8, 0.4 + 0.5 * torch.rand(2, 20_000, 2)
    scale = ScoreScale(2)
    scale.fit(scores[0], cosines[0], torch.tensor([1]))
    assert scale.fitted.tolist() == [False, True]
    mixed = (alpha * scores[1] + (1 - alpha) * cosines[1]).sort(dim=0).values
    scaled = scale(mixed, alpha)[:, 1]
    assert (scaled.diff() >= 0).all()
    for threshold in (0.05, 0.3):
        expected = (scores[1, :, 1] > threshold).sum().item()
        assert (scaled > threshold).sum().item() == pytest.approx(expected, rel=0.1)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / 'out' / 'file'
    with replacing(path) as partial:
        partial.write_text('old')
    with pytest.raises(OSError), replacing(path) as partial:
        partial.write_text('half')
        raise OSError
    assert [file.read_text() for file in path.parent.iterdir()] == ['old']


def test_table_cells_stay_text():
    assert '[bold]x[/bold]' in format_table(['a'], [['[bold]x[/bold]']])


def test_core_needs_no_openmmlab():
    modules = ', '.join(
        f'core.{file.stem}' for file in (ROOT / 'mmdet_incfew/core').glob('[a-z]*.py')
    )
    check = f"import sys, {modules}; sys.exit('mmengine' in sys.modules)"
    subprocess.run([sys.executable, '-c', check], cwd=ROOT / 'mmdet_incfew', check=True)
