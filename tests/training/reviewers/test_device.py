import platform
from datetime import timedelta

import pytest
import torch
from torch import distributed

from coralbot.domain import UserError
from coralbot.training import device, require_torch
from coralbot.webhooks.threaded import LOOPBACK, free_port

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def old_gpu(monkeypatch):
    """torch as it behaves with a GPU that it has no kernels for."""

    def fail(*_, **__):
        raise RuntimeError(f"{NO_KERNEL}\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    device._is_usable.cache_clear()
    yield
    device._is_usable.cache_clear()


@pytest.fixture
def torchrun(monkeypatch):
    variables = {"RANK": 0, "WORLD_SIZE": 1, "MASTER_ADDR": LOOPBACK, "MASTER_PORT": free_port()}
    for name, value in (variables | {"TORCHELASTIC_RUN_ID": "test"}).items():
        monkeypatch.setenv(name, str(value))


def test_a_gpu_that_torch_cannot_use_gives_way_to_the_cpu_and_says_why_once(old_gpu, caplog):
    assert (device.training_device().type, device.device_name()) == ("cpu", "CPU")
    (message,) = caplog.messages
    assert message.endswith(f"cannot use GPU 0: {NO_KERNEL}. Training on the CPU instead.")


def test_under_torchrun_such_a_gpu_is_an_error(old_gpu, torchrun):
    with pytest.raises(UserError, match=f"{NO_KERNEL}. Set CUDA_VISIBLE_DEVICES"):
        device.training_device()


def test_processes_wait_for_hours_while_the_leader_scores(torchrun, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with device.process_group():
        backend = distributed.group.WORLD._get_backend(torch.device("cpu"))
        assert backend.options._timeout > timedelta(hours=12)


def test_an_intel_mac_is_not_told_to_install_what_it_cannot(monkeypatch):
    monkeypatch.setattr("coralbot.training.has_train_extra", lambda: False)
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    with pytest.raises(UserError, match=r"no build for Intel Macs\. Train on another host\.$"):
        require_torch("Training")
