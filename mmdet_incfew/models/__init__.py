from .backbones import CBAMDarknet, CBAMMobileNetV2, CBAMResBlock
from .dense_heads import CIoUYOLOV3Head
from .layers import CBAM

__all__ = ['CBAM', 'CBAMDarknet', 'CBAMMobileNetV2', 'CBAMResBlock', 'CIoUYOLOV3Head']
