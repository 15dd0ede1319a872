"""Calls of mmcv's ops on fixed inputs. Each gives its outputs, then its gradients.

Run with a compiled mmcv 2.1, this writes the values that `upstream/test_ops.py` expects of ours.
"""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from mmcv import ops

COMPILED = Path(__file__).with_name('upstream') / 'compiled_mmcv.npz'


def drawn(*shapes):
    rng = np.random.RandomState(0)
    return [torch.tensor(rng.randn(*shape)).float().requires_grad_() for shape in shapes]


def scored_boxes():
    rng = np.random.RandomState(0)
    boxes = (rng.rand(60, 2, 2) * 12 + [[0], [3]]).cumsum(axis=1).reshape(-1, 4)
    return torch.tensor(boxes).float(), torch.tensor(rng.rand(60)).float()


def with_gradients(output, inputs):
    return output, *torch.autograd.grad(output.square().mean(), inputs)


def deform_conv(stride, padding, dilation, size):
    inputs = drawn((2, 4, 6, 7), (2, 24, *size), (6, 2, 3, 2))
    return with_gradients(ops.deform_conv2d(*inputs, stride, padding, dilation, 2, 2), inputs)


def modulated(stride, size):
    inputs = drawn((2, 4, 6, 7), (2, 36, *size), (2, 18, *size), (6, 2, 3, 3), (6,))
    return with_gradients(ops.modulated_deform_conv2d(*inputs, stride, 1, 1, 2, 2), inputs)


def soft_nms(method, offset):
    return ops.soft_nms(*scored_boxes(), 0.3, 0.4, 0.05, method, offset)


def nms(offset):
    return ops.nms(*scored_boxes(), 0.4, offset=offset)


def nms_match():
    groups = ops.nms_match(torch.column_stack(scored_boxes()), 0.4)
    return torch.cat(groups), torch.tensor([len(group) for group in groups])


def roi_align(sampling_ratio, aligned):
    (maps,) = drawn((2, 3, 10, 11))
    rois = torch.column_stack([torch.arange(8) % 2, scored_boxes()[0][:8]])
    return with_gradients(ops.roi_align(maps, rois, 3, 0.5, sampling_ratio, 'avg', aligned), maps)


CASES = {
    'deform_conv': partial(deform_conv, 1, 1, 1, (6, 8)),
    'deform_conv, strided and dilated': partial(deform_conv, (2, 1), (2, 0), (1, 2), (4, 5)),
    'modulated': partial(modulated, 1, (6, 7)),
    'modulated, strided': partial(modulated, 2, (3, 4)),
    'modulated, with the larger fields of DyHead': partial(modulated, 1, (12, 14)),
    'nms_match': nms_match,
    **{f'nms, offset {offset}': partial(nms, offset) for offset in (0, 1)},
    **{f'roi_align, {ratio}': partial(roi_align, ratio, not ratio) for ratio in (0, 2)},
    **{
        f'soft_nms, {method}, offset {offset}': partial(soft_nms, method, offset)
        for method in ('naive', 'linear', 'gaussian')
        for offset in (0, 1)
    },
}

if __name__ == '__main__':
    values = {
        f'{name}/{index}': value.detach().numpy()
        for name, case in CASES.items()
        for index, value in enumerate(case())
    }
    np.savez_compressed(COMPILED, **values)
