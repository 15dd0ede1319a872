"""RoIAlign for a CPU, where mmcv's and torchvision's read a map one channel at a time."""

import torch
from mmcv.ops import RoIAlign
from mmdet.models import BaseRoIExtractor
from torch import Tensor, nn
from torch.nn import functional


class GatheredRoIAlign(RoIAlign):
    """Aligned average pooling, with each bin as a weighted sum of whole cells."""

    def forward(self, maps: Tensor, rois: Tensor) -> Tensor:
        (height, width), (rows, columns) = maps.shape[2:], self.output_size
        cells = maps.float().permute(0, 2, 3, 1).flatten(0, 2).contiguous()
        corners = rois[:, 1:].detach().float().nan_to_num(0, 0, 0)  # A diverged model gives those.
        starts, ends = (corners * self.spatial_scale - 0.5).chunk(2, dim=1)
        bins = (ends - starts) / ends.new_tensor([columns, rows])
        samples = bins.ceil().int()
        if self.sampling_ratio > 0:
            samples.fill_(self.sampling_ratio)
        pooled = cells.new_zeros(len(rois), rows, columns, cells.size(1))
        for across, down in {tuple(pair) for pair in samples.tolist() if min(pair) > 0}:
            alike = ((samples[:, 0] == across) & (samples[:, 1] == down)).nonzero()[:, 0]
            x, x_weights = _taps(starts[alike, 0], bins[alike, 0], columns, across, width)
            y, y_weights = _taps(starts[alike, 1], bins[alike, 1], rows, down, height)
            y = (y + rois[alike, :1, None].int() * height) * width
            taps = (y[:, :, None, :, None] + x[:, None, :, None]).flatten(3).flatten(0, 2)
            weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None]
            pooled[alike] = functional.embedding_bag(
                taps, cells, mode='sum', per_sample_weights=weights.view_as(taps)
            ).view(-1, *pooled.shape[1:])
        return pooled.permute(0, 3, 1, 2).to(maps.dtype)


def _taps(start: Tensor, size: Tensor, bins: int, samples: int, end: int) -> tuple[Tensor, Tensor]:
    """Along one axis: the (N, bins, 2 * samples) cells that each bin reads, and their weights."""
    steps = (torch.arange(bins * samples, device=start.device) + 0.5) / samples
    points = start[:, None, None] + size[:, None, None] * steps.view(bins, samples)
    share = ((points >= -1) & (points <= end)) / samples
    points = points.clamp(0, end - 1)
    low, past = points.int(), points.frac() * share
    return torch.cat([low, (low + 1).clamp(max=end - 1)], 2), torch.cat([share - past, past], 2)


def gather_rois(model: nn.Module) -> None:
    """Puts a `GatheredRoIAlign` in place of each layer that it equals."""
    for extractor in model.modules():
        if isinstance(extractor, BaseRoIExtractor):
            for level, layer in enumerate(extractor.roi_layers):
                if type(layer) is RoIAlign and layer.pool_mode == 'avg' and layer.aligned:
                    settings = layer.output_size, layer.spatial_scale, layer.sampling_ratio
                    extractor.roi_layers[level] = GatheredRoIAlign(*settings)
