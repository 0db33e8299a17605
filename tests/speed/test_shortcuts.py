"""A run gives the same result with its shortcuts on and off, and does take them."""

import shutil
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest

import torchmp_lint
from torchmp_lint.driver.engine import check
from torchmp_lint.driver.indexing import index_of
from torchmp_lint.driver.scheduling import survey
from torchmp_lint.index import callers
from torchmp_lint.index.entry_points import EntryPoints
from torchmp_lint.index.gate import Gate
from torchmp_lint.settings.schema import Settings
from torchmp_lint.settings.shortcuts import Shortcut
from torchmp_lint.source.workspace import Workspace

FIXTURES = Path(__file__).parents[2] / "fixtures"
PROGRAMS = sorted(
    each
    for each in FIXTURES.glob("*/*/*")
    if each.name in ("bad", "good") or each.parent.name == "silent"
)

LIBRARY = """
import multiprocessing as mp

def go(work):
    mp.Process(target=work).start()

def idle():
    return 1
"""
# Each sends a lambda, which is a fault only once the script's own call is seen.
ROUNDABOUT = {
    "alias": {"main": "from lib import go as run\nrun(lambda: 0)"},
    "star": {"main": "from lib import *\ngo(lambda: 0)"},
    "re-export": {
        "main": "import pkg\npkg.run(lambda: 0)",
        "pkg/__init__": "from lib import go as run",
    },
    "string": {"main": "import lib\ngetattr(lib, 'go')(lambda: 0)"},
    "computed name": {"main": "import lib\nheld = lib\ngetattr(held, 'g' + 'o')(lambda: 0)"},
    "f-string": {"main": "import lib\nprint(f'{lib.go(lambda: 0)} (')"},
    "default": {"main": "import lib\ndef f(x=lib.go(lambda: 0)):\n    pass\nprint()"},
    "class body": {"main": "import lib\nclass A:\n    x = lib.go(lambda: 0)\nprint()"},
    "base class": {
        "main": "import base\nclass B(base.A):\n    pass\nB().start(lambda: 0)",
        "base": "import lib\nclass A:\n    def start(self, f):\n        lib.go(f)",
    },
    "registry": {
        "main": "import jobs\njobs.ALL[0](lambda: 0)",
        "jobs": """
            import lib
            ALL = []
            def keep(f):
                ALL.append(f)
            @keep
            def job(f):
                lib.go(f)
        """,
    },
    "registered method": {
        "main": "import jobs\njobs.ALL[0](None, lambda: 0)",
        "jobs": """
            import lib
            ALL = []
            def keep(f):
                ALL.append(f)
            class Jobs:
                @keep
                def job(self, f):
                    lib.go(f)
        """,
    },
    "late import": {"main": "def main():\n    import lib\n    lib.go(lambda: 0)\nmain()"},
    "module by name": {"main": "import importlib\nimportlib.import_module('lib').go(lambda: 0)"},
    "submodule": {
        "main": "import lib, pkg\npkg.inner.run(lambda: 0)",
        "pkg/__init__": "",
        "pkg/inner": "import lib\ndef run(f):\n    lib.go(f)",
    },
    "globals": {"main": "import lib\ndef job():\n    lib.go(lambda: 0)\nglobals()['j' + 'ob']()"},
    "dot on its own line": {"main": "import lib\n(lib.\n  go)(lambda: 0)"},
    "after a main block": {
        "main": "import early\nprint()",
        "early": "import lib\nif __name__ == '__main__':\n    pass\nelse:\n    lib.go(lambda: 0)",
    },
    "a helper of another file": {
        "main": "from outer import run\nrun(lambda: 0)",
        "outer": "from lib import go\ndef inner(f):\n    go(f)\ndef run(f):\n    inner(f)",
    },
    "beside a namesake": {
        "main": "import psutil, multiprocessing as not_psutil\npsutil.Process()\n"
        "not_psutil.Process(target=lambda: 0).start()"
    },
    "another spelling": {
        "main": "import torch_geometric.loader\n"
        "list(torch_geometric.loader.DataLoader([1], num_workers=2, collate_fn=lambda rows: 0))"
    },
    "handed over": {
        "main": "import multiprocessing, helper\nhelper.run(multiprocessing, lambda: 0)",
        "helper": "def run(ctx, f):\n    ctx.Process(target=f).start()",
    },
}
UNUSED = "\ndef unused():\n    {}\n"
BROKEN = {
    "in a body that never runs": LIBRARY + UNUSED.format("x = = 1"),
    "for libcst alone": LIBRARY.replace("    mp.Process", "    (x): int = 1\n    mp.Process"),
    "by its depth": LIBRARY + UNUSED.format("[" * 300 + "]" * 300),
}


def outcome(folder, shortcuts):
    workspace = replace(Workspace.around([folder]), shortcuts=shortcuts)
    return check(workspace, Settings(), traces=True)


def written(folder, files):
    (folder / ".git").mkdir()
    for name, text in {"lib": LIBRARY, **files}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.py").write_text(textwrap.dedent(text) + "\n")
    return folder


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda p: p.relative_to(FIXTURES).as_posix())
def test_fixtures_give_the_same(program, tmp_path):
    (tmp_path / ".git").mkdir()
    folder = shutil.copytree(program, tmp_path / "program")
    assert outcome(folder, Shortcut.ALL) == outcome(folder, Shortcut.NONE)


@pytest.mark.parametrize("way", ROUNDABOUT)
def test_a_roundabout_launch_is_not_taken_for_idle(way, tmp_path):
    folder = written(tmp_path, ROUNDABOUT[way])
    slow = outcome(folder, Shortcut.NONE)
    assert "TMP202" in {finding.code for finding in slow.findings}
    assert outcome(folder, Shortcut.ALL) == slow


@pytest.mark.parametrize("how", BROKEN)
@pytest.mark.parametrize("call", ["go(print)", "idle()"])
def test_a_broken_launcher_is_reported(how, call, tmp_path):
    folder = written(tmp_path, {"lib": BROKEN[how], "main": f"import lib\nlib.{call}"})
    fast = outcome(folder, Shortcut.ALL)
    assert [finding.code for finding in fast.findings] == ["TMP001"]
    assert fast == outcome(folder, Shortcut.NONE)


def test_a_gate_that_turns_a_launch_away_shows_as_a_difference(tmp_path, monkeypatch):
    folder = written(tmp_path, ROUNDABOUT["alias"])
    monkeypatch.setattr(Gate, "is_suspect", lambda *_: False)
    assert outcome(folder, Shortcut.NONE).findings and not outcome(folder, Shortcut.ALL).findings


def test_in_a_large_package_a_method_name_alone_makes_no_program(tmp_path, monkeypatch):
    users = """
        import lib
        class Job:
            def close(self):
                lib.go(print)
        def sure():
            Job().close()
        def unsure(file):
            file.close()
    """
    project = written(tmp_path, {"users": users})

    def chosen():
        return EntryPoints(index_of(Workspace.around([project]), Settings())).functions()

    assert [each.function for each in chosen()] == ["sure", "unsure", "close", "go"]
    monkeypatch.setattr(callers, "LARGE_PACKAGE", 100)
    assert [each.function for each in chosen()] == ["sure", "close", "go"]


@pytest.mark.parametrize(
    "idle",
    [
        "import lib\nlib.idle()",
        "import busy\ndef main():\n    pass\nmain()",
        "import lib, psutil\npsutil.Process()",
        "import lib\nprint(list['go'])",
        "import multiprocessing\nmultiprocessing.get_context('spawn').Lock()",
    ],
)
def test_an_idle_script_is_not_run(idle, tmp_path):
    busy = "import lib\ndef main():\n    lib.go(print)\nif __name__ == '__main__':\n    main()"
    scripts = {"idle": idle, "busy": busy}
    index = index_of(Workspace.around([written(tmp_path, scripts)]), Settings())
    assert [each.program.path.stem for each in survey(index).results if each.steps] == ["busy"]


def test_a_project_without_launch_words_imports_no_analysis(tmp_path):
    (tmp_path / "main.py").write_text("import torch\nprint(torch.zeros(1))\n")
    probe = "import sys, torchmp_lint.cli as c; c.main(['.']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], cwd=tmp_path, text=True)
    assert not {"libcst", "rich", "torchmp_lint.interpreter"} & set(loaded.split())


def test_a_script_is_run_once_it_is_no_longer_idle(tmp_path, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    written(tmp_path, {"main": "import lib, helper\nhelper.run(lib.idle)"})
    launching = "import lib\ndef run(work):\n    lib.go(lambda: 0)\n"
    seen = []
    for text in (None, "def run(work):\n    pass\n", launching):
        if text:
            (tmp_path / "helper.py").write_text(text)
        report = torchmp_lint.check(tmp_path, isolated=True, cache=cache)
        seen.append("TMP201" in {finding.code for finding in report})
    assert seen == [False, False, True]
