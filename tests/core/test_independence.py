"""A program's result is its own: other files, other paths and the order of work never change it."""

import pytest

import torchmp_lint
from torchmp_lint.driver.analyser import Analyser
from torchmp_lint.driver.indexing import index_of
from torchmp_lint.index.entry_points import Program
from torchmp_lint.interpreter import budget
from torchmp_lint.interpreter.language import imports
from torchmp_lint.settings.schema import Settings
from torchmp_lint.source.workspace import Workspace

LARGE = "".join(f"def f{n}(x):\n    return [x, {n}]\nv{n} = f{n}({n})\n" for n in range(400))
TRAIN = """
    import torch
    import torch.multiprocessing as mp

    def gradient():
        torch.ones(1, requires_grad=True).sum().backward()

    def launch():
        mp.Process(target=gradient).start()
"""
MAIN = """
    import large, train

    if __name__ == "__main__":
        train.gradient()
        train.launch()
"""
IDLE = 'import large, train\nif __name__ == "__main__":\n    train.launch()\n'
STATE = """
    import torch.multiprocessing as mp

    jobs = {"work": print}

    class Settings:
        method = "fork"

    def launch():
        mp.get_context(Settings.method).Process(target=jobs["work"]).start()
"""
CHANGES_STATE = """
    import state

    if __name__ == "__main__":
        state.jobs["work"] = lambda: 0
        state.Settings.method = "spawn"
        state.launch()
"""


def places(*paths):
    report = torchmp_lint.check(paths, isolated=True)
    assert not report.cut_short
    return [(each.code, each.location.path.name, each.location.start.row) for each in report]


def test_imports_and_other_scripts_spend_none_of_a_programs_budget(program, monkeypatch):
    monkeypatch.setattr(budget, "STEPS", 500)
    monkeypatch.setattr(budget, "SUMMARISE_AFTER", 500)
    large = "\n".join(f"import large{n}" for n in range(10))
    small = {f"large{n}": LARGE[: LARGE.index("def f40(")] for n in range(10)}
    made = program(MAIN, raw=True, large=large, train=TRAIN, **small)
    assert places(made.folder) == [("TMP101", "train.py", 8)]
    for n in range(120):
        (made.folder / f"idle{n}.py").write_text(IDLE)
    assert places(made.folder) == places(made.folder / "main.py") == [("TMP101", "train.py", 8)]


@pytest.mark.parametrize("name", ["latest.py", "test_main.py", "contest/run.py"])
def test_a_scripts_name_means_nothing(program, name):
    made = program(MAIN, raw=True, large=LARGE, train=TRAIN)
    (made.folder / name).parent.mkdir(exist_ok=True)
    (made.folder / "main.py").rename(made.folder / name)
    assert places(made.folder) == [("TMP101", "train.py", 8)]


def test_a_top_level_is_interpreted_once_for_all_programs(program, monkeypatch):
    run, ran = imports.run_module, []
    monkeypatch.setattr(
        imports, "run_module", lambda m, module: (ran.append(module.unit.path.name), run(m, module))
    )
    made = program(MAIN, raw=True, large=LARGE, train=TRAIN, a=IDLE, b=IDLE)
    assert places(made.folder)
    assert ran.count("large.py") == 1 and {"a.py", "b.py", "main.py"} <= set(ran)


def test_one_program_never_sees_what_another_did_to_a_module(program):
    main = 'import state\nif __name__ == "__main__":\n    state.launch()\n'
    folder = program(main, raw=True, state=STATE, other=CHANGES_STATE).folder

    def results(*names):
        analyser = Analyser(index_of(Workspace.around([folder]), Settings()), traces=True)
        return {name: analyser.result(Program(folder / f"{name}.py")) for name in names}

    alone = results("main") | results("other")
    assert [each.code for each in alone["other"].findings] == ["TMP202"]
    assert not alone["main"].findings
    assert results("main", "other") == results("other", "main") == alone


def test_a_result_names_what_it_read_and_what_it_did_not_find(program):
    folder = program("import absent\n" + IDLE, raw=True, large="", train=TRAIN, apart=IDLE).folder
    analyser = Analyser(index_of(Workspace.around([folder]), Settings()))
    result = analyser.result(Program(folder / "main.py"))
    assert {path.name for path in result.inputs} == {"main.py", "large.py", "train.py"}
    assert "absent" in result.unresolved
