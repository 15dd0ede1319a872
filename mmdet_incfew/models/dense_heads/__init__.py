from .ciou_yolo_head import CIoUYOLOV3Head

__all__ = ['CIoUYOLOV3Head']
