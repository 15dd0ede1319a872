"""Our own method. To read it: settings, encoder, head, loss, evidence, step, fit, detector."""

from .detector import BranchedDetector
from .optimizer import MuonAdamW
from .pixels import KeepStepImages

__all__ = ['BranchedDetector', 'KeepStepImages', 'MuonAdamW']
