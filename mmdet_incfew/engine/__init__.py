from .hooks import ClassGrowthHook, CpuAmpHook, FreezeScheduleHook, TemplateHook
from .resolve import resolve
from .runner import IncFewRunner

__all__ = [
    'ClassGrowthHook',
    'CpuAmpHook',
    'FreezeScheduleHook',
    'IncFewRunner',
    'TemplateHook',
    'resolve',
]
