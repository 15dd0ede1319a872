"""Where templates come from: each encoder gives one image's (D, h, w) map of unit cells."""

__lazy_modules__ = ['huggingface_hub', 'timm']  # A model without an encoder saves a second.

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
import timm
import torch
from mmengine.device import get_device
from torch import Tensor, nn
from torch.nn import functional

from ...core import InputError, did_you_mean
from ...core.caches import writable
from ...core.precision import has_bfloat16

OWN = 'own'
DEFAULT_ENCODER = 'vit_small_patch14_dinov2.lvd142m'
REVISIONS = {DEFAULT_ENCODER: '4610ca143709d58a633b6397a74412c2c3842454'}  # On the hub.
SHORTEST_INPUT, LONGEST_INPUT = 224, 518  # Of the long side.
MOST_OWN_CELLS = 32  # Likewise.
FINER_MAP_WEIGHT = 0.6


def own_features(maps: Sequence[Tensor], filled: tuple[float, float]) -> Tensor:
    """Joins a backbone's last two (C, h, w) maps.

    Args:
        filled: The shares of their height and width that are image and not padding.
    """
    finer, coarse = maps[-2:][0].float(), maps[-1].float()
    coarse = functional.interpolate(coarse[None], finer.shape[1:], mode='bilinear')[0]
    height, width = (
        max(round(n * share), 1) for n, share in zip(finer.shape[1:], filled, strict=True)
    )
    coarse, finer = (functional.normalize(m[:, :height, :width], dim=0) for m in (coarse, finer))
    joined = torch.cat([coarse, FINER_MAP_WEIGHT * finer])
    if (excess := max(height, width) / MOST_OWN_CELLS) > 1:
        size = (max(round(height / excess), 1), max(round(width / excess), 1))
        joined = functional.adaptive_avg_pool2d(joined, size)
    return joined


class TimmEncoder(nn.Module):
    """A frozen timm model. It is built without weights: see `load_pretrained`."""

    has_weights: Tensor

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
        self._multiple = getattr(getattr(self.network, 'patch_embed', None), 'patch_size', [32])[0]
        self.width = self.network.feature_info[-1]['num_chs']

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

    def forward(self, image: Tensor) -> Tensor:
        """Takes (3, H, W) RGB values from 0 to 1."""
        long_side = max(image.shape[1:])
        wanted = min(max(long_side, SHORTEST_INPUT), LONGEST_INPUT)
        scale = -(-wanted // self._multiple) / long_side
        size = [max(round(side * scale), 1) * self._multiple for side in image.shape[1:]]
        image = functional.interpolate(image[None], size, mode='bilinear', antialias=True)
        mean, std = (image.new_tensor(self.network.pretrained_cfg[k]) for k in ('mean', 'std'))
        (features,) = self.network.forward_intermediates(
            ((image - mean.view(3, 1, 1)) / std.view(3, 1, 1)).to(self._precision),
            indices=1,
            norm=True,
            intermediates_only=True,
        )
        return functional.normalize(features[0].float(), dim=0)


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
