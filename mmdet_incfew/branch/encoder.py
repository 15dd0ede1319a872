"""Images to frozen (B, n, n, D) maps, by a pretrained network or by the base's own."""

__lazy_modules__ = ['huggingface_hub', 'timm']  # A model without an encoder saves a second.

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
import timm
import torch
from mmengine.device import get_device
from torch import Tensor, nn
from torch.nn import functional

from ..core import InputError, did_you_mean
from ..core.caches import writable
from ..core.precision import has_bfloat16
from ..core.recording import recording
from .base import BaseRun
from .boxes import cell_centres
from .settings import Look

OWN = 'own'
DEFAULT_ENCODER = 'vit_small_patch14_dinov2.lvd142m'
REVISIONS = {DEFAULT_ENCODER: '4610ca143709d58a633b6397a74412c2c3842454'}  # On the hub.
LARGEST_CELL = 16  # In pixels.
TRIAL_SIDE = 512  # SSD's layers need so much.
BLOCK_DEPTHS = (1, 0.75, 0.5)  # Shallower blocks know more of where an edge is.


def own_levels(backbone: Sequence[Tensor], neck: Sequence[Tensor]) -> list[tuple[Tensor, int]]:
    """The base's maps, deepest first, each with how many samples it gives along a cell's side."""
    deepest = list(backbone[:-4:-1])
    levels = [(level, 2 if depth == 2 else 1) for depth, level in enumerate(deepest)]
    return levels if neck is backbone else levels + [(level, 1) for level in neck]


@torch.no_grad()
def own_look(detector: Any, cells: int) -> Look:
    """Runs the detector once, to see how wide its maps are."""
    with recording(detector.eval().backbone) as calls:
        levels = detector.extract_feat(torch.zeros(1, 3, TRIAL_SIDE, TRIAL_SIDE))
    maps = calls[0].output
    widths = [
        each.size(1) * n * n for each, n in own_levels(maps, levels if detector.with_neck else maps)
    ]
    return Look(OWN, 0, cells, (), sum(widths), sum(widths[: min(len(maps), 2)]))


def own_maps(run: BaseRun, look: Look) -> Tensor:
    """The unpadded part of the base's own maps."""
    width, height = run.input_sides[:, :2].unbind(dim=1)
    filled = torch.stack([width / run.inputs.size(3), height / run.inputs.size(2)], dim=1)
    parts: list[Tensor] = []
    for level, samples in own_levels(run.maps, run.levels):
        side = look.cells * samples
        grid = (2 * cell_centres(side, level.device) * filled[:, None] - 1).unflatten(1, (side, -1))
        read = functional.grid_sample(
            level[: len(grid)].float(), grid, padding_mode='border', align_corners=False
        )
        cells = functional.normalize(functional.pixel_unshuffle(read, samples))
        parts.append(cells * look.finer_weight if parts else cells)
    return torch.cat([part.permute(0, 2, 3, 1) for part in parts], dim=3)


class TimmEncoder(nn.Module):
    """A frozen timm model. It is built without weights: see `load_pretrained`."""

    has_weights: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self._precision = torch.bfloat16 if has_bfloat16(get_device()) else torch.float32
        self.network = _create(name).eval().requires_grad_(False).to(self._precision)
        self.register_buffer('has_weights', torch.tensor(False))
        if get_device() == 'cpu' and self._precision == torch.bfloat16:
            # torch's fused attention does not use the CPU's bfloat16 instructions.
            for module in self.network.modules():
                if hasattr(module, 'fused_attn'):
                    module.fused_attn = False
        for key in ('mean', 'std'):
            values = torch.tensor(self.network.pretrained_cfg[key]).view(3, 1, 1)
            self.register_buffer(key, values, persistent=False)
        self.stride = getattr(getattr(self.network, 'patch_embed', None), 'patch_size', [32])[0]
        self.cell = min(self.stride, LARGEST_CELL)
        self.widths = [block['num_chs'] for block in self.network.feature_info]

    def in_float32(self) -> None:
        self._precision = torch.float32
        self.network.float()

    def describe(self) -> str:
        megabytes = 4e-6 * sum(weight.numel() for weight in self.network.parameters())
        return f'{self.name} ({megabytes:.0f} MB)'

    def load_pretrained(self, file: str | None = None) -> None:
        """From `file`, or else from the Hugging Face hub or its cache."""
        try:
            trained = _create(self.name, pretrained=True, **_source(self.name, file))
        except Exception as error:  # The hub's client and the file readers raise their own types.
            reason = str(error).partition('\n')[0][:200]
            raise InputError(
                f'Cannot load the weights of {self.name} from {file or "the Hugging Face hub"} '
                f'({type(error).__name__}: {reason}). Use --encoder own, which needs no download, '
                'or give --encoder a file of its weights.'
            ) from error
        # Rounded once, so that machines with and without bfloat16 hold the same values.
        self.network.load_state_dict(trained.bfloat16().state_dict())
        self.has_weights.fill_(True)

    def look(self, cells: int) -> Look:
        blocks = dict.fromkeys(math.ceil(depth * len(self.widths)) - 1 for depth in BLOCK_DEPTHS)
        widths = [self.widths[block] for block in blocks]
        return Look(self.name, cells * self.cell, cells, tuple(blocks), sum(widths), widths[0])

    def forward(self, images: Tensor, look: Look) -> Tensor:
        """Takes (B, 3, size, size) RGB bytes."""
        parts = (
            part
            if part.size(2) == look.cells
            else functional.interpolate(part, look.cells, mode='bilinear')
            for part in self.read(images / 255, sorted(look.blocks))[::-1]
        )
        return torch.cat([part.permute(0, 2, 3, 1) for part in parts], dim=3)

    def read(self, images: Tensor, blocks: list[int]) -> list[Tensor]:
        """These blocks' (B, D, h, w) maps of unit cells, for RGB values from 0 to 1."""
        maps = self.network.forward_intermediates(
            ((images - self.mean) / self.std).to(self._precision),
            indices=blocks,
            norm=True,
            intermediates_only=True,
        )
        return [functional.normalize(each.float()) for each in maps]


def _source(name: str, file: str | None) -> dict[str, Any]:
    """Where timm is to take the weights from."""
    if name in REVISIONS and not file:
        place, revision = (f'timm/{name}', 'model.safetensors'), REVISIONS[name]
        file = huggingface_hub.try_to_load_from_cache(*place, revision=revision)
        if not isinstance(file, str):
            file = huggingface_hub.hf_hub_download(
                *place, revision=revision, cache_dir=_hub_cache()
            )
    if file:
        return dict(pretrained_cfg_overlay=dict(file=file, custom_load=False))
    return dict(cache_dir=_hub_cache())


def _hub_cache() -> Path:
    return writable(huggingface_hub.constants.HF_HUB_CACHE)


def _create(name: str, **kwargs: Any) -> Any:
    if ':' in name or not timm.is_model(name):
        choices = [OWN, *timm.list_models('*dinov2*', pretrained=True)]
        raise InputError(f'{name!r} is not an encoder or a file. {did_you_mean(name, choices)}')
    try:
        if getattr(timm.models.get_pretrained_cfg(name), 'fixed_input_size', False):
            kwargs['dynamic_img_size'] = True
        network = timm.create_model(name, num_classes=0, **kwargs)
    except (TypeError, RuntimeError) as error:
        if kwargs.get('pretrained'):
            raise
        raise InputError(f'{name} cannot be an encoder: {error}') from error
    if not hasattr(network, 'forward_intermediates'):
        raise InputError(f'{name} cannot be an encoder: it gives no feature map.')
    return network


def name_and_file(encoder: str) -> tuple[str, str | None]:
    """A weights file holds the model that it or its folder is named after, or else the default."""
    if encoder == OWN:
        return OWN, None
    file = Path(encoder).expanduser().absolute()
    if file.is_file():
        names = (file.stem, file.parent.name, DEFAULT_ENCODER)
        name, weights = next(name for name in names if timm.is_model(name)), str(file)
    else:
        name, weights = encoder.removeprefix('timm/'), None
    if '.' not in name and (default := timm.models.get_pretrained_cfg(name)) and default.tag:
        name = f'{name}.{default.tag}'  # One spelling, so that a checkpoint holds it once.
    return name, weights
