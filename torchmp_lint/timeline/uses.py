"""How a program goes on to use a value, as far as its frames have seen."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from ..syntax import nodes as ir
from .frames import Frame, Loop, Site
from .values import Obj, Value, alternatives, known, objects

_TESTS = ("is", "is not", "==", "!=", "not")
_THRESHOLDS = ("<", "<=", ">", ">=")
_UNIFORM = ("random", "rand", "uniform", "random_sample")
_MEASURES = ("shape", "size", "numel", "nelement", "dim", "ndim")
_SHORTEN = ("itertools.islice", "builtins.zip")
_PRINT = "builtins.print"
_LOG = ("debug", "info", "warning", "warn", "error", "exception", "critical")
_PARAMETER = "torch.nn.Parameter"
_FILLING = (ir.Yield, ir.Constant, ir.Display, ir.DictDisplay)
_OF_HANDLES = ("wait", "is_completed", "get_future", "synchronize")
_SEEDS = re.compile(r"(?:\w+\.)+(?!get_|initial_|make_|generate_)[a-z_]*(?:seed|determinism)\w*")
_TAKES_SEED = re.compile(r"(?:manual_)?seed|default_rng|Random(?:State)?|SeedSequence")
_MODELLED = ("torch.", "numpy.", "random.")
_ASK_WHICH_PROCESS = (
    "os.getpid",
    "multiprocessing.current_process",
    "multiprocessing.parent_process",
    "torch.utils.data.get_worker_info",
)


def asks_which_process(frames: Iterable[Frame]) -> bool:
    return any(
        name in _ASK_WHICH_PROCESS for each in frames for name in each.library_calls.values()
    )


def appearances(frames: Iterable[Frame], made_at: Mapping[Obj, Site]) -> dict[Obj, list[Site]]:
    """For what each of some calls has returned, the expressions that evaluate to it."""
    found = {value: list(_calls_returning(value, site)) for value, site in made_at.items()}
    for frame in frames if found else ():
        for node, seen in frame.seen:
            for value in filter(found.__contains__, objects(seen)):
                found[value].append(Site(frame, None, node))
    return found


def _calls_returning(value: Obj, made_at: Site) -> Iterator[Site]:
    site: Site | None = made_at
    while site is not None:
        yield site
        is_returned = any(value in alternatives(each) for _, each in site.frame.results)
        site = site.frame.call if is_returned else None


def parent(site: Site) -> ir.Node | None:
    function = site.frame.function
    whole = function.code.body if function else site.unit.module.body
    for node in ir.walk(whole):
        if node.start <= site.node.start <= node.end and site.node in ir.children(node):
            return node
    return None


def needs_a_value(site: Site) -> bool:
    """Whether None there would raise, or stand where the program means a number."""
    match holder := parent(site):
        case ir.Operation(op=op):
            return op not in _TESTS
        case ir.Attribute(name=name):
            return name not in _OF_HANDLES
        case ir.Argument():
            return parent(site.at(holder)) in site.frame.library_calls
    return isinstance(holder, ir.Subscript | ir.Format | ir.AugAssign | ir.For)


def is_discarded(site: Site) -> bool:
    """Whether the expression is a statement of its own, or is only given a plain name."""
    match parent(site):
        case ir.Assign(targets=targets):
            return all(isinstance(each, ir.Name) for each in targets)
        case holder:
            return isinstance(holder, ir.Evaluate)


def guards_set_up(read: Site, setting: Site) -> bool:
    """Whether it is the test of an `if` that sets the variable, or calls the function that did."""
    guard, function = read.statement, setting.frame.function
    if not isinstance(guard, ir.If) or read.node.end > guard.test.end:
        return False
    for node in ir.walk(guard.body):
        match node:
            case ir.Call(func=ir.Name(id=name) | ir.Attribute(name=name)):
                if function is not None and function.code.name == name:
                    return True
            case ir.Assign(targets=[target]) if read.unit.text(target) == read.unit.text(read.node):
                return True
    return False


def is_optional(read: Site) -> bool:
    """Whether a `try` is there only to do without the variable."""
    attempt = read.statement.block.owner if read.statement else None
    if not isinstance(attempt, ir.Try) or attempt.body.statements != [read.statement]:
        return False
    caught = (read.unit.text(each.test) if each.test else "NameError" for each in attempt.handlers)
    only_reads = not any(isinstance(each, ir.Call) for each in ir.walk(attempt.body))
    return only_reads and any("NameError" in each for each in caught)


def next_look(after: Site, value: Value) -> Site | None:
    """The first expression after a call, there or in a caller, that is a tensor of the value."""
    tensors = {part for each in objects(value) for part in (each, *(each.aliases or ()))}
    for site in reversed(after.stack()):
        for node, seen in site.frame.seen:
            is_later = node.start >= site.node.end and not tensors.isdisjoint(objects(seen))
            if is_later and not _is_appended(site.at(node)):
                return site.at(node)
    return None


def _is_appended(site: Site) -> bool:
    """A list takes the tensor without a look at its contents."""
    argument = parent(site)
    match isinstance(argument, ir.Argument) and parent(site.at(argument)):
        case ir.Call(func=ir.Attribute(name="append")):
            return True
    return False


def unvisited_calls(frames: Iterable[Frame], method: str, visited: Iterable[Site]) -> bool:
    """Whether the files of these frames call a method of this name anywhere else."""
    nodes = {site.node for each in visited for site in each.stack()}
    units = {each.unit.path: each.unit for each in frames}
    return any(
        isinstance(node, ir.Call)
        and isinstance(node.func, ir.Attribute)
        and node.func.name == method
        and node not in nodes
        for unit in units.values()
        if method in unit.source.code
        for node in ir.walk(unit.module.body)
    )


def is_only_measured(site: Site, visited: frozenset[str] = frozenset()) -> bool:
    """Whether nothing comes of the expression in its function, but a shape or a pause."""
    holder = parent(site)
    match holder:
        case ir.Attribute(name=name) if name in _MEASURES:
            return True
        case ir.Call() if site.frame.library_name(holder) in ("builtins.len", "time.sleep"):
            return True
        case ir.Assign(targets=[ir.Name(id=name)]) if site.frame.function is not None:
            later = {
                node
                for node, _ in site.frame.seen
                if isinstance(node, ir.Name) and node.id == name and node.start >= holder.end
            }
            # Where the name is given the result again, its later uses are being looked at already.
            return name in visited or (
                bool(later) and all(is_only_measured(site.at(n), visited | {name}) for n in later)
            )
        case ir.Attribute() | ir.Call() | ir.Argument() | ir.Operation():
            return is_only_measured(site.at(holder), visited)
        case ir.Subscript(value=whole) if whole is site.node:
            return is_only_measured(site.at(holder), visited)
    return False


def is_part_of_seed(draw: Site) -> bool:
    """Whether the number is only put together with another, such as a worker's, to give a seed."""
    whole = draw
    while isinstance(holder := parent(whole), ir.Argument | ir.Call | ir.Attribute):
        whole = whole.at(holder)
    match holder:
        case ir.Assign(targets=[ir.Name(id=name)]):
            names = (node for node, _ in draw.frame.seen if isinstance(node, ir.Name))
            later = {each for each in names if each.id == name and each.start >= holder.end}
            return bool(later) and all(_is_combined_for_seed(draw.at(each)) for each in later)
    return _is_combined_for_seed(whole)


def _is_combined_for_seed(part: Site) -> bool:
    whole = parent(part)
    if not isinstance(whole, ir.Operation | ir.Display):
        return False
    others = (each for each in ir.children(whole) if each is not part.node)
    argument = parent(part.at(whole))
    call = parent(part.at(argument)) if isinstance(argument, ir.Argument) else None
    is_seed = call is not None and _TAKES_SEED.fullmatch(ir.called_name(call))
    return bool(is_seed) and any(isinstance(each, ir.Name | ir.Attribute) for each in others)


def is_compared(call: Site, result: Value) -> bool:
    """Whether what it gives is held against something, or is a key, in the same function."""
    names = (call.at(node) for node, value in call.frame.seen if value is result)
    return any(
        isinstance(holder, ir.Subscript)
        or (isinstance(holder, ir.Operation) and holder.op in (*_TESTS, "in", "not in"))
        for holder in map(parent, (call, *names))
    )


def makes_parameter(site: Site) -> bool:
    """Whether the expression, perhaps scaled, is given to `nn.Parameter`."""
    holder = parent(site)
    if isinstance(holder, ir.Operation | ir.Argument):
        return makes_parameter(site.at(holder))
    return site.frame.library_name(holder) == _PARAMETER


def is_endless_filler(code: ir.Code) -> bool:
    """Whether it is `while True: yield {}` or the like, which only keeps a loop going."""
    nodes = list(ir.walk(code.body))
    return any(isinstance(each, ir.While) for each in nodes) and all(
        isinstance(each, _FILLING) for each in nodes if isinstance(each, ir.Expr)
    )


def may_read_entry(site: Site, key: object) -> bool:
    """False only if the mapping there is plainly asked for another key."""
    match holder := parent(site):
        case ir.Attribute(name="get"):
            call = parent(site.at(holder))
            first = call.args[0].value if isinstance(call, ir.Call) and call.args else None
            return not isinstance(first, ir.Constant) or first.value == key
        case ir.Attribute(name=name):
            return name == key or hasattr(dict, name)
        case ir.Subscript(index=ir.Constant(value=other)):
            return bool(other == key)
    return True


def is_only_a_label(site: Site) -> bool:
    """Whether the value is printed, or goes beside a result, or says where to store one."""
    match holder := parent(site):
        case ir.Display():
            return not isinstance(parent(site.at(holder)), ir.Subscript)
        case ir.Argument():
            call = parent(site.at(holder))
            return site.frame.library_name(call) == _PRINT
        case ir.Format():
            return is_only_a_label(site.at(holder))
        case ir.Subscript():
            statement = parent(site.at(holder))
            return isinstance(statement, ir.Assign) and holder in statement.targets
    return False


def is_logged_to(site: Site) -> bool:
    holder = parent(site)
    return isinstance(holder, ir.Attribute) and holder.name in _LOG


def is_coin_flip(draw: Site) -> bool:
    """Whether it is one number, which is only held against a threshold or is one of two."""
    holder, call = parent(draw), draw.node
    if not isinstance(call, ir.Call):
        return False
    name = draw.frame.library_name(call).rpartition(".")[2]
    given = [e.value.value if isinstance(e.value, ir.Constant) else None for e in call.args]
    if isinstance(holder, ir.Operation) and holder.op in _THRESHOLDS:
        return given in ([], [1], [0, 1])
    if name == "binomial":
        return len(given) == 2 and given[0] == 1
    return name == "randint" and given in ([2], [0, 2])


def is_foregone(draw: Site) -> bool:
    """Whether it is a coin flip with a probability of 0 or 1, at least by default."""
    test = parent(draw)
    name = draw.unit.text(draw.node).partition("(")[0].rpartition(".")[2]
    if name not in _UNIFORM or not isinstance(test, ir.Operation) or not is_coin_flip(draw):
        return False
    thresholds = [value for node, value in draw.frame.seen if node in test.operands]
    known_ones = [known(each) for each in thresholds if known(each) is not None]
    return bool(known_ones) and all(each in (0, 1) for each in known_ones)


def seeds_unknown(frames: Iterable[Frame]) -> bool:
    """Whether they call `seed` on something that is not known, and so may be any generator."""
    return any(
        each.member_of and each.member_of[1] in ("seed", "manual_seed") and _is_anything(each)
        for frame in frames
        for _, callee, _ in frame.calls
        for each in objects(callee)
    )


def seeds_by_helper(frames: Iterable[Frame]) -> bool:
    """Whether they call a library's function that is named for seeding, and has no model."""
    names = (name for frame in frames for name in frame.library_calls.values())
    return any(_SEEDS.fullmatch(each) and not each.startswith(_MODELLED) for each in names)


def _is_anything(member: Obj) -> bool:
    """False for a part of what another library has made, such as an environment's spaces."""
    whole = member.whole
    return whole.cls is not None or not whole.maker


def is_retry(draw: Site) -> bool:
    """Whether it comes after a failure: in a handler, or past the `return` of a `while`."""
    statement = draw.statement
    while statement is not None:
        block, owner = statement.block, statement.block.owner
        if isinstance(owner, ir.Try) and any(each.body is block for each in owner.handlers):
            return True
        before = (
            node
            for each in block.statements
            if each.end <= statement.start
            for node in ir.walk(each)
        )
        if isinstance(owner, ir.While) and any(
            isinstance(node, ir.Jump) and node.kind == "return" for node in before
        ):
            return True
        statement = owner
    return False


def may_stop_early(loop: Loop) -> bool:
    """Whether a `for` may end before its iterable does."""
    statement, frame = loop.site.statement, loop.site.frame
    return statement is not None and any(
        (isinstance(node, ir.Jump) and node.kind in ("break", "return") and node is not statement)
        or frame.library_name(node) in _SHORTEN
        for node in ir.walk(statement, into_functions=False)
    )


def only_counts(loop: Loop) -> bool:
    """Whether it goes through a `range`, and has no use for the numbers."""
    match loop.site.statement:
        case ir.For(target=ir.Name(id=name), iterable=source, body=body):
            is_used = any(isinstance(each, ir.Name) and each.id == name for each in ir.walk(body))
            return loop.site.frame.library_name(source) == "builtins.range" and not is_used
    return False
