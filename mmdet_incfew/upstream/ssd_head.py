"""mmdet 3.3.0 asks each dense head for its `loss_cls` when it predicts, and SSD's has none."""

from mmdet.models.dense_heads import SSDHead


def install() -> None:
    SSDHead.loss_cls = None
