from .growth import fit_weights
from .reading import Checkpoint, checkpoint_path, history_meta, read_checkpoint

__all__ = ['Checkpoint', 'checkpoint_path', 'fit_weights', 'history_meta', 'read_checkpoint']
