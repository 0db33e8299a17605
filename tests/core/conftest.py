import re
import textwrap

import pytest

import torchmp_lint

IMPORTS = """\
import copy
import time

import torch
import torch.multiprocessing as mp
from torch import nn
from torch.utils.data import DataLoader, Dataset

"""
JOIN = """\
import os

import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DistributedSampler

dist.init_process_group("gloo")
rank = dist.get_rank()
"""
EXPECT = re.compile(r"# expect: (.*)")


class Program:
    """A few files in a folder of their own. `main.py` gets the usual imports unless it is raw."""

    def __init__(self, folder, main, *, raw=False, **others):
        self.folder = folder
        (folder / ".git").mkdir(parents=True)
        texts = {"main": ("" if raw else IMPORTS) + textwrap.dedent(main).lstrip("\n")}
        texts |= {name: textwrap.dedent(text).lstrip("\n") for name, text in others.items()}
        for name, text in texts.items():
            path = folder / f"{name.replace('_dir_', '/')}.py"
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)

    def text(self, name="main"):
        return (self.folder / f"{name}.py").read_text()

    def findings(self, **options):
        return torchmp_lint.check(self.folder, isolated=True, **options).findings

    def assert_as_marked(self, **options):
        expected = {
            (path.name, row, code)
            for path in self.folder.rglob("*.py")
            for row, line in enumerate(path.read_text().split("\n"), 1)
            for marker in EXPECT.findall(line)
            for code in marker.split()
        }
        found = {
            (each.location.path.name, each.location.start.row, each.code)
            for each in self.findings(**options)
        }
        assert found == expected

    def fix(self, **options):
        """Fix it, see that nothing fixable is left, and return the new `main.py`."""
        report = torchmp_lint.fix(self.folder, isolated=True, **options)
        assert report.changes, [each.fix_note for each in report.findings]
        assert not torchmp_lint.fix(self.folder, isolated=True, **options).changes
        return self.text()

    def assert_fixed_to(self, *pieces, name="main", **options):
        """Each piece is in the result as whole lines, at any one indentation."""
        self.fix(**options)
        for piece in pieces:
            lines = textwrap.dedent(piece).strip("\n")
            indents = ("    " * depth for depth in range(6))
            wanted = (f"\n{textwrap.indent(lines, indent)}\n" for indent in indents)
            assert any(each in "\n" + self.text(name) for each in wanted), self.text(name)

    def has_safe_fix(self, code):
        [fix] = [each.fix for each in self.findings() if each.code == code]
        return fix is not None and fix.applicability.value == "safe"

    def _only_note(self, code):
        found = [each for each in self.findings() if each.code == code]
        assert found
        assert not torchmp_lint.fix(self.folder, isolated=True, select=[code]).changes
        return found[0]

    def assert_withheld(self, code, why):
        finding = self._only_note(code)
        assert finding.fix is None
        assert why in finding.fix_note

    def assert_unsafe(self, code, why):
        finding = self._only_note(code)
        assert finding.fix is not None, finding.fix_note
        assert finding.fix.applicability.value == "unsafe"
        assert why in finding.fix_note


@pytest.fixture
def program(tmp_path):
    return lambda main, **others: Program(tmp_path / "project", main, **others)


@pytest.fixture
def job(program):
    """A program whose `main.py` has joined a group."""
    return lambda main, **others: program(JOIN + textwrap.dedent(main), **others)
