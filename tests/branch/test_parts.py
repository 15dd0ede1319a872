"""The method's parts, against independent answers."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.structures import InstanceData
from scipy.optimize import minimize
from torch.nn import functional
from torchvision.ops import batched_nms, box_iou, roi_align

from mmdet_incfew.branch import fit
from mmdet_incfew.branch.boxes import box_grids, box_means, pairwise_iou, ring_means
from mmdet_incfew.branch.evidence import EVIDENCE, Candidates
from mmdet_incfew.branch.head import ExtentAttention, Head
from mmdet_incfew.branch.loss import IGNORED, PADDING, Truth, head_losses
from mmdet_incfew.branch.optimizer import MuonAdamW
from mmdet_incfew.branch.postprocess import listed, padded, settle
from mmdet_incfew.branch.prior import set_prior, trust_in_base
from mmdet_incfew.branch.selection import Finalists, select
from mmdet_incfew.branch.settings import HeadShape, Judging, Look, Rivalry, StepSettings
from mmdet_incfew.branch.step import Step
from mmdet_incfew.branch.views import IMAGE_SPANS, MIRROR, Windows
from mmdet_incfew.core.detections import Detections
from mmdet_incfew.core.templates import ClassTemplates

SEEDS = st.integers(0, 999)


def random_boxes(*shape):
    corners = 0.6 * torch.rand(*shape, 2)
    return torch.cat([corners, corners + 0.1 + 0.3 * torch.rand(*shape, 2)], dim=-1)


def new_step(classes, head=True):
    look, names = Look('own', 0, 4, (), 6, 6), tuple('abcdef'[:classes])
    return Step(StepSettings(names, look, HeadShape() if head else None, None, Rivalry(True)), 0)


def test_overlaps_are_torchvisions():
    first, second = random_boxes(2, 9), random_boxes(2, 5)
    torch.testing.assert_close(pairwise_iou(first, second)[1], box_iou(first[1], second[1]))


def test_a_box_mean_is_the_mean_of_the_pixels_of_an_enlarged_map():
    maps = torch.randn(1, 4, 5, 3)
    pixels = maps[0].repeat_interleave(25, dim=0).repeat_interleave(20, dim=1)
    found = box_means(maps, torch.tensor([[[0.13, 0.3, 0.77, 0.95]]]))
    torch.testing.assert_close(found[0, 0], pixels[30:95, 13:77].mean(dim=(0, 1)))


def test_a_grid_is_torchvisions_roi_align_and_zero_outside():
    maps, boxes = torch.randn(1, 3, 10, 20), torch.tensor([[0.2, 0.1, 0.7, 0.8]])
    expected = roi_align(maps, [boxes * torch.tensor([20, 10, 20, 10])], 4, 1, 1, aligned=True)
    torch.testing.assert_close(box_grids(maps, boxes[None], 4, 1)[:, :, 0], expected.flatten(2))
    assert not box_grids(maps, boxes[None], 8, 5)[..., 0].any()


def test_a_ring_leaves_out_the_box():
    maps = torch.ones(1, 20, 20, 1)
    maps[:, 5:15, 5:15] = 100
    ring = ring_means(maps, torch.tensor([[[0.25, 0.25, 0.75, 0.75]]]), 1.4, 0.9)
    assert float(ring) == pytest.approx(0.96 / 1.06, abs=1e-3)  # Its area, over that plus a tenth.


@pytest.mark.parametrize('shots', [3, 30])
def test_an_unseen_example_has_a_centred_cosine_of_about_zero(shots):
    def draw(count):
        return functional.normalize(torch.eye(200)[:2].sum(dim=0) + 0.07 * torch.randn(count, 200))

    templates = ClassTemplates(1, 200)
    templates.add(draw(shots), torch.zeros(shots).long())
    centred, _ = templates.centred_cosines(draw(500), 0.5 * torch.eye(200)[1])
    assert abs(float(centred.mean())) < 0.1


@torch.no_grad()
def test_extent_attention_finds_the_box_of_a_patch_of_like_cells():
    attention, maps = ExtentAttention(16, 32), torch.randn(16).repeat(1, 20, 20, 1)
    maps[:, 4:10, 6:18] = torch.randn(16)
    attention.log_scales.copy_(torch.tensor([0.5, -9]))
    _, middles, halves = attention(maps)
    assert (20 * middles[0, 5, 7]).tolist() == pytest.approx([12, 7], abs=0.01)
    assert (20 * halves[0, 5, 7]).tolist() == pytest.approx([6, 3], abs=0.01)


@given(SEEDS)
def test_selection_is_torchvisions_nms(seed):
    torch.manual_seed(seed)
    boxes, evidence = random_boxes(2, 20), torch.randn(2, 20, 2, len(EVIDENCE))
    sources, ranking = torch.zeros(2, 20).long(), torch.eye(len(EVIDENCE))[0].expand(2, 2, -1)
    candidates = Candidates(boxes, sources, evidence, torch.zeros(2, 20, 2))
    found = select(candidates, ranking, 40, Judging(nms_rounds=20), votes=None)
    pairs = boxes[1].repeat_interleave(2, dim=0)
    kept = batched_nms(pairs, evidence[1, ..., 0].flatten(), torch.arange(40) % 2, 0.45)
    assert torch.equal(found.boxes[1, found.kept[1]], pairs[kept])
    assert torch.equal(found.labels[1, found.kept[1]], kept % 2)


def test_like_boxes_vote_by_their_odds_and_a_part_is_known():
    boxes = torch.tensor([[[0.0, 0, 10, 10], [0, 0, 10, 14], [9, 0, 13, 4]]])
    evidence, odds = torch.zeros(1, 3, 1, len(EVIDENCE)), torch.tensor([[[6.0], [2], [1]]])
    candidates = Candidates(boxes, torch.zeros(1, 3).long(), evidence, odds.log())
    found = select(candidates, torch.zeros(2, 1, len(EVIDENCE)), 3, Judging(), votes=torch.ones(1))
    assert found.boxes[found.kept][:, 3].tolist() == pytest.approx([11, 4])
    assert found.evidence[found.kept][:, EVIDENCE.index('part')].tolist() == [0, 0.25]


def on_one_object(*scores_and_labels):
    scores, labels = map(torch.tensor, zip(*scores_and_labels, strict=True))
    return Detections(
        torch.tensor([0.0, 0, 9, 9]).expand(1, len(scores), 4), scores[None], labels[None]
    )


@pytest.mark.parametrize(
    ('old', 'new', 'sure', 'expected'),
    [
        (0.95, 0.55, 1.0, (0.95, 0.0275)),
        (0.95, 0.55, 0.5, (0.25, 0.55)),
        (0.8, 0.4, 1.0, (0.8, 0.08)),
        (0.8, 0.4, 0.5, (0.8, 0.25)),
        (0.8, 0.2, 0.5, (0.8, 0.2)),
        (0.2, 0.4, 0.5, (0.12, 0.4)),
    ],
)
def test_one_of_two_claims_loses(old, new, sure, expected):
    claims, rivals = (on_one_object((old, 0)), on_one_object((new, 1))), ~torch.eye(2).bool()

    def scores(rivals, overrules):
        settled = settle(
            *claims, rivals, torch.tensor([[sure < 1]]), torch.tensor(sure), Rivalry(overrules)
        )
        return [float(each.scores) for each in settled]

    assert scores(rivals, True) == pytest.approx(expected)
    assert scores(rivals, False) == scores(rivals & False, True) == pytest.approx([old, new])


@given(SEEDS)
def test_no_two_classes_are_left_above_the_shown_score_on_one_object(seed):
    torch.manual_seed(seed)
    known = Detections(random_boxes(1, 30), torch.rand(1, 30), torch.zeros(1, 30).long())
    new = Detections(random_boxes(1, 60), torch.rand(1, 60), torch.randint(1, 4, (1, 60)))
    settled = settle(
        known, new, ~torch.eye(4).bool(), known.scores < 0.8, torch.tensor(0.5), Rivalry(True)
    )
    found = Detections.joined(Detections(*(column[0] for column in each)) for each in settled)
    boxes, _, labels = found.select(found.scores > 0.3)
    assert len(boxes) > 10
    assert not ((box_iou(boxes, boxes) > 0.5) & (labels[:, None] != labels)).any()


def test_padding_comes_off_again_and_masks_stay_with_their_boxes():
    def result(count):
        columns = dict(bboxes=random_boxes(count), labels=torch.arange(count))
        return InstanceData(
            **columns, scores=torch.rand(count), masks=torch.rand(count, 3, 3) > 0.5
        )

    given = [result(0), result(4), result(1)]
    for before, after in zip(given, listed(padded(given), given), strict=True):
        before = before[before.scores.argsort(descending=True)]
        torch.testing.assert_close(dict(after.items()), dict(before.items()))


@given(SEEDS)
def test_a_window_moves_pixels_maps_and_boxes_alike(seed):
    torch.manual_seed(seed)
    spans, shifts = Windows.drawn(torch.rand(1, 5), IMAGE_SPANS)
    window, image = (
        Windows(spans * MIRROR.spans if seed % 2 else spans, shifts),
        np.full((200, 200, 3), 114, np.uint8),
    )
    image[80:130, 70:110] = 255
    box = window.truth(Truth(torch.tensor([[[70, 80, 110, 130]]]) / 200, torch.zeros(1, 1))).boxes
    for shown in (
        torch.from_numpy(window.image(image)),
        window.maps(torch.from_numpy(image)[None].float())[0],
    ):
        if len(bright := (shown[..., 0] > 185).nonzero().flip(1)):
            corners = torch.cat([bright.amin(dim=0), bright.amax(dim=0) + 1])
            assert corners.tolist() == pytest.approx((200 * box).flatten().tolist(), abs=1.1)


def test_padding_teaches_nothing_and_an_ignored_box_is_no_background():
    head, boxes = Head(6, 2, HeadShape()), torch.tensor([[[0.1, 0.1, 0.4, 0.4], [0.5, 0.5, 1, 1]]])
    head.first.bias.data.zero_()
    glance = head(torch.randn(1, 8, 8, HeadShape.width))

    def push(*labels):
        truth = Truth(boxes[:, : len(labels)], torch.tensor([labels]))
        loss = head_losses(head, glance, truth)['loss_first']
        return torch.autograd.grad(loss, glance.logits, retain_graph=True)[0].view(16, 16, 2)

    torch.testing.assert_close(push(1, PADDING), push(1))
    assert (push(1)[8:, 8:] > 0).all() and not push(1, IGNORED)[8:, 8:].any()


def test_muon_takes_orthogonal_steps_and_other_weights_get_adamw():
    matrix, vector, twin = (torch.zeros(shape, requires_grad=True) for shape in ((8, 32), 5, 5))
    matrix.grad, vector.grad = torch.randn(8, 32) * torch.linspace(1, 5, 8)[:, None], torch.randn(5)
    twin.grad, (left, _, right) = vector.grad, torch.linalg.svd(matrix.grad, full_matrices=False)
    MuonAdamW([matrix, vector], lr=0.5, matrix_factor=2).step()
    torch.optim.AdamW([twin], lr=0.5).step()
    assert torch.equal(vector, twin)
    torch.testing.assert_close(-left.T @ matrix @ right.T, torch.eye(8), atol=0.35, rtol=0)


def test_the_reduction_keeps_the_principal_components():
    head = Head(40, 1, HeadShape(components=4))
    signal = torch.randn(9, 1, 10, 10, 4) @ torch.randn(4, 40)
    fit.fit_reduction(head, list(maps := 3 + signal + 0.01 * torch.randn_like(signal)))
    reduced, signal = head.reduce(maps).flatten(0, 3), signal.flatten(0, 3)
    rebuilt = reduced @ torch.linalg.lstsq(reduced, signal).solution + signal.mean(dim=0)
    assert float(reduced.square().mean()) == pytest.approx(1, abs=0.01)
    torch.testing.assert_close(rebuilt, signal, atol=0.1, rtol=0)


def test_the_mirror_learns_which_features_change_sides():
    plain, swap = torch.randn(200, 10, 10, 3), torch.tensor([[0.0, 1, 0], [1, 0, 0], [0, 0, 1]])
    torch.testing.assert_close(fit.fit_mirror(plain, plain.flip(2) @ swap), swap, atol=0.02, rtol=0)


def test_only_the_first_box_on_an_object_is_right():
    boxes = torch.tensor([[[0.0, 0, 9, 9]] * 3 + [[20, 0, 29, 9], [40, 0, 49, 9]]])
    found = Finalists(
        boxes, torch.tensor([[1, 0, 0, 0, 0]]), None, None, None, torch.ones(1, 5).bool()
    )
    right, counts = fit.verdicts(found, Truth(boxes[:, 2:4], torch.tensor([[0, IGNORED]])))
    assert right.tolist() == [[False, True, False, False, False]]
    assert counts.tolist() == [[True, True, True, False, True]]


@pytest.mark.parametrize('count', [20, 3000])
def test_the_fitted_scores_are_scipys_and_leave_the_prior_as_the_data_grows(count, monkeypatch):
    step, evidence = new_step(1), torch.randn(1, count, len(EVIDENCE))
    right = torch.rand(1, count) < (1.5 * evidence[..., EVIDENCE.index('cosine')]).sigmoid()
    zeros = torch.zeros(1, count).long()
    monkeypatch.setattr(step, 'candidates', lambda _: None)
    monkeypatch.setattr(
        step, 'finalists', lambda _: Finalists(None, zeros, zeros, evidence, zeros, None)
    )
    monkeypatch.setattr(fit, 'verdicts', lambda *_: (right, zeros == 0))
    fit.fit_scoring(step, [(None, Truth(None, zeros - 1))])
    free = [EVIDENCE.index(name) for name in fit.DOUBTS]
    rows, signs = evidence[0, :, free].double().numpy(), 2 * right[0].numpy() - 1
    doubts = np.array(list(fit.DOUBTS.values()))

    def surprise(weights):
        return (
            np.logaddexp(0, -signs * (rows @ weights)).sum() + ((weights / doubts) ** 2).sum() / 2
        )

    assert step.scoring[0, 0, free].tolist() == pytest.approx(
        minimize(surprise, 0 * doubts).x, abs=0.01
    )
    assert step.scoring[0, 0, EVIDENCE.index('outlier')] == 0
    fitted = float(step.scoring[0, 0, 0])
    step.scoring.zero_()
    fit.fit_scoring(step, [(None, Truth(None, zeros))])  # Now every image holds the class.
    assert step.scoring[0, 0, 0] == pytest.approx(fitted - fit.UNSEEN_THINGS, abs=1e-3)


def test_the_base_counts_for_rare_classes_and_only_where_it_sees_them():
    step, counts = new_step(4), torch.tensor([1, 20, 45, 100])
    set_prior(step, counts, trust_in_base([True, True, False] * 10))
    assert step.reliance.tolist() == pytest.approx([1, 1, 0.5, 0], abs=0.01)
    set_prior(step, counts, trust_in_base([True, False, False, False, False] * 10))
    assert step.reliance.max() < 0.05 < trust_in_base([False])
