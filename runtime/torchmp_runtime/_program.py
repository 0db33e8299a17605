"""Tells the program's own modules from libraries, whose globals a worker must make for itself."""

import functools
import glob
import os
import sys
import types

from . import _main_module

_packages: set[str] = set()


def add_package_of(module: str) -> None:
    """A package that asks for the context is the program, even if it is installed."""
    _packages.add(module.partition(".")[0])


def is_own(name: str) -> bool:
    top, module = name.partition(".")[0], sys.modules.get(name)
    if top in ("torch", "numpy") or top in sys.stdlib_module_names:
        return False
    if name in _main_module.NAMES:
        return True
    if type(module) is not types.ModuleType or f"{name}.".startswith(f"{__package__}."):
        return False
    path = vars(module).get("__file__") or ""
    return path.endswith(".py") and (top in _packages or not _is_installed(path, name.count(".")))


@functools.cache
def _is_installed(path: str, depth: int) -> bool:
    for _ in range(depth + 1 + (os.path.basename(path) == "__init__.py")):
        path = os.path.dirname(path)
    return _holds_distributions(path)


@functools.cache
def _holds_distributions(folder: str) -> bool:
    known = {"site-packages", "dist-packages"}.intersection(folder.split(os.sep))
    return bool(known or glob.glob("*.dist-info", root_dir=folder))


def loaded_with(modules: set[str]) -> list[str]:
    """The own modules that were imported no later than the last of `modules`.

    A module moves to the end of `sys.modules` when its import ends, so these include all that
    importing `modules` again will load.
    """
    names = list(sys.modules)
    while names and (names[-1] not in modules or names[-1] in _main_module.NAMES):
        names.pop()
    return [name for name in names if name not in _main_module.NAMES and is_own(name)]
