"""Importing: project modules are run, and all others are known by name."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ...index.modules import Unit
from ...index.resolver import package_folder
from ...settings.schema import RUNTIME
from ...syntax import nodes as ir
from ...syntax.outline import has_word
from ...timeline.events import Crash, Import
from ...timeline.frames import Frame
from ...timeline.values import Const, External, Kind, Scope, Value, known, objects
from ..machine import Machine

_MAKES_NAMES = re.compile(
    r"import \*|__getattr__|sys\.modules|\b(?:globals|locals|vars|exec|setattr)\("
)


def new_module(m: Machine, unit: Unit, name: Value) -> Scope:
    module = m.make(Scope, Kind.MODULE)
    module.unit, module.names, module.at_import, module.loops = unit, unit.module.names, True, ()
    module.attrs.update({"__name__": name, "__file__": Const(str(unit.path))})
    m.imports.changing |= unit.module.changing
    return module


def run_module(m: Machine, module: Scope) -> None:
    saved = m.here.frame, m.here.node, m.here.path
    m.here.frame = Frame(module.unit, module, None if m.here.frame.is_root else m.site)
    m.frames.append(m.here.frame)
    m.execute(module.unit.module.body)
    m.here.frame, m.here.node, m.here.path = saved
    m.here.exit = None


def load(m: Machine, location: str) -> Value:
    """The module in a file, or the namespace package in a folder. Each is run once."""
    if location in m.imports.modules:
        return m.imports.modules[location]
    if _is_runtime(m, location):
        return m.library.module(m, RUNTIME)
    if not location.endswith((".py", ".ipynb")) and location != str(m.entry.path):
        namespace = m.imports.modules[location] = new_module(m, m.entry, Const(Path(location).stem))
        namespace.folder = location
        return namespace
    m.imports.files.add(Path(location))
    if (unit := m.index.modules.unit(Path(location))) is None:
        return m.unknown()
    loaded = set(m.imports.modules) if _is_late(m) else None
    with m.own_budget():
        if m.summaries is None or not m.summaries.take(m, location):
            _run_import(m, unit, location)
    if loaded is not None:
        m.emit(Import(location, frozenset(map(Path, m.imports.modules.keys() - loaded))))
    return m.imports.modules[location]


def _is_late(m: Machine) -> bool:
    return not m.here.importing and (m.here.frame.function is not None or not m.at_import)


def _run_import(m: Machine, unit: Unit, location: str) -> None:
    # An imported `__main__.py` has its package's name too, so its main guard stays shut.
    name = f"{unit.path.parent.name}.__main__" if unit.path.stem == "__main__" else unit.path.stem
    module = m.imports.modules[location] = new_module(m, unit, Const(name))
    m.imports.count(unit, m.index.resolver)
    module.folder = package_folder(location) if unit.path.name == "__init__.py" else None
    saved = m.here.importing, m.here.catching
    m.here.importing, m.here.catching = True, False
    run_module(m, module)
    m.here.importing, m.here.catching = saved


def _is_runtime(m: Machine, location: str) -> bool:
    vendored = m.index.settings.runtime_module.replace(".", os.sep)
    endings = (os.path.join(os.sep + name, "__init__.py") for name in (vendored, RUNTIME))
    return location.endswith(tuple(endings))


def by_name(m: Machine, name: str) -> Value:
    """Import a module. A relative name has leading dots."""
    if name == m.index.settings.runtime_module:
        return m.library.module(m, RUNTIME)
    found = m.index.resolver.resolve(name, m.here.frame.unit.path, m.imports.roots)
    parts = name.lstrip(".").split(".")
    if not name.startswith("."):
        m.imports.top_names.add(parts[0])
    if len(found) < len(parts):
        m.imports.unresolved.add(name)
    if not found:
        if _is_late(m):
            m.emit(Import(name))
        return m.unknown() if name.startswith(".") else m.library.module(m, name)
    module = load(m, found[0])
    for position, part in enumerate(parts[1:], 1):
        if not isinstance(module, Scope):
            module = m.attribute(module, part)
        else:
            module = load(m, found[position]) if position < len(found) else m.unknown()
    return module


def _submodule(m: Machine, package: Scope, name: str) -> Value | None:
    location = m.index.resolver.member(package.folder, name) if package.folder else None
    if package.folder and location is None:
        m.imports.unresolved.add(f".{name}")
    return None if location is None else load(m, location)


def member(m: Machine, module: Scope, name: str, defined: Value | None) -> Value | None:
    """What a module has under a name, given what its own statements have put there."""
    return defined or _submodule(m, module, name) or from_star_imports(m, module, name)


def from_star_imports(m: Machine, module: Scope, name: str) -> Value | None:
    found = (m.library.member(each, name, if_known=True) for each in module.star_imports)
    return next(filter(None, found), None)


def bindings(m: Machine, node: ir.Import | ir.ImportFrom) -> dict[str, Value]:
    """Carry out an import statement, and return the names that it binds."""
    if isinstance(node, ir.Import):
        bound = {}
        for alias in node.aliases:
            module = by_name(m, alias.name)
            first = alias.name.partition(".")[0]
            if alias.asname is None and first != alias.name:
                is_library = isinstance(module, External) and module.name != RUNTIME
                module = m.library.module(m, first) if is_library else by_name(m, first)
            bound[alias.asname or first] = module
        return bound
    module = by_name(m, "." * node.level + node.module)
    if isinstance(module, Scope):
        _note_missing_names(m, node, module)
    if node.aliases:
        return {
            alias.asname or alias.name: m.attribute(module, alias.name) for alias in node.aliases
        }
    return _everything(m, module)


def _note_missing_names(m: Machine, node: ir.ImportFrom, module: Scope) -> None:
    """A package may have compiled modules, and a bare name may be an installed library's."""
    unit = module.unit
    is_beside_script = (
        not (m.here.importing or m.here.frame.function) and unit.path.parent == m.entry.path.parent
    )
    if is_beside_script and _lacks_its_package(node, module):
        m.emit(Crash(f"{unit.path.name} has a relative import, and no package"), m.site.at(node))
    for name in [each.name for each in node.aliases if each.name not in module.attrs]:
        if (
            module.folder is None
            and (node.level or "." in node.module or is_beside_script)
            and not has_word(unit.outline.code, name)
            and not _MAKES_NAMES.search(unit.outline.code)
            and not name.startswith("__")
            and not _may_be_given_names(m, module)
        ):
            m.emit(Crash(f"{unit.path.name} has no `{name}`"), m.site.at(node))


def _lacks_its_package(node: ir.ImportFrom, module: Scope) -> bool:
    """Whether it is imported by its bare name, and itself imports relatively."""
    is_bare = module.folder is None and not node.level and node.module == module.unit.path.stem
    statements = module.unit.module.body.statements if is_bare else []
    return any(isinstance(each, ir.ImportFrom) and each.level for each in statements)


def _may_be_given_names(m: Machine, module: Scope) -> bool:
    """Whether any code has had the module itself in hand, as `setattr` would need."""
    return any(value is module for frame in m.frames for _, value in frame.seen)


def _everything(m: Machine, module: Value) -> dict[str, Value]:
    importer = m.here.frame.scope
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
