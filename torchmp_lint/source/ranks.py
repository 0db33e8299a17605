"""Whether a command runs its program as several ranks."""

from __future__ import annotations

import re

_RANK_LAUNCHER = re.compile(
    r"(?<![\w-])(torchrun|torch\.distributed\.(?:launch|run)|accelerate launch|deepspeed)\s"
)
_RANK_COUNT = re.compile(r"(?:nproc.per.node|nnodes|num.(?:processes|gpus))[ =]+[\"']?([^\s\"']+)")
_ONE_GPU = re.compile(r"(?:localhost:|CUDA_VISIBLE_DEVICES=)[\"']?\d+(?![\d,])")
_SUBSTITUTION = re.compile(r"`[^`]*`|\$\(.*\)")


def starts_ranks(start: str) -> bool:
    """By the text before its name. torchrun starts one by default, and the others one a GPU."""
    own = re.split(r"&&|[;`]", _SUBSTITUTION.sub("$N", start))[-1]
    launcher = _RANK_LAUNCHER.search(own)
    if launcher is None or re.search(r"\bpython", options := own[launcher.end() :]):
        return False
    if counts := _RANK_COUNT.findall(options):
        return any(each != "1" for each in counts)
    # A variable that is not known may hold the options.
    return "$" in options if launcher[1].startswith("torch") else not _ONE_GPU.search(own)
