"""Whether an argparse option's `type` or `action`, or a JSON hook, gives only plain data."""

from __future__ import annotations

import builtins
import re

from ...syntax import nodes as ir
from ...timeline.values import Class, External, Function, Scope, Value, alternatives

_PLAIN = re.compile(
    r"builtins\.(?!open$|eval$)\w+|(?:argparse|pathlib|os\.path|re|math|datetime)\..+"
    r"|json\.loads|yaml\.safe_load|ast\.literal_eval|.+\.strtobool|torch\.device"
    r"|types\.SimpleNamespace|collections\.OrderedDict"
)


def gives_plain_data(converter: Value | None, seen: frozenset[Value] = frozenset()) -> bool:
    """The program's own one does if all that it calls does. It is read, and not run."""
    return all(_is_plain(each, seen) for each in alternatives(converter) if each not in seen)


def _is_plain(converter: Value, seen: frozenset[Value]) -> bool:
    if isinstance(converter, External):
        return _PLAIN.fullmatch(converter.name) is not None
    if isinstance(converter, Class):
        is_action = converter.library_base == External("argparse.Action")
        is_enum = str(converter.library_base and converter.library_base.name).startswith("enum.")
        methods = (each for each in converter.attrs.values() if isinstance(each, Function))
        return is_enum or (is_action and all(_is_plain(each, seen) for each in methods))
    if isinstance(converter, Function):
        called = (each.func for each in ir.walk(converter.code) if isinstance(each, ir.Call))
        callees = (_meaning(each, converter.scope) for each in called)
        return all(gives_plain_data(each, seen | {converter}) for each in callees)
    return True


def _meaning(node: ir.Expr, scope: Scope) -> Value | None:
    """None for a local variable, or a method of one, which is taken for text or a list."""
    match node:
        case ir.Name(id=name):
            builtin = External(f"builtins.{name}") if hasattr(builtins, name) else None
            return scope.home_of(name).attrs.get(name) or builtin
        case ir.Attribute(value=owner, name=name):
            found = _meaning(owner, scope)
            if isinstance(found, External) and not found.name.startswith("builtins."):
                return External(f"{found.name}.{name}")
            return found.attrs.get(name) if isinstance(found, Scope | Class) else None
    return None
