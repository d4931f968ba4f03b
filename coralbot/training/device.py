"""Where training runs: on which device, at what precision, and in how many processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import distributed

Value = TypeVar("Value")


def training_device() -> torch.device:
    """Under torchrun, each process takes its own GPU."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


def device_name() -> str:
    device = training_device()
    return f"CUDA ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else "CPU"


def mixed_precision(device: torch.device) -> torch.autocast:
    """bf16 where the hardware has it. Emulated, it is slower than 32 bits."""
    if device.type == "cuda":
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bf16 = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16)


@contextmanager
def process_group() -> Iterator[None]:
    """Joins the other processes, if torchrun started this one."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    if (device := training_device()).type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group(distributed.get_default_backend_for_device(device))
    try:
        yield
    finally:
        distributed.destroy_process_group()


def rank_and_count() -> tuple[int, int]:
    """This process's place among those that train together. The one of rank 0 leads."""
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def from_leader(value: Value) -> Value:
    """The leader's value, in every process."""
    box: list[Any] = [value]
    if distributed.is_initialized():
        distributed.broadcast_object_list(box)
    shared: Value = box[0]
    return shared
