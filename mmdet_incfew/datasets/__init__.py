from .annotation_dataset import AnnotationDataset
from .class_subset import ClassSubsetDataset
from .fixed_views import FixedViewsDataset
from .k_shot import KShotDataset
from .pseudo_labels import PseudoLabelDataset

__all__ = [
    'AnnotationDataset',
    'ClassSubsetDataset',
    'FixedViewsDataset',
    'KShotDataset',
    'PseudoLabelDataset',
]
