"""Networks to ONNX, checked against the torch that they came from."""

import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from onnx.helper import make_node
from onnx.numpy_helper import from_array, to_array
from onnxruntime.quantization import quantize_dynamic
from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

from coralbot.domain import UserError
from coralbot.models.labels.predictor import Onnx

TOLERANCE = 2e-3

Arrays = dict[str, np.ndarray]


def export(module: torch.nn.Module, samples: Sequence[Arrays]) -> Onnx:
    """Export a module for one input at a time, of any length, and check its parity on the samples."""
    module.cpu().eval()
    # The tracer takes a size of 1 to be fixed, so it is given the longest.
    example = max(samples, key=lambda arrays: arrays["ids"].size)
    length = torch.export.Dim.DYNAMIC
    shapes = {name: {1: length, 2: length} if name == "attends" else {1: length} for name in example}
    with _quiet():
        program = torch.onnx.export(
            module, kwargs=_tensors(example), dynamic_shapes=shapes, dynamo=True, verbose=False
        )
    assert program is not None
    # Each node carries a stack trace, with this host's paths.
    ClearMetadataAndDocStringPass()(program.model)
    data = program.model_proto.SerializeToString()
    exported = Onnx(lambda: data)
    check_parity(module, exported, samples)
    return exported


@torch.no_grad()
def check_parity(module: torch.nn.Module, exported: Onnx, samples: Sequence[Arrays]) -> None:
    for arrays in samples:
        gap = np.abs(exported(arrays) - module(**_tensors(arrays)).numpy()).max()
        if not gap <= TOLERANCE:
            raise UserError(
                f"The exported network differs from the trained one by {gap:.2g}, so it is not used."
            )


def quantise(network: Onnx) -> Onnx:
    """Return the network with 8-bit weights. The caller must check that it is still as accurate."""
    model = onnx.load_from_string(bytes(network.read()))
    _quantise_word_vectors(model.graph)
    with TemporaryDirectory() as folder, _quiet():
        small = Path(folder, "small.onnx")
        # Seven bits, since processors without VNNI overflow on eight and may be the ones that serve.
        quantize_dynamic(model, small, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
        data = small.read_bytes()
    return Onnx(lambda: data)


def _quantise_word_vectors(graph: onnx.GraphProto) -> None:
    """Store the largest look-up table in 8 bits, with a scale for each row.

    onnxruntime's quantiser would give the whole table one scale, which a few outliers make coarse.
    """
    weights = {weight.name: weight for weight in graph.initializer}
    look_ups = [node for node in graph.node if node.op_type == "Gather" and node.input[0] in weights]
    look_up = max(look_ups, key=lambda node: math.prod(weights[node.input[0]].dims))
    place = list(graph.node).index(look_up)
    (name, ids), (output,) = look_up.input, look_up.output
    table = to_array(weights[name])
    scales = np.maximum(np.abs(table).max(axis=1, keepdims=True), np.finfo(np.float32).eps) / 127
    weights[name].CopyFrom(from_array(np.rint(table / scales).astype(np.int8), name))
    graph.initializer.append(from_array(scales, f"{name}.scales"))
    for value in graph.value_info:
        if value.name == name:
            value.type.tensor_type.elem_type = onnx.TensorProto.INT8
    look_up.output[0] = f"{output}.int8"
    scaling = [
        make_node("Cast", [f"{output}.int8"], [f"{output}.float"], to=onnx.TensorProto.FLOAT),
        make_node("Gather", [f"{name}.scales", ids], [f"{output}.scales"]),
        make_node("Mul", [f"{output}.float", f"{output}.scales"], [output]),
    ]
    for offset, node in enumerate(scaling, start=1):
        graph.node.insert(place + offset, node)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence torch's and onnxruntime's warnings, which the user cannot act on."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _tensors(arrays: Arrays) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
