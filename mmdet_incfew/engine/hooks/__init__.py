from .branch import BranchHook
from .class_growth import ClassGrowthHook
from .cpu_amp import CpuAmpHook
from .freeze_schedule import FreezeScheduleHook
from .templates import TemplateHook

__all__ = [
    'BranchHook',
    'ClassGrowthHook',
    'CpuAmpHook',
    'FreezeScheduleHook',
    'TemplateHook',
]
