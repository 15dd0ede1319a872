from .annotation_dataset import AnnotationDataset
from .class_subset import ClassSubsetDataset
from .pseudo_labels import PseudoLabelDataset

__all__ = ['AnnotationDataset', 'ClassSubsetDataset', 'PseudoLabelDataset']
