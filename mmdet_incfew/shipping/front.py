"""The graph's start: the test pipeline and the preprocessor, for an image of any size.

torch cannot trace sizes that are computed from a size, so this part is written in ONNX itself.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnxscript import GraphBuilder

from ..branch.settings import View
from ..core import InputError
from ..core.config_tree import Node, type_name

OPSET = 18
WITHOUT_EFFECT = ('KeepStepImages', 'PackDetInputs', 'LoadEmptyAnnotations')
Value = Any


def check_pipeline(pipeline: Sequence[Node]) -> None:
    load, *steps = (step for step in pipeline if type_name(step) not in WITHOUT_EFFECT)
    plain = load.get('color_type', 'color') == 'color' and all(
        step.get('interpolation', 'bilinear') == 'bilinear'
        and step.get('backend', 'cv2') == 'cv2'
        and step.get('padding_mode', 'constant') == 'constant'
        and not step.get('scale_factor')
        for step in steps
    )
    if not plain or list(map(type_name, steps)) not in ([], ['Resize'], ['Pad'], ['Resize', 'Pad']):
        raise InputError('its test pipeline does more than resize and pad a colour image')


class Front:
    """Sizes in here are (2,) height and width, in float64 as Python has them.

    Args:
        size: The image's width and height, if they are fixed.
    """

    def __init__(self, size: Sequence[int] | None) -> None:
        shape = ir.Shape([*(size[::-1] if size else ('height', 'width')), 3])
        image = ir.Value(name='image', shape=shape, type=ir.TensorType(ir.DataType.UINT8))
        self._graph = ir.Graph([image], [], nodes=[], opset_imports={'': OPSET}, name='front')
        self.op: Any = GraphBuilder(self._graph).op
        planes = self.op.Unsqueeze(self.op.Transpose(image, perm=[2, 0, 1]), self.whole(0))
        self._pixels = self.op.Cast(planes, to=ir.DataType.FLOAT)
        self._size = self.op.Cast(self.op.Shape(image, end=2), to=ir.DataType.DOUBLE)
        self._output('sides', self._as_sides(self._size))

    def whole(self, *values: int) -> Value:
        return self._constant(values, np.int64)

    def _constant(self, values: Any, kind: type = np.float64) -> Value:
        return self.op.Constant(value=ir.tensor(np.array(values, kind)))

    def _counted(self, size: Value) -> Value:
        return self.op.Cast(size, to=ir.DataType.INT64)

    def _as_sides(self, size: Value) -> Value:
        return self.op.Cast(
            self.op.Gather(size, self._constant([[1, 0, 1, 0]], np.int64)), to=ir.DataType.FLOAT
        )

    def _output(self, name: str, value: Value) -> None:
        value = self.op.Identity(value)
        value.name, value.type = name, ir.TensorType(ir.DataType.FLOAT)
        value.shape = value.shape or ir.Shape([None])
        self._graph.outputs.append(value)

    def _resized(self, size: Value, antialias: bool) -> Value:
        op, shape = self.op, self.op.Concat(self.whole(1, 3), self._counted(size), axis=0)
        smooth = dict(antialias=1, exclude_outside=1) if antialias else {}
        return op.Round(op.Resize(self._pixels, None, None, shape, mode='linear', **smooth))

    def _padded(self, pixels: Value, size: Value, padded: Value, fill: float) -> Value:
        pads = self.op.Concat(
            self.whole(*[0] * 6), self._counted(self.op.Sub(padded, size)), axis=0
        )
        return self.op.Pad(pixels, pads, self._constant(fill, np.float32))

    def _blocks(self, size: Value, side: int) -> Value:
        return self.op.Ceil(self.op.Div(size, self._constant(side)))

    def add_base(self, pipeline: Sequence[Node], preprocessor: Any) -> None:
        """Gives `blocks`: the input as (3, rows, d, columns, d), for the preprocessor's divisor d.

        That tells torch that the sides are multiples of d.
        """
        op, steps = self.op, {type_name(step): step for step in pipeline}
        pixels, size = self._pixels, self._size
        if resize := steps.get('Resize'):
            pixels = self._resized(size := self._scaled(resize), antialias=False)
        self._output('input_sides', self._as_sides(size))
        if pad := steps.get('Pad'):
            fill = pad.get('pad_val', 0)
            fill = self._constant(
                np.reshape(fill.get('img', 0) if isinstance(fill, dict) else fill, (-1, 1, 1))[
                    ::-1
                ],
                np.float32,
            )
            pixels = op.Add(
                self._padded(op.Sub(pixels, fill), size, size := self._pad_size(pad, size), 0), fill
            )
        self._output('clip_sides', self._as_sides(size))
        if not preprocessor._channel_conversion:
            pixels = op.Gather(pixels, self.whole(2, 1, 0), axis=1)
        if preprocessor._enable_normalize:
            mean, std = (
                self._constant(each.numpy(), np.float32)
                for each in (preprocessor.mean, preprocessor.std)
            )
            pixels = op.Div(op.Sub(pixels, mean), std)
        blocks = self._blocks(size, side := preprocessor.pad_size_divisor)
        pixels = self._padded(
            pixels, size, op.Mul(blocks, self._constant(side)), preprocessor.pad_value
        )
        shape = op.Gather(
            op.Concat(self._counted(blocks), self.whole(3, side), axis=0), self.whole(2, 0, 3, 1, 3)
        )
        self._output('blocks', op.Reshape(pixels, shape))

    def _scaled(self, resize: Node) -> Value:
        op, scale = self.op, np.broadcast_to(resize['scale'], 2)
        if not resize.get('keep_ratio'):
            return self._constant(scale[::-1])
        longer, shorter = op.ReduceMax(self._size), op.ReduceMin(self._size)
        factor = op.Min(
            op.Div(self._constant(max(scale)), longer), op.Div(self._constant(min(scale)), shorter)
        )
        rounded = op.Floor(op.Add(op.Mul(self._size, factor), self._constant(0.5)))
        return op.Max(rounded, self._constant(1))

    def _pad_size(self, pad: Node, size: Value) -> Value:
        op = self.op
        if pad.get('pad_to_square'):
            size = op.Expand(op.ReduceMax(size), self.whole(2))
        if side := pad.get('size_divisor'):
            return op.Mul(self._blocks(size, side), self._constant(side))
        return op.Max(size, self._constant(pad['size'][::-1])) if pad.get('size') else size

    def add_view(self, number: int, view: View) -> None:
        """Gives what `tiles.cut` does, as `tiles0` and `places0` for the number 0."""
        whole = self._resized(self._constant([view.size] * 2), antialias=True)
        levels = [(whole, self._constant([[0, 0, 1, 1]], np.float32))]
        levels += [self._tiles(view, side) for side in view.tiles]
        for name, parts in zip(('tiles', 'places'), zip(*levels, strict=True), strict=True):
            self._output(f'{name}{number}', self.op.Concat(*parts, axis=0))

    def _tiles(self, view: View, side: int) -> tuple[Value, Value]:
        op = self.op
        tile, stride, zero, one = map(self._constant, (view.size, view.stride, 0, 1))
        beyond = op.Sub(op.Div(op.Mul(self._size, tile), self._constant(side)), tile)
        further = op.Max(op.Round(op.Div(beyond, stride)), zero)
        size = op.Add(tile, op.Mul(further, stride))
        # No tile at all, if one would be the whole image again.
        counts = op.Mul(op.Add(further, one), op.Sign(op.ReduceMax(further)))
        rows, columns = (op.Gather(counts, self._constant(axis, np.int64)) for axis in (0, 1))
        order = op.Unsqueeze(op.Range(zero, op.Mul(rows, columns), one), self.whole(1))
        row = op.Floor(op.Div(order, op.Max(columns, one)))
        top, left = (op.Mul(each, stride) for each in (row, op.Sub(order, op.Mul(row, columns))))
        corners = op.Concat(left, top, op.Add(left, tile), op.Add(top, tile), axis=1)
        places = op.Div(op.Cast(corners, to=ir.DataType.FLOAT), self._as_sides(size))
        ticks = self._constant(np.arange(view.size))
        starts = op.Mul(op.Add(top, ticks), op.Gather(size, self.whole(1)))
        spots = op.Add(
            op.Unsqueeze(starts, self.whole(2)), op.Unsqueeze(op.Add(left, ticks), self.whole(1))
        )
        planes = op.Reshape(self._resized(size, antialias=True), self.whole(3, -1))
        return op.Transpose(
            op.Gather(planes, self._counted(spots), axis=1), perm=[1, 0, 2, 3]
        ), places

    def model(self, ir_version: int) -> onnx.ModelProto:
        return ir.to_proto(ir.Model(self._graph, ir_version=ir_version))
