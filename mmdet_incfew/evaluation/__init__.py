from .coco_metric import OldNewCocoMetric
from .voc_metric import OldNewVOCMetric

__all__ = ['OldNewCocoMetric', 'OldNewVOCMetric']
