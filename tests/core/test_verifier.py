import numpy as np
import pytest
import torch
from torch.nn import functional
from torchvision.ops import box_iou, roi_align

from mmdet_incfew.core.box_pooling import box_grids, box_means, enlarged, ring_means
from mmdet_incfew.core.detections import Detections, overruled, share_in_better, voted
from mmdet_incfew.core.evidence import PRETRAINED_TRUST, scarcity
from mmdet_incfew.core.templates import ClassTemplates
from mmdet_incfew.core.verifier import SHRINKAGE, Candidates, Example, Verifier, share_centres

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
    old = Detections(old, torch.full((3,), 0.8), torch.zeros(3))
    new = Detections(new, torch.tensor([0.75, 0.4, 0.9]), torch.ones(3))
    assert overruled(old, new).scores.tolist() == pytest.approx([0.2, 0.8, 0.8])
    assert torch.equal(overruled(old, new.select(slice(0))).scores, old.scores)


def test_like_boxes_of_one_class_vote_by_their_odds():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 14], [0, 0, 10, 12], [50, 0, 60, 10]])
    found = voted(Detections(boxes, torch.tensor([6.0, 2, 1, 3]).log(), torch.tensor([0, 0, 1, 0])))
    assert found.boxes[:, 3].tolist() == pytest.approx([11, 10, 12])
    assert found.scores.exp().tolist() == pytest.approx([6, 3, 1])


def test_a_ring_leaves_out_the_box():
    features = torch.ones(1, 20, 20)
    features[:, 5:15, 5:15] = 100
    ring = ring_means(features, torch.tensor([[0.25, 0.25, 0.75, 0.75]]))
    assert float(ring) == pytest.approx(0.96 / 1.06, abs=1e-3)  # Its area, over that plus a tenth.


@pytest.mark.parametrize('shots', [3, 30])
def test_an_unseen_example_has_a_centred_cosine_of_about_zero(shots):
    def draw(count):
        return functional.normalize(torch.eye(200)[:2].sum(dim=0) + 0.07 * torch.randn(count, 200))

    templates = ClassTemplates(1, 200)
    templates.add(draw(shots), torch.zeros(shots).long())
    centred, _ = templates.centred_cosines(draw(500), 0.5 * torch.eye(200)[1])
    assert abs(float(centred.mean())) < 0.1


def test_scarcity_falls_without_a_step():
    shares = scarcity(torch.arange(1, 200))
    assert (shares[0], shares[-1]) == (1, 0)
    assert shares.diff().min() > -0.05 and shares.diff().max() <= 0


def scene(label):
    """An object whose cells point along axis `label`, on a background along the last axis."""
    features = 0.1 * torch.randn(WIDTH, CELLS, CELLS)
    features[-1] += 1
    (x, y), (w, h) = torch.randint(1, 7, (2,)).tolist(), torch.randint(5, 9, (2,)).tolist()
    features[-1, y : y + h, x : x + w] -= 1
    features[label, y : y + h, x : x + w] += 1
    box = torch.tensor([[x, y, x + w, y + h]]) / CELLS
    features, no_rois = functional.normalize(features, dim=0), torch.zeros(1, 0)
    return Example(features, box, torch.tensor([label]), NONE, NONE, no_rois, no_rois[0])


def fitted(count, trains=True):
    verifier = Verifier(2, WIDTH, 0, PRETRAINED_TRUST, trains)
    examples = [scene(index % 2) for index in range(count)]
    verifier.fit(examples, [count // 2] * 2)
    return verifier, examples


def proposed(box, from_base=False):
    scores = torch.full((1, 2), 0.9)
    return Candidates(box, scores, 0 * scores, torch.zeros(1), torch.tensor([from_base]))


@pytest.mark.parametrize(('count', 'trains'), [(2, True), (40, True), (10, False)])
def test_the_right_class_wins_and_an_unseen_one_is_rejected(count, trains):
    verifier, _ = fitted(count, trains)
    for label in (0, 1, 2):
        features, box, *_ = scene(label)
        _, scores, labels = verifier(features, proposed(box, from_base=not trains))
        assert labels[scores > 0.3].tolist() == ([label] if label < 2 else [])


def test_loose_boxes_get_nearer_to_their_objects():
    verifier, _ = fitted(40)
    verifier.few.scarcity.zero_()
    gains = []
    for features, box, labels, *_ in (scene(0) for _ in range(20)):
        loose = (box + 0.07 * torch.randn(1, 4)).clamp(0, 1)
        refined, _ = verifier.refine(features, proposed(loose), labels)
        gains.append(float(box_iou(refined, box) - box_iou(loose, box)))
    assert np.mean(gains) > 0.1


def test_shots_given_in_two_steps_have_the_centre_of_one_step(monkeypatch):
    corner = torch.tensor([[0, 0, 1 / CELLS, 1 / CELLS]])
    monkeypatch.setattr('mmdet_incfew.core.verifier._negatives', lambda _: corner)
    together, examples = fitted(8, trains=False)
    apart = [Verifier(2, WIDTH, 0, PRETRAINED_TRUST, trains=False) for _ in range(2)]
    apart[0].fit(examples[:2], [1, 1])
    apart[1].fit(examples[2:], [3, 3])
    share_centres(apart)
    for verifier in apart:
        torch.testing.assert_close(verifier.few.centre, together.few.centre)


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
