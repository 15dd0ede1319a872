"""YOLO anchors by k-means, with 1 - IoU as the distance."""

import numpy as np

from .errors import InputError

RESTARTS = 10
MAX_ROUNDS = 100
MAX_BOXES = 50_000


def shape_iou(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """(N, 2) and (K, 2) widths and heights to the (N, K) IoU of boxes with one centre."""
    shared = np.minimum(sizes[:, None], anchors[None]).prod(axis=2)
    return shared / (sizes.prod(axis=1)[:, None] + anchors.prod(axis=1) - shared)


def mean_best_iou(sizes: np.ndarray, anchors: np.ndarray) -> float:
    return float(shape_iou(sizes, anchors).max(axis=1).mean())


def cluster_anchors(sizes: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """(N, 2) box sizes to (count, 2) anchors, smallest first: the best of several starts."""
    rng = np.random.default_rng(seed)
    sizes = rng.permutation(sizes.astype(float))[:MAX_BOXES]
    distinct = np.unique(sizes, axis=0)
    if len(distinct) < count:
        raise InputError(f'{count} anchors need {count} box sizes; the data has {len(distinct)}.')
    starts = (rng.choice(distinct, count, replace=False) for _ in range(RESTARTS))
    best = max((_refine(sizes, start) for start in starts), key=lambda a: mean_best_iou(sizes, a))
    return best[best.prod(axis=1).argsort()]


def _refine(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    # SciPy's k-means is Euclidean, which would spend most anchors on the largest boxes.
    for _ in range(MAX_ROUNDS):
        nearest = shape_iou(sizes, anchors).argmax(axis=1)
        previous = anchors.copy()
        for cluster in np.unique(nearest):
            anchors[cluster] = np.median(sizes[nearest == cluster], axis=0)
        if np.array_equal(previous, anchors):
            break
    return anchors
