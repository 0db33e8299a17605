"""Importing: project modules are run, and all others are known by name."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from ...knowledge import names
from ...knowledge.calls import is_listed
from ...lowering import nodes as ir
from ..events import Frame
from ..machine import Machine
from ..project import Unit
from ..values import Const, External, Kind, Scope, Value, known, objects


def new_module(m: Machine, unit: Unit, name: Value) -> Scope:
    module = m.make(Scope, Kind.MODULE)
    module.unit, module.names, module.at_import, module.loops = unit, unit.module.names, True, ()
    module.attrs.update({"__name__": name, "__file__": Const(str(unit.path))})
    m.changing |= unit.module.changing
    return module


def run_module(m: Machine, module: Scope) -> None:
    saved = m.frame, m.node, m.path
    m.frame = Frame(module.unit, module, None if m.frame.is_root else m.site)
    m.frames.append(m.frame)
    m.execute(module.unit.module.body)
    m.frame, m.node, m.path = saved
    m.exit = None


def load(m: Machine, location: str) -> Value:
    """The module in a file, or the namespace package in a folder. Each is run once."""
    if location in m.modules:
        return m.modules[location]
    if _is_runtime(m, location):
        return _external(m, names.RUNTIME)
    is_file = location.endswith((".py", ".ipynb")) or location == str(m.entry.path)
    unit = m.project.unit(Path(location)) if is_file else m.entry
    if unit is None:
        return m.unknown()
    module = m.modules[location] = new_module(m, unit, Const(Path(location).stem))
    if not is_file or location.endswith("__init__.py"):
        module.folder = os.path.dirname(location) if is_file else location
    if is_file:
        saved = m.importing, m.catching
        m.importing, m.catching = True, False
        run_module(m, module)
        m.importing, m.catching = saved
    return module


def _is_runtime(m: Machine, location: str) -> bool:
    vendored = m.project.settings.runtime_module.replace(".", os.sep)
    endings = (os.path.join(os.sep + name, "__init__.py") for name in (vendored, names.RUNTIME))
    return location.endswith(tuple(endings))


def _external(m: Machine, dotted: str) -> External:
    m.torch_imported |= dotted.partition(".")[0] in names.BRINGS_TORCH
    return External(names.canonical(dotted))


def absolute(m: Machine, dotted: str) -> Value:
    if dotted == m.project.settings.runtime_module:
        return _external(m, names.RUNTIME)
    first, *rest = dotted.split(".")
    location = m.project.find(first, m.roots)
    if location is None and first not in sys.stdlib_module_names:
        # The program must put the importer's own folder on the path in some way of its own.
        location = m.project.find(first, [str(m.frame.unit.path.parent)])
    if location is None:
        return _external(m, dotted)
    # A folder of data may have the name of an installed library.
    if not location.endswith(".py") and rest and m.project.find_in(location, rest[0]) is None:
        return _external(m, dotted)
    return _descend(m, load(m, location), rest)


def _descend(m: Machine, module: Value, parts: list[str]) -> Value:
    for part in parts:
        if isinstance(module, Scope):
            module = _submodule(m, module, part) or m.unknown()
        else:
            module = m.attribute(module, part)
    return module


def _submodule(m: Machine, package: Scope, name: str) -> Value | None:
    location = m.project.find_in(package.folder, name) if package.folder else None
    return None if location is None else load(m, location)


def member(m: Machine, module: Scope, name: str, defined: Value | None) -> Value | None:
    """What a module has under a name, given what its own statements have put there."""
    return defined or _submodule(m, module, name) or from_star_imports(module, name)


def from_star_imports(module: Scope, name: str) -> Value | None:
    candidates = (names.member(library, name) for library in module.star_imports)
    return next((External(each) for each in candidates if is_listed(each)), None)


def bindings(m: Machine, node: ir.Import | ir.ImportFrom) -> dict[str, Value]:
    """Carry out an import statement, and return the names that it binds."""
    if isinstance(node, ir.Import):
        bound = {}
        for alias in node.aliases:
            module = absolute(m, alias.name)
            first = alias.name.partition(".")[0]
            if alias.asname is None and first != alias.name:
                is_library = isinstance(module, External) and module.name != names.RUNTIME
                module = _external(m, first) if is_library else absolute(m, first)
            bound[alias.asname or first] = module
        return bound
    module = _relative(m, node) if node.level else absolute(m, node.module)
    if node.aliases:
        return {
            alias.asname or alias.name: m.attribute(module, alias.name) for alias in node.aliases
        }
    return _everything(m, module)


def _relative(m: Machine, node: ir.ImportFrom) -> Value:
    folders = m.frame.unit.path.parents
    if node.level > len(folders):
        return m.unknown()
    folder = str(folders[node.level - 1])
    if not node.module:
        package = os.path.join(folder, "__init__.py")
        return load(m, package if m.project.is_package(folder) else folder)
    first, *rest = node.module.split(".")
    location = m.project.find_in(folder, first)
    return m.unknown() if location is None else _descend(m, load(m, location), rest)


def _everything(m: Machine, module: Value) -> dict[str, Value]:
    importer = m.frame.scope
    if isinstance(module, External):
        importer.star_imports += (module.name,)
    if not isinstance(module, Scope):
        return {}
    importer.star_imports += module.star_imports
    listed = [
        known(v) for each in objects(module.attrs.get("__all__")) for v in each.items.values()
    ]
    if listed and all(isinstance(name, str) for name in listed):
        return {name: m.attribute(module, name) for name in listed}
    return {
        name: value
        for name, value in module.attrs.items()
        if isinstance(name, str) and not name.startswith("_")
    }
