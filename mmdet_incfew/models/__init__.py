from .backbones import CBAMDarknet, CBAMMobileNetV2, CBAMResBlock
from .dense_heads import CIoUYOLOV3Head
from .detectors import FewShotFasterRCNN
from .layers import CBAM
from .necks import AttentionFPN
from .roi_heads import TemplateCalibrationRoIHead

__all__ = [
    'CBAM',
    'AttentionFPN',
    'CBAMDarknet',
    'CBAMMobileNetV2',
    'CBAMResBlock',
    'CIoUYOLOV3Head',
    'FewShotFasterRCNN',
    'TemplateCalibrationRoIHead',
]
