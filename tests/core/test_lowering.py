import ast
import sysconfig
from pathlib import Path

import pytest

from torchmp_lint.syntax import lower, nodes

AWKWARD = """
import a.b as c, d  # in ( "
from . import (e,
    f as g,)
i = [i for i in ints if i in (ins)] ; is_ = not not_
def h(j, /, k: "int" = (1), *l, m=lambda: 0, **n) -> dict[str, int]:
    global o; del o, (p)
    return f"{j!r:>{k}} # {{ {m()=}" 'tail', b"\\x00", 1_0, .5, 2j, ...
@ (q)
class R(S, metaclass=T): u: int; v: int = 1
try: w()
except (X, Y) as z : raise Z from z
finally: pass
with (open(aa) as bb, cc): dd[1:2, ::3] **= -ee
match ff:
    case {"gg": [hh, *ii], **jj} if kk: ll()
    case {0: _}: mm = 1
\x0cé = "é" \\
    "two"; naïve(é)
"""


def spans_by_python(code):
    starts = [0]
    lines = code.split("\n")
    for line in lines:
        starts.append(starts[-1] + len(line) + 1)

    def offset(row, byte):
        return starts[row - 1] + len(lines[row - 1].encode()[:byte].decode())

    return {
        (offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset))
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.stmt) and not hasattr(node, "body") and not hasattr(node, "cases")
    }


@pytest.mark.parametrize("name", [None, "dataclasses.py", "multiprocessing/pool.py"])
def test_statements_are_where_python_has_them(name):
    code = Path(sysconfig.get_path("stdlib"), name).read_text("utf-8") if name else AWKWARD
    found = [each for each in nodes.walk(lower(code).body) if isinstance(each, nodes.Stmt)]
    assert spans_by_python(code) <= {(each.start, each.end) for each in found}


def test_names_are_where_their_text_is():
    names = [each for each in nodes.walk(lower(AWKWARD).body) if isinstance(each, nodes.Name)]
    assert len(names) > 30
    assert [AWKWARD[each.start : each.end].strip("()") for each in names] == [n.id for n in names]
