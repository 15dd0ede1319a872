"""Every number that shapes a step's output. A step is stored with all of its own.

So a default here may change, and no stored step does.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..core.config_tree import Node


class View(NamedTuple):
    """All of a `Look` that decides which pixels its encoder gets."""

    size: int
    stride: int
    tiles: tuple[int, ...]


@dataclass(frozen=True)
class Look:
    """How an image becomes a (cells, cells, width) map. Steps with equal looks share one.

    Attributes:
        size: The side of the square that a timm encoder sees.
        blocks: Its blocks that are read, deepest first.
        template_width: How many of the first channels templates are made of.
        finer_weight: With the base's own maps, the length of all but the deepest.
        tiles: The sides of the tiles that it sees too, in the image's pixels, largest first.
        overlap: The share of a tile that its neighbour has too.
    """

    encoder: str
    size: int
    cells: int
    blocks: tuple[int, ...]
    width: int
    template_width: int
    finer_weight: float = 0.6
    tiles: tuple[int, ...] = ()
    overlap: float = 0.25

    @property
    def view(self) -> View:
        return View(self.size, round(self.size * (1 - self.overlap)), tuple(self.tiles))


@dataclass(frozen=True)
class HeadShape:
    """Attributes:
    components: The principal components of the map that the head reads.
    kernels: Of its blocks. Extent attention comes before the last.
    fine_width, points, reach: The second look samples this many channels, on a grid of this side,
        in a box this many times as large.
    shift_unit: Of the second look's moves, in sides of the box.
    """

    components: int = 256
    width: int = 128
    kernels: tuple[int, ...] = (5, 5, 3)
    attention_width: int = 32
    fine_width: int = 16
    points: int = 6
    reach: float = 1.5
    hidden: int = 192
    shift_unit: float = 0.2


@dataclass(frozen=True)
class ProposalLimits:
    """Attributes:
    most: Of the base's proposals in an image. The others are for a dense head.
    """

    most: int = 200
    weakest: float = 1e-5
    before_nms: int = 600
    nms_iou: float = 0.6
    after_nms: int = 200


@dataclass(frozen=True)
class Judging:
    """Attributes:
    centring: Of cosines on the background. All of it would also remove surroundings, which help.
    outlier_gap: How far under a typical example's cosine a box starts to count as an outlier.
    least_share: Under this, the base's scores count as equal.
    base_shift: How much of the second look's move a base's proposal makes.
    """

    centring: float = 0.7
    outlier_gap: float = 0.2
    ring_reach: float = 1.4
    ring_fade: float = 0.9
    least_share: float = 1e-5
    base_shift: float = 0.6
    nms_iou: float = 0.45
    nms_rounds: int = 3
    vote_iou: float = 0.6


@dataclass(frozen=True)
class Rivalry:
    """How boxes of two classes on one object settle.

    Attributes:
        overrules: Whether this step's classes and earlier ones do so. Its own always do.
        sure: From this score on a box beats any of the base's, which has never seen its class:
            for a class of one shot, of ten, and of plenty. Few shots give low scores.
        loser_cap: The most that a loser keeps.
        overlapping: Pairs of classes that share objects in the training labels, and so are exempt.
    """

    overrules: bool
    overlapping: tuple[tuple[str, ...], ...] = ()
    iou: float = 0.5
    sure: tuple[float, float, float] = (0.6, 0.4, 0.8)
    loser_cap: float = 0.25


@dataclass(frozen=True)
class Joining:
    """How the boxes of an image's tiles become one list.

    Attributes:
        most: Boxes in an image.
        edge, smallest: In cells. A box so near to an inner edge is cut, and one so small is for a
            finer tile to find. Either keeps the `doubtful` share of its score.
        inside: A doubtful box goes if this share of it lies in a better one.
    """

    most: int
    edge: float = 0.25
    smallest: float = 1.5
    doubtful: float = 0.3
    inside: float = 0.7


@dataclass(frozen=True)
class StepSettings:
    """Attributes:
    classes: One for each output. None stands for a class that was removed.
    head: None for a step that did not train.
    proposals: None unless the base proposes boxes too.
    peaks: How many of the head's boxes in an image or tile get a second look.
    finalists: How many pairs of a box and a class go into NMS.
    origin: When and from how much data it was made. This alone shapes no output.
    """

    classes: tuple[str | None, ...]
    look: Look
    head: HeadShape | None
    proposals: ProposalLimits | None
    rivalry: Rivalry
    joining: Joining | None = None
    judging: Judging = Judging()
    peaks: int = 100
    finalists: int = 200
    score_thr: float = 0.005
    origin: Node = field(default_factory=dict)
    kind: str = 'finder'


@dataclass(frozen=True)
class ReviewSettings:
    """Attributes:
    examples: How many false and how many true boxes of a class it remembers.
    neighbours, lone_gap: A box's likeness is its mean cosine with so many nearest false alarms,
        or that with the nearest less this gap.
    near: Up to this likeness, a box keeps its score.
    steepness: How fast its logit falls beyond that.
    """

    classes: tuple[str | None, ...]
    look: Look
    examples: int = 96
    neighbours: int = 3
    lone_gap: float = 0.2
    near: float = 0.55
    steepness: float = 20.0
    origin: Node = field(default_factory=dict)
    kind: str = 'review'


PARTS = dict(look=Look, head=HeadShape, proposals=ProposalLimits)
PARTS |= dict(rivalry=Rivalry, joining=Joining, judging=Judging)


def settings_of(node: Node) -> Any:
    """The `StepSettings` or `ReviewSettings` that `asdict` made a config of."""
    parts = {key: kind(**node[key]) for key, kind in PARTS.items() if node.get(key)}
    return (ReviewSettings if node['kind'] == 'review' else StepSettings)(**{**node, **parts})
