"""Warnings that must be seen, and must not stop the program."""

import functools
import warnings


@functools.cache
def warn_once(message: str, file: str = __package__ or "", line: int = 0) -> None:
    # Not warn(): many training scripts ignore all warnings, and others make them errors.
    warnings.showwarning(RuntimeWarning(message), RuntimeWarning, file, line)
