from .branched_detector import BranchedDetector
from .few_shot_faster_rcnn import FewShotFasterRCNN

__all__ = ['BranchedDetector', 'FewShotFasterRCNN']
