"""Where training runs: on which device, at what precision, and in how many processes."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
from torch import distributed

from coralbot.domain import UserError

log = logging.getLogger(__name__)

Value = TypeVar("Value")

# The others wait while the leader exports and scores on the CPU. If one dies, torchrun ends them all at once.
MAX_WAIT = timedelta(days=1)


def training_device() -> torch.device:
    """Return a usable GPU, or else the CPU. Under torchrun, each process takes its own GPU."""
    gpu = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return gpu if torch.cuda.is_available() and _is_usable(gpu) else torch.device("cpu")


@cache
def _is_usable(gpu: torch.device) -> bool:
    """Try a kernel, since torch reports a GPU as available even if it is too old to run any."""
    try:
        torch.ones(1, device=gpu).add(1).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        problem = f"torch {torch.__version__} cannot use GPU {gpu.index}: {cause}."
        # Processes on GPUs and processes on the CPU would wait for each other on different backends.
        if distributed.is_torchelastic_launched():
            raise UserError(
                f"{problem} Set CUDA_VISIBLE_DEVICES to the usable GPUs, or to nothing."
            ) from error
        log.warning("%s Training on the CPU instead.", problem)
        return False
    return True


def device_name() -> str:
    device = training_device()
    return f"CUDA ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else "CPU"


def mixed_precision(device: torch.device) -> torch.autocast:
    """Use bf16 where the hardware has it. Emulated bf16 is slower than 32 bits."""
    if device.type == "cuda":
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bf16 = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16)


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other processes, if torchrun started this one."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    if (device := training_device()).type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group(distributed.get_default_backend_for_device(device), timeout=MAX_WAIT)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def rank_and_count() -> tuple[int, int]:
    """Return this process's rank and the number of training processes. Rank 0 is the leader."""
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def from_leader(value: Value) -> Value:
    """Return the leader's value in every process."""
    box: list[Any] = [value]
    if distributed.is_initialized():
        distributed.broadcast_object_list(box)
    shared: Value = box[0]
    return shared
