"""What imports a script, and so would no longer run the statements that a guard takes in."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...index.modules import Unit, is_test_file
from ...index.project import Index
from ...settings.launchers import Form
from ...syntax import nodes as ir
from ...timeline.effects import Effect
from ...timeline.events import Assignment, Event, FixStartMethod, Seed
from ...timeline.values import Kind, Obj, Scope
from ..evidence import Evidence
from ..plan import Plan, Withheld, place_in, where
from ..scoping import DEFINITIONS, bound_in
from . import mentions
from .top_level import TopLevel
from .wrapping import Run

_LOADERS = re.compile(
    r"\b(__import__|import_module|spec_from_file_location|find_spec|SourceFileLoader|load_source"
    r"|load_module|resolve_name|locate|run_path|run_module|exec|import_object|instantiate"
    r"|importorskip)\("
)
_LISTS_FILES = re.compile(r"\b(iter_modules|walk_packages|listdir|scandir|r?glob|iterdir|walk)\(")
_IMPORTS_MAIN = re.compile(r"^[ \t]*(?:from|import) +__main__\b", re.MULTILINE)
_WEB_APP = re.compile(
    r"\b(?:Flask|FastAPI|Starlette|Celery|Quart|Sanic|Litestar|Bottle|Dash)\(|_[aw]sgi_application\("
)
_DOCTEST = re.compile(r"^[ \t]*(?:>>>|\.\.\.) (.*)", re.MULTILINE)
_FOR_TEST_RUNNER = re.compile(r"test_|Test|(?i:(?:setup|teardown)_?(?:module|function))$")
# Nothing outside the script can tell whether code with only these has run.
_PRIVATE = (
    Effect.INTERPROCESS
    | Effect.READ_TENSORS
    | Effect.WRITE_TENSORS
    | Effect.AUTOGRAD
    | Effect.DEVICE
    | Effect.VARY
    | Effect.READ_FILE
)


class Importer(NamedTuple):
    place: str
    names: set[str]
    """The script's globals that it uses."""


def find(evidence: Evidence, plan: Plan, script: Unit) -> list[Importer]:
    """Withholds the fix, or doubts it, unless the file is a script whose importers are all seen."""
    index = evidence.index
    if script.path.name == "__init__.py":
        raise Withheld(
            f"{script.path.parent.name}/__init__.py is imported, and never run as a script"
        )
    mentions.check_entry_points(index, script)
    mentions.check_commands(evidence, script)
    _check_loaders(index, plan, script)
    _check_readers_of_main(index, script)
    if _is_smoke_test(script):
        plan.doubt(f"a test runner may import {script.path.name} in order to run it")
    if app := _WEB_APP.search(script.outline.text):
        place = place_in(script.path, script.source.code, app.start())
        plan.doubt(f"a server may import this script for the app of {place}")
    for name in _served(index, script):
        plan.doubt(f"a command imports this script for its `{name}`")
    for each in script.module.body.statements if script.path.name != "__main__.py" else ():
        if isinstance(each, ir.ImportFrom) and each.level:
            place = place_in(script.path, script.source.code, each.start)
            plan.doubt(f"{place} is a relative import, so other projects may import this module")
    found = []
    for path in sorted(index.graph.importers(script.path) - {script.path}):
        unit = index.modules.unit(path)
        if unit is None:
            raise Withheld(f"{path.name} imports this script, and cannot be read")
        if importer := as_importer(unit, script):
            if not importer.names:
                raise Withheld(f"{importer.place} imports this script in order to run it")
            found.append(importer)
    named = (Importer(place, {name}) for place, name in mentions.of_definitions(evidence, script))
    return [*found, *(_through_others(index, script) if found else ()), *named]


def _served(index: Index, script: Unit) -> list[str]:
    """The globals that a command names, as in `gunicorn serve:app`."""
    prefix, is_named = f"{script.path.stem}:", index.commands.mentions
    bound = sorted(script.module.names.bound) if is_named(prefix) else []
    return [name for name in bound if is_named(prefix + name)]


def _is_smoke_test(script: Unit) -> bool:
    """It is named and placed as a test, and its top level is all that a runner would run."""
    is_placed = is_test_file(script.path) and script.path.parent.name in ("test", "tests")
    return is_placed and not names([], script)


def _through_others(index: Index, script: Unit) -> Iterator[Importer]:
    """What gets the script's names from a star import of it, or from its package."""
    stem = re.escape(script.path.stem)
    codes = {
        path: index.modules.outline(path).code
        for path in sorted(index.graph.reaching([script.path]) - {script.path})
    }
    starred = re.compile(rf"\b{stem} +import +\*")
    prefix = r"\b" if any(map(starred.search, codes.values())) else rf"\.{stem}\."
    for path, code in codes.items():
        if used := script.module.names.bound.intersection(re.findall(rf"{prefix}(\w+)", code)):
            yield Importer(path.name, set(used))


def _check_readers_of_main(index: Index, script: Unit) -> None:
    for path in sorted(index.graph.imported_by([script.path]) - {script.path}):
        code = index.modules.outline(path).code
        if found := _IMPORTS_MAIN.search(code):
            place = place_in(path, code, found.start())
            raise Withheld(f"{place} imports the script as `__main__`, and may read its variables")


def names(importers: list[Importer], script: Unit) -> set[str]:
    found: set[str] = set().union(*(each.names for each in importers))
    examples = " ".join(_DOCTEST.findall(script.source.code))
    found |= script.module.names.bound.intersection(re.findall(r"\w+", examples))
    definitions = (each for each in script.module.body.statements if isinstance(each, DEFINITIONS))
    return found.union(*(bound_in(each) for each in definitions if _is_for_runner(script, each)))


def _is_for_runner(script: Unit, definition: ir.Stmt) -> bool:
    """Whether a test runner that imports the script would call it."""
    bases = definition.bases if isinstance(definition, ir.ClassDef) else []
    if any(script.text(each.value).endswith("TestCase") for each in bases):
        return True
    decorators = getattr(definition, "decorators", ())
    return any("fixture" in script.text(each) for each in decorators) or (
        is_test_file(script.path) and any(map(_FOR_TEST_RUNNER.match, bound_in(definition)))
    )


def check_dependence(
    plan: Plan, importers: list[Importer], script: TopLevel, runs: list[Run]
) -> None:
    if not importers:
        return
    guarded = [each for run in runs for each in run.guarded]
    shown = script.holdings.of(script.definitions.follow(names(importers, script.unit), set()))
    # A loader draws its workers' seed. What other workers print or write is not recorded.
    is_seeded = bool(script.timeline.main.all(Seed))
    children = script.timeline.main.children
    begins = {each.begin for each in children if each.form is not Form.LOADER or is_seeded}
    events = (event for each in guarded for event in script.events[each])
    sites = [e.site for e in events if e in begins or not _is_private(e, script.unit, shown)]
    # Training, freezing and a forward pass change a model in ways that leave no event.
    weights = {each for each in shown if each.kind in (Kind.MODEL, Kind.TENSOR)}
    users = (e for e in guarded if weights and weights & script.holdings.of(script.uses(e)))
    for site in [*sites, *map(script.site, users)][:1]:
        plan.doubt(
            f"{importers[0].place} imports this script, and may rely on what {where(site)} does"
        )


def _is_private(event: Event, script: Unit, shown: set[Obj]) -> bool:
    if isinstance(event, Assignment):
        owner = event.owner
        home = owner.unit if isinstance(owner, Scope) else owner.site.unit
        return home is script and owner not in shown
    return isinstance(event, FixStartMethod) or not event.effect & ~_PRIVATE


def _check_loaders(index: Index, plan: Plan, script: Unit) -> None:
    """Code that loads a module by its name or its path gives it another `__name__`."""
    stem, folder = re.escape(script.path.stem), re.escape(script.path.parent.name)
    in_string = re.compile(rf"""["'](?:[^"'\s]*[./\\])?{stem}(?:\.py|:[\w.]+|\.\w+)?["']""")
    of_folder = re.compile(rf"""["'/.]{folder}["'/.]|import {folder}\b""")
    for path in index.workspace.files:
        code = index.modules.outline(path).code
        loads = (each for each in _LOADERS.finditer(code) if _is_loader(code, each))
        if path == script.path or not (load := next(loads, None)):
            continue
        place = place_in(path, code, load.start())
        loader = f"runpy.{load[1]}" if load[1].startswith("run_") else load[1]
        if in_string.search(code):
            raise Withheld(f"{place} may load this script, with `{loader}`")
        is_near = path.parent == script.path.parent or of_folder.search(code)
        is_open = _LISTS_FILES.search(code) or "sys.argv" in code
        if (is_near and is_open) or of_folder.search(_line_of(code, load)):
            plan.doubt(f"{place} loads modules whose names are not known")


def _is_loader(code: str, call: re.Match[str]) -> bool:
    is_method = call[1] == "exec" and code[call.start() - 1 : call.start()] == "."
    return not is_method and "__main__" not in _line_of(code, call)


def _line_of(code: str, call: re.Match[str]) -> str:
    return code[call.start() :].partition("\n")[0]


def as_importer(importer: Unit, script: Unit) -> Importer | None:
    """None if it does not import the script after all."""
    module = script.path.stem
    nodes = list(ir.walk(importer.module.body))
    used: set[str] = set()
    aliases: set[str] = set()
    imports: list[ir.Node] = []
    for node in nodes:
        if isinstance(node, ir.ImportFrom) and node.module.rpartition(".")[2] == module:
            imports.append(node)
            used.update(alias.name for alias in node.aliases)
            if not node.aliases:
                used.update(each.id for each in nodes if isinstance(each, ir.Name))
        if isinstance(node, ir.Import | ir.ImportFrom):
            for alias in node.aliases:
                if alias.name.rpartition(".")[2] == module:
                    imports.append(node)
                    aliases.add(alias.asname or alias.name)
    if not imports:
        return None
    members = [
        n for n in nodes if isinstance(n, ir.Attribute) and importer.text(n.value) in aliases
    ]
    used.update(each.name for each in members)
    owners = {each.value for each in members}
    if any(isinstance(n, ir.Name) and n.id in aliases and n not in owners for n in nodes):
        used |= script.module.names.bound  # As in `getattr(script, name)`.
    start = min(each.start for each in imports)
    return Importer(place_in(importer.path, importer.source.code, start), used)
