"""Models that are loaded, or that a library builds whole. Their sizes are unknown, but real."""

from __future__ import annotations

import re

from ...interpreter.dataflow import device_of
from ...interpreter.heap import entries, leaves, sequence
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...syntax import nodes as ir
from ...timeline.facts import State, Tag
from ...timeline.values import (
    FALSE,
    NONE,
    Class,
    External,
    Kind,
    Obj,
    Value,
    alternatives,
    known,
    objects,
)
from ..registry import ANY_MAKER, function, member, method
from ..tables.calls import Meaning
from ..tables.torch_api import ANY_SIZE, CASTS, OPERATIONS
from . import memory
from .devices import CUDA, is_cuda, place

OUTPUT = "transformers.utils.ModelOutput"
_WHOLE = (Tag.READY_MADE, Tag.CHECKPOINT)
_RUNNING_METHODS = frozenset(
    """
    forward generate encode predict transcribe features forward_features encode_image encode_text
    get_image_features get_text_features encoder decoder backbone vision_model text_model
    """.split()
)
_SLICE = "[]"
_MAY_CONVERT = re.compile(
    r"(?:infer|inference|predict|encode|transcribe|translate|detect|evaluate|synthesize|tts"
    r"|decode_latents|postprocess|numpy_to_pil)(?:_|$)"
    r"(?!image|text)"
)
_LOADS = re.compile(r"load|from_pretrained|(?:load|create|init)_(?:\w+_)?(?:model|detector)\w*")
_REAL = re.compile(
    r"diffusers\.(?!\w*(?:Scheduler|Processor|Flax|Onnx))\w+\.from_(?:pretrained|single_file)"
    r"|open_clip\.create_model\w*|clip\.load|whisper\.load_model"
    r"|segmentation_models_pytorch\.(?:[A-Z]\w+|create_model|from_pretrained)"
)
"""These make models of torch's. In all but their size, they are unknown objects."""
_PIPELINE = re.compile(r"transformers\.pipeline|[\w.]*Pipeline\w*\.from_\w+")
_NOT_TORCH = re.compile(r"(?!torch\.)\w+\.")
_LAYER = re.compile(r"(?:\w+_)?(?:conv|fc|layer|linear|head|block|proj|model|u?net)\d*")
_SPREAD = ("auto", "balanced", "balanced_low_0", "sequential")
# Every architecture of theirs has a tensor above the size at which a copy is parallel.
_VISION = ("torchvision.models.", "timm.")


def note_building(m: Machine, model: Obj, call: Invocation) -> None:
    # What torchvision names in capitals is a block, a head or a set of weights.
    is_part = call.name.startswith("torchvision.") and not call.name.islower()
    if is_part:
        return
    device = call.get(None, "device_map", "device", "map_location") or NONE
    if call.last_name == "load" and len(call.args) > 1 and call.name.startswith("torch.jit"):
        device = call.args[1]
    for spread in objects(device, Kind.DICT):
        device = next((each for _, each in entries(m, spread) if is_cuda(each)), device)
    # A device map uses the GPUs that there are.
    device = CUDA if known(device) in _SPREAD else device
    if device != NONE and "device" not in call.kwargs and not objects(device, Kind.DICT):
        m.call_method(model, "to", device)
    if any(each != NONE and known(each) is None for each in alternatives(device)):
        return
    model.tag = Tag.READY_MADE
    weights = call.get(None, "weights", "pretrained") or NONE
    if known(weights) or isinstance(weights, External):
        note_loading(m, model)


def note_loading(m: Machine, model: Obj) -> None:
    if model.tag is Tag.READY_MADE and model.maker.startswith(_VISION):
        memory.parallel(m, "loading the weights", [model], ANY_SIZE)


def as_loaded(m: Machine, call: Invocation, made: Value) -> Value:
    """Any library's loader of models puts one on the `device` that it is given.

    Of several results, the first is taken for the model, and the others for what feeds it.
    """
    is_real = bool(_REAL.fullmatch(call.name))
    if not (isinstance(made, Obj) and (is_real or _LOADS.fullmatch(call.last_name))):
        return made
    named = (e for e in call.args[1:] if any(known(v) == CUDA.value for v in alternatives(e)))
    device, statement = call.get(None, "device") or next(named, None), m.here.frame.statement
    is_kept = isinstance(statement, ir.Assign) and statement.value is m.here.node
    if device and is_kept:
        place(m, device, lambda moved: m.set_state(made, State.DEVICE, moved))
    if is_real and "device_map" not in call.kwargs and (device is None or known(device) == "cpu"):
        made.tag = Tag.READY_MADE
    match statement:
        case ir.Assign(targets=[ir.Display(items=[_, *others])]) if is_kept and (device or is_real):
            return sequence(m, [made, *(m.unknown() for _ in others)], Kind.TUPLE)
    return made


def note_call(m: Machine, callee: Obj) -> None:
    """The callee is a model, a member of one, or stands for all its layers."""
    model, name = callee.member_of or (callee, "forward")
    if not isinstance(model, Obj):
        return
    if model.kind is Kind.UNKNOWN and (name in _RUNNING_METHODS or _MAY_CONVERT.match(name)):
        device_of(m, [model])  # Whatever a library has made, and the program has moved.
    if name == _SLICE and model.member_of is not None:
        name = model.member_of[1]
    if name in _RUNNING_METHODS and any(
        each.tag in _WHOLE for each in (model, *(model.aliases or ()))
    ):
        memory.parallel(m, "a forward pass of a real model", [model], ANY_SIZE)


def gives_tensors(callee: Obj) -> bool:
    """A loaded model's `predict` and the like may well return arrays or text, on no device."""
    model, name = callee.member_of or (callee, "forward")
    is_run = is_pipeline(callee) and callee.member_of is None
    return not is_run and not (_is_foreign(model) and _MAY_CONVERT.match(name))


def _is_foreign(model: Value) -> bool:
    """Whether it is a model that a library has made, or a part of one."""
    return isinstance(model, Obj) and any(
        each.tag in _WHOLE or (each.cls is None and _NOT_TORCH.match(each.maker))
        for each in (model, *(model.aliases or ()))
        if each is model or model.member_of
    )


def stays_on_device(method: str) -> bool:
    """For a library's object that has been moved: whether the method gives tensors there."""
    runs = method in _RUNNING_METHODS and method != "generate" and not _MAY_CONVERT.match(method)
    return runs or method in OPERATIONS or method in ("decode", "permute")


def is_helper(m: Machine, callee: Obj, call: Invocation) -> bool:
    """An unknown member of a model that is given nothing on CUDA, as a layer there would be."""
    _, name = callee.member_of or (callee, "forward")
    if name in _RUNNING_METHODS or _MAY_CONVERT.match(name) or _LAYER.fullmatch(name):
        return False
    return not any(State.DEVICE in each.state for each in leaves(m, call.values))


def gives_named_tensors(callee: Obj) -> bool:
    is_whole = callee.maker.startswith("transformers.") and callee.member_of is None
    return is_whole and not is_pipeline(callee)


def is_pipeline(made: Obj) -> bool:
    """It holds models, and gives labels, text or images."""
    return made.cls is None and bool(_PIPELINE.fullmatch(made.maker))


@function(Meaning.ADAPTED_MODEL)
def _adapt(m: Machine, call: Invocation) -> Value:
    """It runs the model that it is given, on that model's device."""
    inner = call.get(0, "model")
    models = [each for each in objects(inner) if each.tag is Tag.READY_MADE]
    is_whole = len(models) == len(alternatives(inner))
    if inner is None or not is_whole:
        return m.invoke(m.unknown(), call)
    if call.last_name == "from_pretrained":
        m.call_method(inner, "requires_grad_", call.get(3, "is_trainable") or FALSE)
    return inner


@function(Meaning.QUANTIZE)
def _quantize(m: Machine, call: Invocation) -> Value:
    """It gives a copy, which runs on the CPU."""
    copy = m.new(Kind.UNKNOWN, call.name)
    copy.held = call.args[:1]
    is_real = any(each.tag in _WHOLE for each in objects(call.get(0, "model")))
    copy.tag = Tag.READY_MADE if is_real else None
    return copy


@method(Kind.MODEL, "get_encoder get_decoder")
def _half(m: Machine, model: Obj, call: Invocation) -> Value:
    is_whole = model.tag is Tag.READY_MADE
    return m.attribute(model, call.name.removeprefix("get_")) if is_whole else m.call(m.unknown())


@member(ANY_MAKER, "from_pretrained load_from_checkpoint")
def _load_own(m: Machine, cls: Obj, call: Invocation) -> Value | None:
    """The project's subclass of a library's model. A file holds its arguments and its weights."""
    if not isinstance(cls, Class) or cls.instance_kind is not Kind.MODEL:
        return None
    model = m.invoke(cls, Invocation(kwargs=dict(call.kwargs), open=True))
    m.call_method(model, "load_state_dict", m.data())
    return model


@member("torch.load", " ".join(CASTS))
def _cast(m: Machine, loaded: Obj, call: Invocation) -> Value:
    """It may be a model, which a cast leaves the same object."""
    return loaded
