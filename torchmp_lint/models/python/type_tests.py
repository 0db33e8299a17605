"""`isinstance`, `hasattr`, `callable` and `type`."""

from __future__ import annotations

from itertools import combinations

from ...interpreter.branching import on_each
from ...interpreter.heap import contents
from ...interpreter.invocation import Invocation
from ...interpreter.language import operators
from ...interpreter.machine import Machine
from ...interpreter.symbols import remembered, steady
from ...syntax import nodes as ir
from ...timeline.facts import State, Tag
from ...timeline.path_conditions import compatible, truth_of
from ...timeline.values import (
    CONTAINERS,
    FALSE,
    NONE,
    TRUE,
    VAGUE,
    Bound,
    Choice,
    Class,
    Const,
    External,
    Flag,
    Function,
    Kind,
    Obj,
    Value,
    join,
    known,
    objects,
    options,
)
from ..registry import function
from ..tables.calls import Meaning
from ..tables.torch_api import WRAPPED_DATASETS

_LIBRARY_TYPES = {
    "torch.nn.Module": Kind.MODEL,
    "torch.Tensor": Kind.TENSOR,
    "torch.optim.Optimizer": Kind.OPTIMIZER,
    "builtins.dict": Kind.DICT,
}
_COLLECTIONS = [
    External(name)
    for name in """builtins.dict builtins.list builtins.tuple collections.abc.Mapping typing.Mapping
    typing.Dict omegaconf.DictConfig omegaconf.ListConfig""".split()
]
_NAMESPACE = External("argparse.Namespace")
_SOLID = [External(f"builtins.{name}") for name in ("list", "tuple", "set", "dict", "str")]
"""No view, generator or `map` is one of these."""
_UNSIZED = [External(f"torch.utils.data.{name}") for name in ("Dataset", "IterableDataset")]
_SIZED = [External(f"{module}.Sized") for module in ("collections.abc", "typing")]
_TENSOR = External("torch.Tensor")
_NO_TENSORS = [
    External(name) for name in ("numpy.ndarray", "builtins.str", "builtins.float", "builtins.int")
]
_CONCRETE = {*_SOLID, *_NO_TENSORS, _TENSOR, _NAMESPACE} | {
    External(name)
    for name in """builtins.bytes builtins.bool pathlib.Path torch.nn.Module omegaconf.DictConfig
    omegaconf.ListConfig""".split()
}
"""A class is one of these only by inheritance, and not by having the right methods."""
_OWN_KINDS = {
    "torch.nn.DistributedDataParallel": Kind.REPLICA,
    "torch.utils.data.DistributedSampler": Kind.SAMPLER,
}
_CERTAIN_KINDS = (*_LIBRARY_TYPES.values(), Kind.LIST, Kind.TUPLE)


def has_attribute(owner: Value, name: str) -> bool | None:
    if not isinstance(owner, Obj):
        return None
    found = owner.attrs.get(name) or (owner.cls.find(name) if owner.cls else None)
    if found is not None:
        return (
            None
            if isinstance(found, Choice) or (isinstance(found, Obj) and found.member_of)
            else True
        )
    if name == "__len__" and owner.cls is not None and _has_only_torchs_bases(owner.cls):
        return False
    dynamic = owner.cls is None or owner.cls.find("__getattr__") is not None
    return False if owner.kind is Kind.INSTANCE and owner.exact and not dynamic else None


def _has_only_torchs_bases(cls: Class) -> bool:
    """A decorator, or a second base, might add a method."""
    is_decorated = any(each.node and each.node.decorators for each in cls.mro)
    return cls.has_single_bases and not is_decorated and cls.library_base in _UNSIZED


def _is_as_written(cls: Class) -> bool:
    """Whether its bases are all known, and nothing may make its instances pass for others."""
    nodes = [each.node for each in cls.mro if each.node]
    is_decorated = any(e.node and e.node.decorators and e.fields is None for e in cls.mro)
    has_metaclass = any(base.keyword for each in nodes for base in each.bases)
    is_own = cls.instance_kind is Kind.INSTANCE and cls.library_base is None
    is_disguised = is_decorated or has_metaclass or cls.find("__class__") is not None
    return (is_own or _has_only_torchs_bases(cls)) and not is_disguised


@function(Meaning.HASATTR)
def _hasattr(m: Machine, call: Invocation) -> Value:
    owner, name = call.get(0) or NONE, str(known(call.get(1)))
    if name in ("cpu", "detach", "numpy") and _cuda_tensors(owner):
        return _test(m, owner, [_TENSOR])
    has = has_attribute(owner, name)
    if isinstance(owner, Obj) and owner.maker == _NAMESPACE.name and name not in owner.attrs:
        return steady(m, (hasattr, owner, name))
    return m.data() if has is None or (m.here.loops and not has) else Const(has)


@function(Meaning.CALLABLE)
def _callable(m: Machine, call: Invocation) -> Value:
    def decide(value: Value) -> Value:
        if isinstance(value, Function | Bound | Class):
            return TRUE
        is_container = any(each.cls is None for each in objects(value, *CONTAINERS))
        return FALSE if is_container or isinstance(value, Const) else m.data()

    return on_each(m, call.get(0) or NONE, decide)


@function(Meaning.ISINSTANCE)
def _isinstance(m: Machine, call: Invocation) -> Value:
    wanted = call.get(1) or NONE
    union = _members_of(call.written[-1][0].value) if call.written else []
    classes = contents(m, wanted, Kind.TUPLE) or [wanted]
    classes = [m.evaluate(each) for each in union] if len(union) > 1 else classes
    return _test(m, call.get(0) or m.unknown(), classes)


def _members_of(union: ir.Expr) -> list[ir.Expr]:
    """The classes that `int | float` names."""
    if isinstance(union, ir.Operation) and union.op == "|":
        return [each for operand in union.operands for each in _members_of(operand)]
    return [union] if isinstance(union, ir.Name | ir.Attribute | ir.Constant) else []


def _test(m: Machine, given: Value, classes: list[Value]) -> Value:
    for_tensors = _TENSOR in classes
    tells_tensors = for_tensors or all(each in _NO_TENSORS for each in classes)

    def decide(value: Value) -> Value:
        if tells_tensors and _cuda_tensors(value):
            return _tensor_test(m, value, if_tensor=for_tensors)
        answers = {_is_instance(value, cls) for cls in classes}
        if True in answers or None not in answers:
            return Const(True in answers)
        return remembered(m, (isinstance, *classes), [value], m.data())

    is_blurred = tells_tensors and _cuda_tensors(given) and not _is_told_apart(given)
    return decide(given) if is_blurred else on_each(m, given, decide)


def _is_instance(value: Value, cls: Value) -> bool | None:
    if isinstance(value, Const) and isinstance(cls, External) and cls.name.startswith("builtins."):
        return any(f"builtins.{base.__name__}" == cls.name for base in type(value.value).__mro__)
    if value == NONE or (isinstance(value, Function | Bound | Class) and cls in _SOLID):
        return False
    if isinstance(value, Flag) and value.lines and cls in _COLLECTIONS:
        return False  # The command line may change a configured value, but hardly its shape.
    if cls == _NAMESPACE and isinstance(value, Obj) and value.maker == _NAMESPACE.name:
        return True
    if (
        isinstance(value, Obj)
        and cls in _SOLID
        and (value.is_used_up or State.REFUSED in value.state)
    ):
        return False
    if objects(value, Kind.DICT) and cls == External("collections.defaultdict"):
        return any("default_factory" in each.attrs for each in objects(value)) or None
    if not isinstance(value, Obj) or (value.kind in VAGUE and value.cls is None) or value.member_of:
        return None
    if value.cls is not None and cls == value.cls.library_base:
        return True
    if value.cls is not None and cls in _CONCRETE and _is_as_written(value.cls):
        return False
    if value.cls is not None and cls in _SIZED:
        return has_attribute(value, "__len__")
    if value.kind is Kind.FILE and cls == External(value.maker):
        return True
    if value.kind is Kind.LIST and cls in _SOLID and _is_written_out(value):
        return cls == External("builtins.list")
    if isinstance(cls, External) and cls.name in _OWN_KINDS:
        is_wrapper = value.kind is Kind.REPLICA
        if value.kind is _OWN_KINDS[cls.name]:
            return value.tag is not Tag.SHARDED
        return False if is_wrapper or value.kind in _CERTAIN_KINDS else None
    if isinstance(cls, External) and cls.name in WRAPPED_DATASETS and value.kind is Kind.DATASET:
        made_as = value.maker.replace("random_split", "Subset")
        return made_as == cls.name if made_as.startswith("torch.utils.data.") else None
    if isinstance(cls, Class):
        return None if value.aliases else value.cls is not None and cls in value.cls.mro
    if isinstance(cls, External) and value.kind in _CERTAIN_KINDS:
        if cls.name in _LIBRARY_TYPES:
            return value.kind is _LIBRARY_TYPES[cls.name]
        if cls.name in ("builtins.list", "builtins.tuple", "builtins.str", "builtins.int"):
            return None if value.kind in (Kind.LIST, Kind.TUPLE) else False
    return None


def _is_written_out(listed: Obj) -> bool:
    """Many other things count as lists too."""
    node = listed.site.node
    return isinstance(node, ir.Display | ir.Comprehension) and node.kind == "list"


@function(Meaning.TYPE)
def _type(m: Machine, call: Invocation) -> Value:
    given = call.get(0) or NONE
    if isinstance(given, Flag):
        kind = m.data()
        kind.state[State.TYPE_OF] = given
        return kind
    if not _cuda_tensors(given):
        return m.any_of(each.cls or m.data() for each in objects(given))
    made, is_tensor = m.data(), _test(m, given, [_TENSOR])
    arms = zip(operators.test(m, is_tensor), (Const("torch"), m.data()), strict=True)
    modules = [(condition, name) for condition, name in arms if condition is not None]
    made.attrs["__module__"] = join(modules, m.tick()) or m.data()
    return made


def _cuda_tensors(value: Value) -> list[Obj]:
    return [each for each in objects(value, Kind.TENSOR, *VAGUE) if State.DEVICE in each.state]


def _is_told_apart(value: Value) -> bool:
    """Whether its CUDA options are surely tensors, and the path shows which one a test picks."""
    pairs = combinations((condition for condition, _ in options(value)), 2)
    are_tensors = all(each.kind is Kind.TENSOR for each in _cuda_tensors(value))
    return are_tensors and not any(compatible(*pair) for pair in pairs)


def _tensor_test(m: Machine, value: Value, *, if_tensor: bool) -> Value:
    """For a value that may be a CUDA tensor. It is none unless the answer is that for a tensor."""
    if isinstance(value, Obj) and value.kind is Kind.TENSOR:
        return Const(if_tensor)
    marked = _cuda_tensors(value)
    answer = m.singleton((marked[0], if_tensor), m.data())
    assert isinstance(answer, Obj)
    for each in marked:
        arm = (truth_of(answer, if_tensor), each.state[State.DEVICE])
        m.set_state(each, State.DEVICE, join([arm], m.tick()))
    return answer
