from .template_calibration import TemplateCalibrationRoIHead

__all__ = ['TemplateCalibrationRoIHead']
