from .detection_cache import detect_once
from .image_loading import LoadImageAsLabelled
from .predictor import Detections, Predictor

__all__ = ['Detections', 'LoadImageAsLabelled', 'Predictor', 'detect_once']
