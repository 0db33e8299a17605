"""share_cuda. The scenarios run on a GPU if there is one, and always on a CPU stand-in."""

import ctypes
import os
import platform
import types
from multiprocessing.reduction import ForkingPickler

import pytest
import torch

from torchmp_runtime import _cuda_policy, share_cuda

pytestmark = pytest.mark.executes
gpu = pytest.mark.skipif(not torch.cuda.device_count(), reason="needs a CUDA GPU")


@pytest.fixture(params=["cpu", "cuda"], ids=["stand-in", "gpu"])
def device(request):
    if request.param == "cuda" and not torch.cuda.device_count():
        pytest.skip("needs a CUDA GPU")
    return request.param


def test_copies_keep_ties_warn_once_and_refuse_writing(scenario, device):
    scenario("handover.copies", "spawn", "runtime", DEVICE=device, TORCHMP_CUDA="copy")


def test_ipc_shares_writes_and_locks(scenario, device):
    scenario("handover.ipc", DEVICE=device, TORCHMP_CUDA="ipc")


def test_locking_what_was_sent_unmarked_raises(scenario, device):
    scenario("handover.sent_unmarked", DEVICE=device)


def test_a_generators_tensors_get_the_policy(scenario, device):
    scenario("handover.lazy_iterable", DEVICE=device, TORCHMP_CUDA="copy")


def test_the_device_is_synchronized_before_release(scenario, device):
    scenario("handover.syncs_before_release", DEVICE=device)


@gpu
@pytest.mark.parametrize(
    ("method", "order"), [("runtime", "cuda first"), ("fast", "workers first")]
)
def test_workers_draw_the_same_noise_only_if_the_program_is_seeded(scenario, method, order):
    scenario("settings.cuda_seeds", method, order)


@gpu
@pytest.mark.parametrize("allocator", ["", "expandable_segments:True", "backend:cudaMallocAsync"])
def test_the_policy_holds_for_real_allocators(scenario, allocator):
    scenario("handover.as_the_policy_says", DEVICE="cuda", PYTORCH_CUDA_ALLOC_CONF=allocator)


@gpu
def test_no_update_of_gpu_memory_is_lost(scenario):
    scenario("handover.contention", DEVICE="cuda", TORCHMP_CUDA="ipc")


def test_a_refused_export_falls_back_to_a_copy(scenario):
    scenario("handover.copies", "spawn", DEVICE="cpu", TORCHMP_CUDA="ipc", REFUSE="1")


def test_writable_raises_instead_of_copying(scenario):
    scenario("handover.writable_copy", DEVICE="cpu", TORCHMP_CUDA="copy")


def test_values_without_cuda_tensors_pass_through(monkeypatch):
    monkeypatch.setenv("TORCHMP_CUDA", "copy")
    reducers = dict(ForkingPickler._extra_reducers)
    model, pair = torch.nn.Linear(1, 1), (1, None)
    assert share_cuda(model, writable=True) is model
    assert share_cuda(pair) is pair
    first, second, third = share_cuda(model, pair, None)
    assert first is model and second is pair and third is None
    assert not model.weight.is_shared()
    assert reducers == ForkingPickler._extra_reducers


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """A plain Linux machine, with a function that changes one thing about it."""
    for name in ("TORCHMP_CUDA", *_cuda_policy._ALLOCATOR_SETTINGS):
        monkeypatch.delenv(name, raising=False)
    for name in ("_TEGRA_RELEASE", "_PTRACE_SCOPE", "_STATUS"):
        monkeypatch.setattr(_cuda_policy, name, tmp_path / name)

    def describe(system="Linux", kernel="6.8.0", allocator="native", getfd=True, **rest):
        monkeypatch.setattr(platform, "system", lambda: system)
        monkeypatch.setattr(platform, "release", lambda: kernel)
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_allocator_backend", lambda: allocator)
        monkeypatch.setattr(os, "pidfd_open", lambda pid: os.dup(1), raising=False)
        libc = types.SimpleNamespace(syscall=lambda *_: os.dup(1) if getfd else -1)
        monkeypatch.setattr(ctypes, "CDLL", lambda _: libc)
        for name, value in {"_STATUS": "CapEff:\t0", **rest}.items():
            if name.startswith("_"):
                (tmp_path / name).write_text(value)
            else:
                monkeypatch.setenv(name, value)

    return describe


EXPANDABLE = {"PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:64, expandable_segments:True"}


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        ({}, None),
        ({"system": "Windows"}, "Windows"),
        ({"kernel": "5.15.153.1-microsoft-standard-WSL2"}, "WSL"),
        ({"kernel": "5.10.120-tegra"}, "Jetson"),
        ({"_TEGRA_RELEASE": "# R36"}, "Jetson"),
        ({"allocator": "cudaMallocAsync"}, "allocator"),
        ({"PYTORCH_ALLOC_CONF": "backend:cudaMallocAsync"}, "allocator"),
        (EXPANDABLE, None),
        ({"getfd": False}, None),
        ({**EXPANDABLE, "getfd": False}, "pidfd_getfd"),
        ({**EXPANDABLE, "_PTRACE_SCOPE": "1"}, "pidfd_getfd"),
        ({**EXPANDABLE, "_PTRACE_SCOPE": "1", "_STATUS": "CapEff:\t80000"}, None),
        ({"TORCHMP_CUDA": "copy"}, "TORCHMP_CUDA"),
        ({"TORCHMP_CUDA": "ipc", "system": "Windows"}, None),
    ],
)
def test_policy(machine, facts, reason):
    machine(**facts)
    found = _cuda_policy.reason_to_copy()
    assert found is None if reason is None else reason in found


def test_an_unknown_override_raises(machine):
    machine(TORCHMP_CUDA="yes")
    with pytest.raises(ValueError, match="'ipc' or 'copy'"):
        _cuda_policy.reason_to_copy()
