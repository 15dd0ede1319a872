import numpy as np
import pytest
import torch
from torch.nn import functional
from torchvision.ops import box_iou, roi_align

from mmdet_incfew.core.box_pooling import box_grids, box_means, enlarged
from mmdet_incfew.core.verifier import (
    SHRINKAGE,
    Evidence,
    Example,
    Verifier,
    overruled,
    share_in_better,
)

CELLS, WIDTH = 16, 12
NONE = torch.zeros(0, 4)


def test_a_box_mean_is_the_mean_of_the_pixels_of_an_enlarged_map():
    features = torch.randn(3, 4, 5)
    pixels = features.repeat_interleave(25, dim=1).repeat_interleave(20, dim=2)
    found = box_means(features, torch.tensor([[0.13, 0.3, 0.77, 0.95]]))
    torch.testing.assert_close(found[0], pixels[:, 30:95, 13:77].mean(dim=(1, 2)))


def test_a_grid_is_torchvisions_roi_align_and_zero_outside():
    features, boxes = torch.randn(1, 3, 10, 20), torch.tensor([[0.2, 0.1, 0.7, 0.8]])
    cells = boxes * torch.tensor([20, 10, 20, 10])
    expected = roi_align(features, [cells], 4, sampling_ratio=1, aligned=True)
    torch.testing.assert_close(box_grids(features, boxes, 4), expected)
    assert not box_grids(features, enlarged(boxes, 5), 8)[..., 0].any()


def test_share_in_better():
    boxes = torch.tensor([[0.0, 0, 4, 4], [3, 0, 7, 4], [0, 0, 1, 1], [0, 0, 1, 1]])
    assert share_in_better(boxes, torch.tensor([0, 0, 0, 1])).tolist() == [0, 0.25, 1, 0]


def test_only_a_sure_box_on_the_same_object_overrules():
    old = torch.tensor([[0.0, 0, 4, 4], [10, 0, 14, 4], [20, 0, 24, 4]])
    new = torch.tensor([[0.0, 0, 4, 5], [10, 0, 14, 4], [20, 0, 24, 9]])
    scores = torch.full((3,), 0.8)
    lowered = overruled(old, scores, new, torch.tensor([0.75, 0.4, 0.9]))
    assert lowered.tolist() == pytest.approx([0.2, 0.8, 0.8])
    assert torch.equal(overruled(old, scores, NONE, torch.zeros(0)), scores)


def scene(label):
    """An object whose cells point along axis `label`, on a background along the last axis."""
    features = 0.1 * torch.randn(WIDTH, CELLS, CELLS)
    features[-1] += 1
    (x, y), (w, h) = torch.randint(1, 7, (2,)).tolist(), torch.randint(5, 9, (2,)).tolist()
    features[-1, y : y + h, x : x + w] -= 1
    features[label, y : y + h, x : x + w] += 1
    box = torch.tensor([[x, y, x + w, y + h]]) / CELLS
    return Example(functional.normalize(features, dim=0), box, torch.tensor([label]), NONE, NONE)


def fitted(count):
    verifier = Verifier(2, WIDTH, Evidence(0.6, 10, 1.5, 2.5, 0.8), 1.5)
    examples = [scene(index % 2) for index in range(count)]
    verifier.fit(examples)
    return verifier, examples


@pytest.mark.parametrize('count', [2, 40])
def test_the_right_class_wins_and_an_unseen_one_is_rejected(count):
    verifier, _ = fitted(count)
    for label in (0, 1, 2):
        features, box, *_ = scene(label)
        candidates = box.repeat(2, 1), torch.full((2,), 0.9), torch.tensor([0, 1])
        _, scores, labels = verifier(features, *candidates, nms_iou=0.5)
        assert labels[scores > 0.3].tolist() == ([label] if label < 2 else [])


def test_loose_boxes_get_nearer_to_their_objects():
    verifier, _ = fitted(40)
    gains = []
    for features, box, labels, *_ in (scene(0) for _ in range(20)):
        loose = (box + 0.07 * torch.randn(1, 4)).clamp(0, 1)
        refined, _ = verifier.examine(features, loose, torch.ones(1), labels)
        gains.append(float(box_iou(refined, box) - box_iou(loose, box)))
    assert np.mean(gains) > 0.1


def test_the_directions_are_shrunk_linear_discriminants(monkeypatch):
    corner = torch.tensor([[0, 0, 1 / CELLS, 1 / CELLS]])
    monkeypatch.setattr('mmdet_incfew.core.verifier._negatives', lambda _: corner)
    verifier, examples = fitted(40)
    own, others = (
        np.array([functional.normalize(box_means(e.features, box(e)))[0] for e in examples], float)
        for box in (lambda e: e.boxes, lambda e: corner)
    )
    covariance = np.cov(np.concatenate([own, others]).T, bias=True)
    covariance += SHRINKAGE * np.trace(covariance) / WIDTH * np.eye(WIDTH)
    offset = own[::2].mean(axis=0) - others.mean(axis=0)
    expected = np.linalg.solve(covariance, offset)
    assert verifier.directions[:, 0].numpy() == pytest.approx(
        expected / (expected @ offset), abs=0.01
    )
