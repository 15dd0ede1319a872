from mmdet.models import BaseDetector
from mmengine.model import BaseTTAModel, is_model_wrapper
from mmengine.runner import Runner


def detector_of(runner: Runner) -> BaseDetector:
    """The runner's model, from under the wrappers for several ranks and test-time augmentation."""
    model = runner.model
    while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
        model = model.module
    return model
