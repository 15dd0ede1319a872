from .class_growth import ClassGrowthHook
from .cpu_amp import CpuAmpHook
from .freeze_schedule import FreezeScheduleHook
from .old_rows import FreezeOldRowsHook
from .templates import TemplateHook

__all__ = [
    'ClassGrowthHook',
    'CpuAmpHook',
    'FreezeOldRowsHook',
    'FreezeScheduleHook',
    'TemplateHook',
]
