from .few_shot_faster_rcnn import FewShotFasterRCNN

__all__ = ['FewShotFasterRCNN']
