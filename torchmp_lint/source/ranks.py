"""Whether a command runs its program as several ranks."""

from __future__ import annotations

import re

_RANK_LAUNCHER = re.compile(
    r"(?<![\w-])(torchrun|torch\.distributed\.(?:launch|run)|accelerate launch|deepspeed"
    r"|fabric run|lightning run model)\s"
)
_RANK_COUNT = re.compile(
    r"(?:nproc.per.node|nnodes|num.(?:processes|gpus|nodes)|--devices)[ =]+[\"']?([^\s\"']+)"
)
_ONE_GPU = re.compile(r"(?:localhost:|CUDA_VISIBLE_DEVICES=)[\"']?\d+(?![\d,])")
_SUBSTITUTION = re.compile(r"`[^`]*`|\$\(.*\)")


def starts_ranks(start: str) -> bool:
    """By the text before its name. By default accelerate and deepspeed start one a GPU."""
    own = re.split(r"&&|[;`]", _SUBSTITUTION.sub("$N", start))[-1]
    launcher = _RANK_LAUNCHER.search(own)
    if launcher is None or re.search(r"\bpython", options := own[launcher.end() :]):
        return False
    if counts := _RANK_COUNT.findall(options):
        return any(each != "1" for each in counts)
    if launcher[1].startswith(("accelerate", "deepspeed")):
        return not _ONE_GPU.search(own)
    return "$" in options  # A variable that is not known may hold them.
