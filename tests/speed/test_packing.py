"""A module that comes from the cache is the one that parsing gives."""

import sysconfig
from pathlib import Path

import pytest
from msgspec import Struct

from torchmp_lint.driver import deep_stack
from torchmp_lint.source.recall import Recall
from torchmp_lint.syntax import lower, nodes
from torchmp_lint.syntax.outline import Outline
from torchmp_lint.syntax.parsing import recalled

EVERY_FORM = '''
from . import a as b
from c import *
literals = b"\\xff", ..., 2j, 1e999j, 1e999, 0x1_0000_0000_0000_0000, None, True
strings = "\\ud83d\\ude00", """
"""
table = {**b, 1: [each for each in b if each] if False else (n := -b[1:, ::2])}
call = lambda x, *y, z=print(f"{b!r:>{b}}"): (yield x)
@b.c
class Outer(b, metaclass=b):
    size: int = 1
    def lazy(self, a=1): return a
    @property
    def signed(self, a=b()) -> int:
        global table
        return """
        """
while b:
    try:
        del b.c
    except OSError as error:
        continue
    else:
        b += 1
    finally:
        assert b, "why"
for each, *rest in b or b:
    with b as c:
        match c:
            case 1:
                pass
            case [first]:
                raise first
else:
    if b: pass
    elif c:
        def later():
            import os
'''


class Kept(Recall):
    keeps = True

    def __init__(self):
        self.values = {}

    def __call__(self, key, kind, compute):
        if key not in self.values:
            self.values[key] = compute()
        return self.values[key]


def described(module):
    """Every field of every node, with each other node as its number."""
    found = list(nodes.walk(module.body))
    numbers = {node: number for number, node in enumerate(found)}

    def plain(value):
        if isinstance(value, nodes.Node):
            return numbers[value]
        if isinstance(value, list | tuple):
            return type(value), [plain(each) for each in value]
        return fields(value) if isinstance(value, Struct) else (type(value), value)

    def fields(value):
        return type(value), [plain(getattr(value, name)) for name in value.__struct_fields__]

    whole = module.body, module.names, module.changing, module.long_strings
    return [fields(each) for each in found], plain(whole)


def from_cache(code):
    kept = Kept()
    recalled(Outline(code, kept))
    assert "module" in kept.values
    return recalled(Outline(code, kept))


@pytest.mark.parametrize("name", [None, "dataclasses.py", "multiprocessing/context.py"])
def test_every_field_is_the_same(name):
    code = Path(sysconfig.get_path("stdlib"), name).read_text("utf-8") if name else EVERY_FORM
    assert described(from_cache(code)) == described(lower(code, lazily=True))


def test_a_module_that_is_parsed_whole():
    code = f"\f{EVERY_FORM}"
    assert described(from_cache(code)) == described(lower(code))


def test_the_deepest_tree_that_is_accepted():
    code = f"total = {' + '.join(['part'] * 2_400)}\n"
    assert deep_stack.run(lambda: described(from_cache(code)) == described(lower(code)))
