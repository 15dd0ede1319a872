"""Traces the network, joins it to the front, and checks the whole."""

import json
import logging
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import matplotlib
import numpy as np
import onnx
import onnxruntime
import torch
from PIL import Image
from torch import Tensor
from torch.export import Dim

from ..branch.encoder import TimmEncoder
from ..checkpoint.detector_file import DetectorFile
from ..core import InputError
from ..inference import Predictor
from ..version import __version__
from .checking import check, run_onnx
from .decoding import check_base
from .front import OPSET, Front, check_pipeline
from .network import OUTPUTS, PROBE, Network

IR_VERSION = 10
PRODUCER = 'mmdet_incfew'
TRACED_SIZE, CHECKED_SIZES = (1100, 830), [(501, 375), (230, 520)]
TRACED_TILES = 3


def convert(file: DetectorFile, size: Sequence[int] | None, with_base: bool) -> onnx.ModelProto:
    """An `InputError` from here says in a clause why it cannot be done."""
    predictor = Predictor(file, device='cpu', fast=False)
    network, front = Network(predictor.model).eval(), Front(size)
    if with_base:
        check_base(network.base)
        check_pipeline(file.test_pipeline)
        front.add_base(file.test_pipeline, network.base.data_preprocessor)
    for number, view in enumerate(network.views):
        front.add_view(number, view)
    for encoder in (each for each in network.modules() if isinstance(each, TimmEncoder)):
        encoder.in_float32()
    start = front.model(IR_VERSION)
    example = run_onnx(_session(start), _photo(size or TRACED_SIZE))
    whole = _joined(start, _traced(network, example, fixed=bool(size)))
    session = _session(whole)
    for each in [size] if size else CHECKED_SIZES:
        check(predictor, network, photo := _photo(each), run_onnx(session, photo))
    for output in [each for each in whole.graph.output if each.name not in OUTPUTS]:
        whole.graph.output.remove(output)
    whole = onnx.utils.Extractor(whole).extract_model(['image'], list(OUTPUTS))
    for output in whole.graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = 'count'
    whole.producer_name, whole.producer_version = PRODUCER, __version__
    onnx.helper.set_model_props(whole, dict(classes=json.dumps(list(file.classes))))
    return whole


def _photo(size: Sequence[int]) -> np.ndarray:
    with Image.open(Path(matplotlib.get_data_path(), 'sample_data/grace_hopper.jpg')) as photo:
        return np.array(photo.resize((size[0], size[1])))


def _session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ['CPUExecutionProvider']
    )


def _traced(network: Network, example: dict[str, Tensor], fixed: bool) -> onnx.ModelProto:
    shapes: dict[str, dict[int, object]] = {name: {} for name in example}
    if not fixed:
        if 'blocks' in example:
            shapes['blocks'] = {1: Dim.DYNAMIC, 3: Dim.DYNAMIC}
        for at in (at for at, view in enumerate(network.views) if view.tiles):
            for name in (f'tiles{at}', f'places{at}'):
                shapes[name] = {0: Dim.DYNAMIC}
                example[name] = torch.cat([example[name][:1]] * TRACED_TILES)
    with ExitStack() as quiet, torch.no_grad():
        quiet.enter_context(warnings.catch_warnings(action='ignore'))
        quiet.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)
        try:
            program = torch.onnx.export(
                network,
                (example, {}),
                input_names=list(example),
                output_names=[*OUTPUTS, PROBE],
                dynamic_shapes=(shapes,),
                opset_version=OPSET,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            reason = str(error.__cause__ or error).partition('\n')[0][:200]
            raise InputError(f'torch cannot trace it ({reason})') from error
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with the paths of the user's files.
    program.model.graph.metadata_props.clear()
    return program.model_proto


def _joined(start: onnx.ModelProto, rest: onnx.ModelProto) -> onnx.ModelProto:
    """The front's outputs stay, for the check."""
    start = onnx.compose.add_prefix(start, 'front/', rename_inputs=False, rename_outputs=False)
    graph, given = rest.graph, {each.name: each for each in rest.graph.input}
    nodes = [*start.graph.node, *graph.node]
    outputs = [*graph.output, *(given[each.name] for each in start.graph.output)]
    weights = [*start.graph.initializer, *graph.initializer]
    whole = onnx.helper.make_graph(nodes, 'detector', start.graph.input, outputs, weights)
    return onnx.helper.make_model(whole, opset_imports=rest.opset_import, ir_version=IR_VERSION)
