"""A paper's claim, held against our runs of the same seeds with and without the part."""

from collections.abc import Sequence
from statistics import fmean, stdev

from scipy.stats import t

from mmdet_incfew.apis.mim import Metrics
from mmdet_incfew.core.tables import percent

HEADER = ('Claim', "The paper's", 'Ours', 'Verdict')
CONFIDENCE = 0.95  # One-sided.


def spread(runs: Sequence[Metrics], key: str) -> str:
    values = [run[key] for run in runs if key in run]
    if not values:
        return '-'
    return percent(fmean(values)) + (f' ± {percent(stdev(values))}' if len(values) > 1 else '')


def claim(
    title: str, papers: float, first: Sequence[Metrics], second: Sequence[Metrics], key: str
) -> tuple[str, ...]:
    """It holds if `first` is surely better, and does not if its gain is surely under `papers`."""
    gains = [100 * (ours[key] - other[key]) for ours, other in zip(first, second, strict=True)]
    mean, deviation = fmean(gains), stdev(gains)
    margin = t.ppf(CONFIDENCE, len(gains) - 1) * deviation / len(gains) ** 0.5
    verdict = 'too small to tell' if mean + margin >= papers else 'does not hold'
    verdict = 'holds' if mean > margin else verdict
    return title, f'{papers:+.1f}', f'{mean:+.1f} ± {deviation:.1f}', verdict
