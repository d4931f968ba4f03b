"""Networks to ONNX, checked against the torch that they came from."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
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
    """Return the network with 8-bit matrix products. The caller must check that its answers still agree."""
    with TemporaryDirectory() as folder, _quiet():
        full, small = Path(folder, "full.onnx"), Path(folder, "small.onnx")
        full.write_bytes(network.read())
        # Seven bits, since processors without VNNI overflow on eight and may be the ones that serve.
        quantize_dynamic(full, small, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
        data = small.read_bytes()
    return Onnx(lambda: data)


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
