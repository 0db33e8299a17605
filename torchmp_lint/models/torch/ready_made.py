"""Models that are loaded, or that a library builds whole. Their sizes are unknown, but real."""

from __future__ import annotations

from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.facts import Tag
from ...timeline.values import NONE, External, Obj, known
from ..tables.torch_api import ANY_SIZE
from . import memory

_WHOLE = (Tag.READY_MADE, Tag.CHECKPOINT)
_RUNNING_METHODS = frozenset(
    """
    forward generate encode predict transcribe features forward_features encode_image encode_text
    get_image_features get_text_features
    """.split()
)
# Every architecture of theirs has a tensor above the size at which a copy is parallel.
_VISION = ("torchvision.models.", "timm.")


def note_building(m: Machine, model: Obj, call: Invocation) -> None:
    # What torchvision names in capitals is a block, a head or a set of weights.
    is_part = call.name.startswith("torchvision.") and not call.name.islower()
    placed = call.get(None, "device_map", "device") or NONE
    if is_part or (placed != NONE and known(placed) != "cpu"):
        return
    model.tag = Tag.READY_MADE
    weights = call.get(None, "weights", "pretrained") or NONE
    if known(weights) or isinstance(weights, External):
        note_loading(m, model)


def note_loading(m: Machine, model: Obj) -> None:
    if model.tag is Tag.READY_MADE and model.maker.startswith(_VISION):
        memory.parallel(m, "loading the weights", [model], ANY_SIZE)


def note_call(m: Machine, callee: Obj) -> None:
    """The callee is a model, or a member of one."""
    model, name = callee.member_of or (callee, "forward")
    if isinstance(model, Obj) and model.tag in _WHOLE and name in _RUNNING_METHODS:
        memory.parallel(m, "a forward pass of a real model", [model], ANY_SIZE)
