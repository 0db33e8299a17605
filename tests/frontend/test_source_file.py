"""Decoding, positions, and edits that change no other byte."""

import ast
import json
import random
from pathlib import Path

import pytest

from torchmp_lint import Edit, Position
from torchmp_lint.source.file import MAX_CODE_SIZE, SourceFile, UnreadableError
from torchmp_lint.source.magics import mask


def script(data):
    return SourceFile(Path("/project/a.py"), data)


def book(data):
    return SourceFile(Path("/project/a.ipynb"), data)


def swap(source, old, new):
    start = source.code.index(old)
    return Edit(source.location(start, start + len(old)), new)


def insertion(source, offset, content):
    return Edit(source.location(offset, offset), content)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\nX\nb\n", b"a\nY\nZ\nb\n"),
        (b"a\r\nX\r\nb\r\n", b"a\r\nY\r\nZ\r\nb\r\n"),
        (b"a\rX\rb\r", b"a\rY\rZ\rb\r"),
        (b"a\nX\r\nb\n", b"a\nY\r\nZ\r\nb\n"),
        (b"a\r\nX", b"a\r\nY\r\nZ"),
        (b"\xef\xbb\xbfX\n", b"\xef\xbb\xbfY\nZ\n"),
        (b"\x0ca\n\tX\n", b"\x0ca\n\tY\nZ\n"),
        ("é\u2028 = '😀'; X\n".encode(), "é\u2028 = '😀'; Y\nZ\n".encode()),
        (b"# coding: latin-1\n'\xe9'; X\n", b"# coding: latin-1\n'\xe9'; Y\nZ\n"),
        (
            b"#!/bin/py\r# coding=latin-1-mac\r\xe9X\r",
            b"#!/bin/py\r# coding=latin-1-mac\r\xe9Y\rZ\r",
        ),
        # cp932 reads 0x8790 as a character that it writes as 0x81e0.
        (b"# coding: cp932\n'\x87\x90'; X\n", b"# coding: cp932\n'\x87\x90'; Y\nZ\n"),
    ],
)
def test_an_edit_changes_no_other_byte(before, after):
    source = script(before)
    assert source.code.endswith("\n")
    assert not {"\r", "\ufeff"} & set(source.code)
    assert source.edited([swap(source, "X", "Y\nZ")]).data == after


def test_text_that_an_edit_repeats_keeps_its_bytes():
    source = script(b"# coding: cp932\nf('\x87\x90',\r\n  1,\n)\n")
    call = source.code[source.code.index("f(") : -1]
    assert source.edited([swap(source, call, "g" + call[1:])]).data == source.data.replace(
        b"f", b"g"
    )


def test_insertions_at_one_place_keep_their_order():
    source = script(b"b")
    edits = [swap(source, "b", "B"), insertion(source, 0, "1"), insertion(source, 0, "2")]
    assert source.edited([*edits, insertion(source, 2, "c\n")]).data == b"12B\nc"


def test_overlapping_edits_are_refused():
    source = script(b"abc\n")
    with pytest.raises(ValueError, match="overlap"):
        source.edited([swap(source, "ab", ""), swap(source, "bc", "")])


def test_text_that_the_encoding_lacks_is_refused():
    source = script(b"# coding: ascii\nX\n")
    with pytest.raises(UnreadableError, match="cannot be written in ascii"):
        source.edited([swap(source, "X", "é")])


def test_columns_count_characters():
    source = script("a\x0c\r\n名前 = '😀'; X\r\n".encode())
    assert swap(source, "X", "").location.start == Position(2, 11)


@pytest.mark.parametrize(
    ("data", "reason", "row"),
    [
        (b"a\n\nb = '\xe9'\n", "byte 0xe9 is not valid utf-8", 3),
        (b"a\n# coding: latin-1\n\xe9\n", "not valid utf-8", 3),
        (b"# coding: klingon\n", "unknown text encoding, klingon", 1),
        (b"# coding: hex\n", "unknown text encoding, hex", 1),
        (b"\x7fELF\0\0", "null bytes", 1),
        ("a = 1".encode("utf-16"), "UTF-16", 1),
        pytest.param(b"#" * (MAX_CODE_SIZE + 1), "limit of 4 MiB", 1, id="huge"),
    ],
)
def test_unreadable_scripts_say_why(data, reason, row):
    with pytest.raises(UnreadableError, match=reason) as caught:
        script(data)
    assert caught.value.location.start.row == row


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("%matplotlib inline\nx", "pass\nx"),
        ("if x:\n    !ls 'a\ny", "if x:\n    pass\ny"),
        ("a, b = !ls\nc = %env HOME", "a, b = __\nc = __"),
        ("!pip install \\\n   torch\nx", "pass\nx"),
        ("%time y = f(1)", "pass\ny = f(1)"),
        ("%time for i in x: f()", "pass"),
        ("torch.load??\n?len", "pass\npass"),
        ("pip install torch\nls = 1\nrun and x", "pass\nls = 1\nrun and x"),
        ('cd "/My Drive"\nls *.py\ncd ..\ncd -\nls -la ~\ncp * /tmp', "pass\n" * 5 + "pass"),
        (
            "env |= x\nconfig .load(x)\nrun (x)\nls , b = x",
            "env |= x\nconfig.load(x)\nrun(x)\nls, b = x",
        ),
        ("time : int = 1\nenv [0] = 1\nls * 2", "time: int = 1\nenv[0] = 1\nls * 2"),
        ("x = (1\n% 2\n!= 3)", "x = 1 % 2 != 3"),
        ("x = 1 \\\n% 2", "x = 1 % 2"),
        ("x = '''\n%kept\n'''", "x = '\\n%kept\\n'"),
        ("print('size = %d' % n)\nd['a b'] = !ls", "print('size = %d' % n)\nd['a b'] = __"),
        ("x = a % b  # why?", "x = a % b"),
        ("\n%%capture\n%%time\nx", "x"),
        ("  !pwd\n  if x:\n      y\n  z", "pass\nif x:\n  y\nz"),
        ("%%bash\necho (", ""),
    ],
)
def test_magics_are_masked_in_place(notebook, cell, python):
    code = book(notebook(cell)).code
    assert ast.dump(ast.parse(code)) == ast.dump(ast.parse(python))
    assert not python or [*map(len, code.split("\n"))] == [*map(len, cell.split("\n")), 0, 0]


def test_cells_are_counted_with_markdown_and_rows_within_them(notebook):
    source = book(notebook("## Title", "a", "", "%%time\nb\nX"))
    at = swap(source, "X", "").location
    assert (at.cell, at.start) == (4, Position(3, 1))
    assert source.cell_start(source.code.index("X")) == source.code.index("b")
    assert source.lines(4)[0] == "%%time"


def test_another_kernels_notebook_holds_no_code(notebook):
    assert book(notebook("x <- 1", language="R")).code == "\n"


@pytest.mark.parametrize(
    "style",
    [
        {},
        {"indent": 2, "ensure_ascii": True},
        {"indent": None, "separators": (",", ":")},
        {"as_lines": False},
    ],
    ids=["jupyter", "escaped", "compact", "string"],
)
def test_an_edited_notebook_is_as_its_editor_would_save_it(notebook, style):
    source = book(notebook("## é", 'a = "😀\\n"\nX', "b", **style))
    edits = [swap(source, "X", 'Y\nZ = "é"'), insertion(source, source.code.index("b") + 2, "c\n")]
    expected = notebook("## é", 'a = "😀\\n"\nY\nZ = "é"', "b\nc", **style)
    assert source.edited(edits).data == expected


def test_a_notebook_keeps_its_own_escapes_and_line_ends(notebook):
    def saved(cell):
        return b"\xef\xbb\xbf" + notebook(cell).replace(b"<", b"\\u003c").replace(b"\n", b"\r\n")

    source = book(saved("a < X\r\nb"))
    assert source.edited([swap(source, "X", "Y\nZ")]).data == saved("a < Y\r\nZ\r\nb")


def test_an_edit_may_indent_a_magic_but_not_rewrite_it(notebook):
    source = book(notebook("%time f()"))
    indented = source.edited([insertion(source, 0, "with a:\n    ")])
    assert indented.data == notebook("with a:\n    %time f()")
    for edit in (swap(source, "pass; f()", "g()"), insertion(source, 6, "\n")):
        with pytest.raises(UnreadableError, match="magic"):
            source.edited([edit])


def test_an_indented_cell_takes_no_new_lines(notebook):
    source = book(notebook("  f()"))
    assert source.edited([swap(source, "f", "g")]).data == notebook("  g()")
    with pytest.raises(UnreadableError, match="indented"):
        source.edited([insertion(source, 0, "import a\n")])


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b'{"cells": [\n<<<<<<< HEAD', "JSON breaks at line 2"),
        (b"[]", "no list of cells"),
        (b'{"worksheets": []}', "predates format 4"),
        (b'{"cells": [1]}', "cell 1 is not an object"),
        (b'{"cells": [{"cell_type": "code", "source": [1]}]}', "cell 1 is not text"),
        (b"\xff", "not UTF-8"),
        pytest.param(b"[" * 100_000, "not a valid notebook", id="deep"),
    ],
)
def test_broken_notebooks_say_why(data, reason):
    with pytest.raises(UnreadableError, match=reason):
        book(data)


def test_random_edits_do_to_the_bytes_what_they_do_to_the_code(notebook):
    chance = random.Random(0)

    def text(alphabet, most):
        return "".join(chance.choices(alphabet, k=chance.randint(1, most)))

    for _ in range(500):
        # A lone CR is left out: an edit that puts it beside a line feed makes one line end of two.
        stored = text(["a", "b c", "é", "😀", '"', "\n", "\r\n"], 12)
        source = chance.choice([script(stored.encode()), book(notebook(stored))])
        code = source.code[: -1 if source.is_notebook else None]
        cuts = sorted(chance.choices(range(len(code)), k=4))
        first, second = text("ab\n😀", 3), text("ab\n", 3)
        edits = [Edit(source.location(*cuts[:2]), first), Edit(source.location(*cuts[2:]), second)]
        expected = code[: cuts[0]] + first + code[cuts[1] : cuts[2]] + second + code[cuts[3] :]
        edited = source.edited(edits)
        assert edited.code.rstrip("\n") == expected.rstrip("\n")
        assert not source.is_notebook or json.loads(edited.data)


def test_each_of_ipythons_magics_may_go_without_its_percent_sign(project):
    listing = "from IPython import InteractiveShell as S\n"
    listing += "print(*S.instance().magics_manager.magics['line'])"
    names = project.python("-c", listing, IPYTHONDIR=str(project.root)).out.split()
    assert "reload_ext" in names
    assert [name for name in names if mask(f"{name} two words\n").code.strip() != "pass"] == []
