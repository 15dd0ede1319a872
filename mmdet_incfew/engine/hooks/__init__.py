from .branch import BranchHook
from .class_growth import ClassGrowthHook
from .cpu_amp import CpuAmpHook
from .freeze_schedule import FreezeScheduleHook
from .speed import ChannelsLastHook
from .templates import TemplateHook

__all__ = [
    'BranchHook',
    'ChannelsLastHook',
    'ClassGrowthHook',
    'CpuAmpHook',
    'FreezeScheduleHook',
    'TemplateHook',
]
