from mmcv.transforms import Compose
from mmdet.models import BaseDetector
from mmengine.model import BaseTTAModel, is_model_wrapper
from mmengine.runner import Runner

from ...checkpoint.detector_file import image_steps
from ...core import InputError
from ...inference.image_loading import loading_as_labelled


def detector_of(runner: Runner) -> BaseDetector:
    """The runner's model, from under the wrappers for several ranks and test-time augmentation."""
    model = runner.model
    while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
        model = model.module
    return model


def image_pipeline_of(runner: Runner) -> Compose:
    """Loads an image as it is tested, without annotations."""
    if not (steps := image_steps(runner.cfg)):
        raise InputError('Templates need the test pipeline: set val_ or test_dataloader.')
    return Compose(loading_as_labelled(steps))
