"""How a library comes to call the program's code later, in the middle of other code."""

from __future__ import annotations

FOR_OUTPUT = ("addFilter", "logging.setLogRecordFactory")
# Each with the position of the first argument that may be a callback.
_REGISTER = {
    **dict.fromkeys(("weakref.finalize", "sys.settrace", "sys.setprofile", *FOR_OUTPUT), 0),
    "signal.signal": 1,
}
_TENSOR_BASES = (
    "torch.Tensor",
    "torch.nn.Parameter",
    "torch.overrides.",
    "torch.utils._python_dispatch.",
)

STREAM_METHODS = ("write", "flush")
REDIRECTIONS = ("stdout", "stderr", "redirect_stdout", "redirect_stderr", "StreamHandler")
"""A file that mentions none of these sends no output to an object of its own."""


def position_of_callback(name: str) -> int | None:
    """By the name of a function or of a method. None if it registers nothing."""
    last = name.rpartition(".")[2]
    if last == "register_parametrization":
        return 2
    is_hook = last.startswith("register_") and last.endswith("hook")
    return 0 if is_hook or last == "saved_tensors_hooks" else _REGISTER.get(name)


def methods_called_back(base: str) -> tuple[str, ...]:
    if base.startswith("logging."):
        return ("handle", "emit", "filter", "format", "formatTime", "process", "flush", "enqueue")
    return ("__torch_function__", "__torch_dispatch__") if base.startswith(_TENSOR_BASES) else ()
