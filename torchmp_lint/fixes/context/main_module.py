"""What a worker lacks of a `__main__` that it cannot import: a notebook, or a guard's part."""

from __future__ import annotations

from ...index.modules import Unit
from ...syntax import nodes as ir
from ...timeline.frames import Frame, Site
from ..guard.wrapping import is_guard
from ..plan import Plan, where
from ..scoping import free_names
from .parent import Parent

_OF_KERNEL = frozenset({"display", "get_ipython"})
"""IPython adds them to the builtins."""
_LOAD = ("torch.load", "pickle.load", "pickle.loads", "joblib.load", "pandas.read_pickle")
_DUMP = ("torch.save", "pickle.dump", "pickle.dumps", "joblib.dump")


def check(plan: Plan, parent: Parent) -> None:
    timeline = parent.timeline
    theirs = parent.worker_frames
    for frame in filter(_needs_kernel, theirs if timeline.entry.source.is_notebook else ()):
        assert frame.function is not None
        plan.doubt(f"{where(frame.function.site)} uses IPython, which a spawned worker lacks")
    loads = _calls(theirs, _LOAD)
    saves_objects = any(
        "state_dict" not in each.unit.text(each.node) for each in _calls(timeline.frames, _DUMP)
    )
    for cls in _unimported_classes(timeline.entry)[:1] if loads and saves_objects else ():
        plan.doubt(f"{where(loads[0])} may need `{cls.name}`, which a worker cannot import")


def _needs_kernel(frame: Frame) -> bool:
    if frame.function is None or not frame.unit.source.is_notebook:
        return False
    code = frame.function.code
    end = code.body.statements[-1].end if isinstance(code.body, ir.Block) else code.end
    return (
        not _OF_KERNEL.isdisjoint(free_names(code))
        or any(name.startswith("IPython.") for name in frame.library_calls.values())
        or frame.unit.source.has_magic(code.start, end)
    )


def _calls(frames: list[Frame], names: tuple[str, ...]) -> list[Site]:
    return [
        Site(frame, None, call)
        for frame in frames
        for call, name in frame.library_calls.items()
        if name in names
    ]


def _unimported_classes(script: Unit) -> list[ir.ClassDef]:
    """The runtime sends such a class only along with a function or a value that names it."""
    is_imported = not script.source.is_notebook and script.path.name != "__main__.py"
    tops = (e for e in script.module.body.statements if not is_imported or is_guard(script, e))
    nodes = (node for top in tops for node in ir.walk(top, into_functions=False))
    return [each for each in nodes if isinstance(each, ir.ClassDef)]
