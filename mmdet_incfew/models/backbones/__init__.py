from .darknet import CBAMDarknet, CBAMResBlock
from .mobilenet_v2 import CBAMMobileNetV2

__all__ = ['CBAMDarknet', 'CBAMMobileNetV2', 'CBAMResBlock']
