"""The flags of `torch.backends`. Each torch release has only some of them."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch

from . import _torch_private

Setting = tuple[Callable[[], Any], Callable[[Any], object]]

# In this order: an older flag sets several `fp32_precision`s, and a general one those below it.
_ATTRIBUTES = """
    cudnn.enabled cudnn.benchmark cudnn.benchmark_limit cudnn.deterministic cudnn.depthwise_kernel
    mkldnn.enabled mkldnn.deterministic miopen.immediate opt_einsum.enabled opt_einsum.strategy
    quantized.engine cuda.matmul.allow_fp16_accumulation
    python_native.triton.enabled python_native.cutedsl.enabled
    cuda.matmul.allow_tf32 cudnn.allow_tf32 mkldnn.allow_tf32
    fp32_precision cudnn.fp32_precision mkldnn.fp32_precision
    cuda.matmul.fp32_precision cudnn.conv.fp32_precision cudnn.rnn.fp32_precision
    mkldnn.matmul.fp32_precision mkldnn.conv.fp32_precision mkldnn.rnn.fp32_precision
""".split()
_FUNCTIONS = {
    "cuda.flash_sdp_enabled": "cuda.enable_flash_sdp",
    "cuda.mem_efficient_sdp_enabled": "cuda.enable_mem_efficient_sdp",
    "cuda.math_sdp_enabled": "cuda.enable_math_sdp",
    "cuda.cudnn_sdp_enabled": "cuda.enable_cudnn_sdp",
    "cuda.fp16_bf16_reduction_math_sdp_allowed": "cuda.allow_fp16_bf16_reduction_math_sdp",
    "mha.get_fastpath_enabled": "mha.set_fastpath_enabled",
}
_PRIVATE = """nnpack_enabled cublas_allow_fp16_reduced_precision_reduction
    cublas_allow_bf16_reduced_precision_reduction""".split()


def _find(path: str) -> Any:
    return operator.attrgetter(path)(torch)


def _attribute(path: str) -> Setting:
    owner, _, name = f"backends.{path}".rpartition(".")
    return lambda: _find(f"{owner}.{name}"), lambda value: setattr(_find(owner), name, value)


def _functions(getter: str, setter: str) -> Setting:
    return lambda: _find(f"backends.{getter}")(), lambda value: _find(f"backends.{setter}")(value)


def _private(name: str) -> Setting:
    get, put = _torch_private.accessors(f"_get_{name}", f"_set_{name}")
    return get, lambda value: put(*value) if isinstance(value, tuple) else put(value)


def _library(name: str, value: int | None = None) -> int:
    preferred = _find(f"backends.cuda.preferred_{name}_library")
    return int(preferred() if value is None else preferred(type(preferred())(value)))


# On ROCm, asking for a preferred library can initialize the device.
_LIBRARIES = () if torch.version.hip else ("linalg", "blas")

SETTINGS: dict[str, Setting] = {
    "matmul precision": (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    **{path: _attribute(path) for path in _ATTRIBUTES},
    **{getter: _functions(getter, setter) for getter, setter in _FUNCTIONS.items()},
    **{name: _private(name) for name in _PRIVATE},
    **{name: (functools.partial(_library, name),) * 2 for name in _LIBRARIES},
}
