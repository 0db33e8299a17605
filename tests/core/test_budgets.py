"""Each bound on the work of one program is in force, and loses no more than it says."""

import textwrap

import pytest

import torchmp_lint
from torchmp_lint.driver import scheduling
from torchmp_lint.index import callers
from torchmp_lint.interpreter import budget, heap
from torchmp_lint.interpreter.language import functions

HEAD = """
def gradient():
    torch.ones(1, requires_grad=True).sum().backward()

def launch(*_):
    mp.Process(target=gradient).start()  # expect: TMP101
"""
PADDING = "".join(f"    total = total + len(str(total)) * {n}\n" for n in range(12))
MAIN = 'if __name__ == "__main__":\n    gradient()\n'


@pytest.fixture
def followed(monkeypatch):
    """The name of each function that is run. Past a limit the test fails, and so cannot hang."""
    names, bind = [], functions._bind

    def counting(m, function, given, scope):
        names.append(function.code.name)
        assert len(names) < 20_000
        bind(m, function, given, scope)

    monkeypatch.setattr(functions, "_bind", counting)
    return names


def fan_out(depth, argument=""):
    calls = (f"def f{n}(x):\n" + f"    f{n + 1}({argument})\n" * 2 for n in range(depth))
    return f"{HEAD}{''.join(calls)}f{depth} = launch\n{MAIN}    f0(0)\n"


@pytest.mark.parametrize("argument", ["x", "[x]", "nn.Linear(1, 1)"])
def test_calls_that_fan_out_cost_little_and_keep_their_finding(program, followed, argument):
    program(fan_out(60, argument)).assert_as_marked()
    assert len(followed) < 4_000


def test_late_in_a_long_run_only_the_calls_that_can_matter_are_followed(
    program, followed, monkeypatch
):
    helpers = f"def idle(total):\n{PADDING}def busy(total):\n{PADDING}    launch()\n"
    made = program(f"{HEAD}{helpers}{MAIN}    idle(0)\n    busy(0)\n")
    made.assert_as_marked()
    assert {"idle", "busy"} <= set(followed)
    followed.clear()
    monkeypatch.setattr(budget, "SUMMARISE_AFTER", 0)
    made.assert_as_marked()
    assert "busy" in followed and "idle" not in followed


def test_a_dataset_is_built_in_full_however_late(program, monkeypatch):
    monkeypatch.setattr(budget, "SUMMARISE_AFTER", 0)
    padding = textwrap.indent(PADDING, "    ")
    rows = f"class Rows(Dataset):\n    def __init__(self, total):\n{padding}"
    kept = "        self.step = lambda row: row\n"
    loader = "    list(DataLoader(Rows(0), num_workers=2))  # expect: TMP202\n"
    program(f'{rows}{kept}if __name__ == "__main__":\n{loader}').assert_as_marked()


@pytest.mark.parametrize(("given", "mark"), [("", ""), (", True", "# expect: TMP202")])
def test_a_data_module_is_built_in_full_however_late(program, monkeypatch, given, mark):
    monkeypatch.setattr(budget, "SUMMARISE_AFTER", 0)
    program(f"""
class Data:
    def __init__(self, total, scales=False):
{textwrap.indent(PADDING, "    ")}
        self.scales = scales

    def train_dataloader(self):
        collate = (lambda rows: rows) if self.scales else None
        return DataLoader([1], num_workers=2, collate_fn=collate)  {mark}

if __name__ == "__main__":
    list(Data(0{given}).train_dataloader())
""").assert_as_marked()


def test_a_call_that_is_handed_a_launch_is_followed_however_late(program, monkeypatch):
    monkeypatch.setattr(budget, "SUMMARISE_AFTER", 0)
    helper = f"def timed(action, total):\n{PADDING}    action()\n"
    program(f"{HEAD}{helper}{MAIN}    timed(launch, 0)\n").assert_as_marked()


def test_a_program_past_its_budget_does_not_call_a_noqa_unused(program, monkeypatch):
    text = (
        HEAD.replace("expect:", "noqa:") + MAIN + "    nn.Linear(1, 1)\n" * 100 + "    launch()\n"
    )
    made = program(text + "    print()  # noqa: TMP301\n")
    assert [each.code for each in made.findings()] == ["TMP002"]
    monkeypatch.setattr(budget, "STEPS", 50)
    report = torchmp_lint.check(made.folder, isolated=True)
    assert report.cut_short and not report.findings


def test_calls_into_a_large_package_are_summarised_sooner(program, followed, monkeypatch):
    library = f"""
import multiprocessing as mp

def idle(total):
{PADDING}
def started(action):
{PADDING.replace("total", "count")}
    def start(self):
        mp.Process(target=self.target).start()  # expect: TMP101
        action(self)
    return start

{"count = [0]; " * 200}
class Job:
    def __init__(self, target):
        self.target = target

    @started
    def run(self):
        pass
"""
    main = "import big\n" + HEAD.partition("def launch")[0] + f"def own(total):\n{PADDING}{MAIN}"
    main += (
        "    nn.Linear(1, 1)\n" * 200 + "    own(0)\n    big.idle(0)\n    big.Job(gradient).run()\n"
    )
    made = program(main, big_dir___init__=library)
    made.assert_as_marked()
    assert "idle" in followed
    followed.clear()
    monkeypatch.setattr(callers, "LARGE_PACKAGE", 100)
    made.assert_as_marked()
    assert "own" in followed and "idle" not in followed


HIDDEN = {
    "by a wrapper": """
def started(method):
    def wrapper(self):
        self.begin()
        method(self)
    return wrapper

class Base:
    def rollout(self, total):
{inner}
        self.step()

class Job(Base):
    def begin(self):
        launch()

    @started
    def step(self):
        pass
""",
    "by the choice of a class": """
class Quiet(mp.Process):
    pass

def chosen(total):
{outer}
    return Quiet

class Job:
    def rollout(self, total):
        chosen(total)(target=gradient).start()  # expect: TMP101
""",
}


@pytest.mark.parametrize("how", HIDDEN)
def test_a_hidden_launch_is_followed_however_late(program, how, monkeypatch):
    monkeypatch.setattr(budget, "SUMMARISE_AFTER", 0)
    monkeypatch.setattr(callers, "LARGE_PACKAGE", 0)
    code = HIDDEN[how].format(outer=PADDING, inner=textwrap.indent(PADDING, "    "))
    head = HEAD if "launch()" in code else HEAD.partition("def launch")[0]
    main = f"import job\n{MAIN}    job.Job().rollout(0)\n".replace("gradient", "job.gradient")
    imports = "import torch\nimport torch.multiprocessing as mp\n"
    program(main, job=imports + head + code).assert_as_marked()


def test_a_large_packages_late_launch_is_left_to_the_function_that_makes_it(program, monkeypatch):
    monkeypatch.setattr(budget, "LARGE_LAUNCHES_UNTIL", 200)
    monkeypatch.setattr(callers, "LARGE_PACKAGE", 100)
    main = (
        f"import big\nfrom big import gradient, torch\n{MAIN}"
        + "    torch.ones(1)\n" * 200
        + "    big.launch()\n"
    )
    made = program(main, big_dir___init__="import multiprocessing as mp\nimport torch\n" + HEAD)
    made.assert_as_marked()
    assert not torchmp_lint.check(made.folder, isolated=True).unfollowed
    monkeypatch.setattr(budget, "LARGE_LAUNCHES_UNTIL", 0)
    [launch] = torchmp_lint.check(made.folder, isolated=True).unfollowed
    assert "very large package" in launch.reason


def test_each_trainer_that_a_script_may_choose_is_followed_like_the_first(program, monkeypatch):
    monkeypatch.setattr(budget, "SUMMARISE_AFTER", 600)
    work = "    torch.ones(1)\n" * 100
    trainers = "".join(
        f"def {name}():\n{work}    warm(0)\n"
        "    mp.Process(target=convolve).start()  # expect: TMP104\n"
        for name in "abcd"
    )
    choice = "el".join(f"if sys.argv[1] == '{name}':\n        {name}()\n    " for name in "abcd")
    helpers = "def convolve():\n    nn.Conv2d(3, 3, 3)(torch.ones(1, 3, 64, 64))\n"
    helpers += f"def warm(total):\n{PADDING}    convolve()\n"
    main = f"if __name__ == '__main__':\n    {choice}"
    program(f"import sys\n{helpers}{trainers}{main}").assert_as_marked()


def test_a_fix_is_withheld_if_too_many_programs_run_its_code(program, monkeypatch):
    script = "from shared import *\n" + MAIN + "    launch()\n"
    shared = "import torch\nimport torch.multiprocessing as mp\n" + HEAD
    made = program(script, other=script, shared=shared)
    assert made.findings()[0].fix is not None
    monkeypatch.setattr(budget, "FIX_STEPS", 10)
    made.assert_withheld("TMP101", "2 programs run this code")


def test_a_trainer_keeps_its_model_however_late_it_is_made(program, monkeypatch):
    monkeypatch.setattr(budget, "SUMMARISE_AFTER", 0)
    padding = textwrap.indent(PADDING, "    ")
    program(f"""
class Trainer:
    def __init__(self, model, total):
{padding}
        self.parts = [model]

if __name__ == "__main__":
    model = nn.Linear(1, 1).cuda()
    for part in Trainer(model, 0).parts:
        part.cpu()
    mp.Process(target=print, args=(model,)).start()
""").assert_as_marked()


@pytest.mark.parametrize("has_worker", [False, True])
def test_a_large_packages_use_of_a_queue_is_followed_late_only_beside_a_worker(
    program, followed, monkeypatch, has_worker
):
    monkeypatch.setattr(budget, "LARGE_LAUNCHES_UNTIL", 300)
    monkeypatch.setattr(callers, "LARGE_PACKAGE", 100)
    main = 'import big\nif __name__ == "__main__":\n    jobs = mp.Queue()\n'
    main += "    mp.Process(target=lambda: jobs.get()).start()\n" * has_worker
    main += "    torch.ones(1)\n" * 200 + "    big.feed(jobs, 0)\n    mp.Pool()\n"
    program(main, big_dir___init__=f"def feed(jobs, total):\n{PADDING}    jobs.put(1)\n").findings()
    assert ("feed" in followed) == has_worker


def test_dictionaries_that_update_each_other_in_loops_stay_small(program, monkeypatch):
    sizes, note = [], heap.note_repeat

    def measuring(m, container, key, loops):
        note(m, container, key, loops)
        sizes.append(len((container.repeats or {}).get(key, ())))
        assert sizes[-1] < 1_000

    monkeypatch.setattr(heap, "note_repeat", measuring)
    merges = "    for _ in input():\n        a.update(b)\n        b.update(a)\n" * 40
    program(
        f"{HEAD}{MAIN}    a, b = {{'k': 1}}, {{'k': 2}}\n{merges}    launch()\n"
    ).assert_as_marked()
    assert max(sizes) == 40


def test_late_in_a_run_a_function_that_returns_its_configuration_keeps_it(program, monkeypatch):
    monkeypatch.setattr(budget, "SUMMARISE_AFTER", 0)
    made = program(
        f"import yaml\ndef restore(settings, total):\n{PADDING}    return settings, total\n"
        "settings, _ = restore(yaml.safe_load(open('a.yaml')), 0)\n"
        "list(DataLoader([1], num_workers=settings['n']))\n"
    )
    (made.folder / "a.yaml").write_text("n: 0")
    assert made.findings() == ()


@pytest.mark.parametrize(
    "wrap",
    [
        "nn.Sequential(x, nn.ReLU())",
        "functools.partial(x, 1)",
        "elsewhere.Wrap(copy.deepcopy(x))",
        "datasets.concatenate_datasets([x, datasets.load_dataset('a').with_transform(launch)])",
        "OmegaConf.create({'a': x, 'b': x})",
        "os.path.join(x, x)",
    ],
)
def test_a_value_that_is_wrapped_again_and_again_stays_within_the_budget(
    program, monkeypatch, wrap
):
    monkeypatch.setattr(budget, "STEPS", 20_000)
    first = {"nn": "nn.Linear(1, 1)", "os": "'a'"}.get(wrap[:2], "launch")
    head = "import datasets, elsewhere, functools, os\nfrom omegaconf import OmegaConf\n"
    lines = f"    if input():\n        x = {wrap}\n" * 40
    made = program(f"{head}{HEAD}{MAIN}    launch()\n    x = {first}\n{lines}    x(1)\n")
    made.assert_as_marked()


@pytest.mark.parametrize(("size", "codes"), [(10, ["TMP101"]), (1_000_000, [])])
def test_a_large_package_takes_no_start_method_from_its_scripts(program, monkeypatch, size, codes):
    monkeypatch.setattr(callers, "LARGE_PACKAGE", size)
    library = f"import torch, torch.multiprocessing as mp\n{HEAD}"
    made = program(
        "import jobs\nif __name__ == '__main__':\n    mp.set_start_method('spawn')",
        jobs=library.replace("def launch(*_):\n", "def launch(*_):\n    gradient()\n"),
    )
    assert [each.code for each in made.findings()] == codes


@pytest.mark.parametrize(("count", "found"), [(0, []), (2, ["TMP201"])])
def test_a_script_builds_a_large_packages_data_module_in_full(program, monkeypatch, count, found):
    monkeypatch.setattr(callers, "LARGE_PACKAGE", 100)
    library = f"""
import lightning, torch

class Data(lightning.LightningDataModule):
    def __init__(self, total, num_workers=0):
{textwrap.indent(PADDING, "    ")}
        self.save_hyperparameters()

    def train_dataloader(self):
        return torch.utils.data.DataLoader([1, 2], num_workers=self.hparams.num_workers)
"""
    main = "import big, lightning\n" + "nn.Linear(1, 1)\n" * 200
    main += f"lightning.Trainer().fit(nn.Linear(1, 1), datamodule=big.Data(0, {count}))\n"
    findings = program(main, big_dir___init__=library).findings()
    assert [each.code for each in findings] == found


@pytest.mark.parametrize(("name", "codes"), [("to_cpu", []), ("report", ["TMP501"])])
def test_a_move_is_followed_however_late(program, monkeypatch, name, codes):
    monkeypatch.setattr(budget, "SUMMARISE_AFTER", 0)
    made = program(f"""
class Rows(Dataset):
    def __init__(self):
        self.rows = torch.ones(9).cuda()
    def {name}(self, total):
{textwrap.indent(PADDING, "    ")}
        self.rows = self.rows.cpu()
    def __getitem__(self, i):
        return self.rows[i] * 2

if __name__ == "__main__":
    rows = Rows()
    rows.{name}(0)
    list(DataLoader(rows, num_workers=2))
""")
    assert [each.code for each in made.findings()] == codes


@pytest.mark.parametrize("kept", ["{}", "cycle({})"])
def test_a_long_call_that_makes_a_loader_is_followed_again(program, monkeypatch, kept):
    monkeypatch.setattr(budget, "SUMMARISE_AFTER", 0)
    made = kept.format("DataLoader([1], num_workers=2, collate_fn=lambda rows: rows)")
    text = f"""
def cycle(loader):
    while True:
        yield from loader
class Trainer:
  def prepare(self, total):
{PADDING * 3}
    self.batches = {made}
if __name__ == "__main__":
    sampling, training = Trainer(), Trainer()
    sampling.prepare(input())
    training.prepare(input())
    next(iter(training.batches))
"""
    assert [each.code for each in program(text).findings()] == ["TMP202"]


@pytest.mark.parametrize(("prefix", "run"), [("test", 2), ("train", 5)])
def test_only_two_long_tests_of_a_file_are_run(program, monkeypatch, prefix, run):
    monkeypatch.setattr(scheduling, "LONG_TEST", 0)
    tests = (f"def {prefix}_{n}():\n    mp.spawn(lambda rank: 1)\n" for n in range(5))
    report = torchmp_lint.check(program("".join(tests)).folder, isolated=True)
    assert (len(report.findings), len(report.unfollowed)) == (run, 5 - run)
