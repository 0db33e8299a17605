"""Processes, locks and CUDA hand-over that are safe to use with PyTorch."""

from ._context import get_context
from ._cuda import CudaCopyWarning, share_cuda
from ._locks import reading, writing

__all__ = ["CudaCopyWarning", "get_context", "reading", "share_cuda", "writing"]
