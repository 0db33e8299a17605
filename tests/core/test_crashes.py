"""A finding behind an unrelated bug is a near miss. Each script is run, to see what it raises."""

import subprocess
import sys
import textwrap

import pytest

import torchmp_lint
from torchmp_lint.models.tables.collectives import WRAPPER_ATTRIBUTES, WRAPPER_PREFIXES

SCRIPT = """
import contextlib, multiprocessing, sys
import tools

{before}
multiprocessing.get_context("fork").Pool(1).map(lambda n: n, [1])
"""
TOOLS = """
def scale(value, factor): ...
def setup(): scale(1)
def unless(skip):
    if skip:
        if skip > 0:
            return
    scale(1)
def configured(cls): return lambda value: cls(value, 2)
class Model:
    def __init__(self, width, depth): ...
"""


def outcome(program, before):
    made = program(SCRIPT.format(before=before), raw=True, tools=TOOLS)
    run = subprocess.run(
        [sys.executable, "main.py"], cwd=made.folder, capture_output=True, text=True, check=False
    )
    return torchmp_lint.check(made.folder, isolated=True), run.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("before", "error", "reason"),
    [
        ("from tools import length", "ImportError", "tools.py has no `length`"),
        ("tools.scale(1, 2, 3)", "TypeError", "takes 2 positional arguments and is given 3"),
        ("tools.scale(1, 2, by=3)", "TypeError", "has no parameter `by`"),
        ("tools.setup()", "TypeError", "tools.py:2 raises first"),
        ("tools.Model(1)", "TypeError", "is not given its parameter `depth`"),
    ],
)
def test_a_bug_that_always_comes_first_is_named(program, before, error, reason):
    report, raised = outcome(program, before)
    assert raised.startswith(error)
    assert not report.findings
    assert [reason in each.message for each in report.near_misses] == [True]


@pytest.mark.parametrize(
    "before",
    [
        "if sys.argv[1:]:\n    tools.setup()",
        "sys.argv[1:] and tools.setup()",
        "for _ in sys.argv[1:]:\n    tools.setup()",
        "tools.unless(len(sys.argv))",
        "try:\n    from tools import length\nexcept ImportError:\n    pass",
        "tools.length = 1\nfrom tools import length",
        "setattr(tools, 'LENGTH'.swapcase(), 1)\nfrom tools import length",
        "tools.scale(*sys.argv, 2)",
        "tools.scale.__defaults__ = (2,)\ntools.scale(1)",
        "async def later(): tools.setup()\nlater().close()",
        "class Mixed(dict, tools.Model): ...\nMixed(a=1)",
        "class Made(tools.Model):\n    def __new__(cls, width): ...\nMade(1)",
        "def floor(): ...\nfrom math import *\nfloor(1)",
        "@contextlib.contextmanager\ndef quiet():\n    try: yield\n    except TypeError: pass\n"
        "@quiet()\ndef start(): tools.setup()\nstart()",
        "[tools.scale, print][len(sys.argv)](1)",
        "@tools.configured\nclass Small(tools.Model): ...\nSmall(1)",
    ],
)
def test_a_run_that_gets_there_keeps_the_finding(program, before):
    report, raised = outcome(program, before)
    assert "pickle" in raised
    assert [each.code for each in report.findings] == ["TMP202"]


def test_an_item_of_a_with_comes_before_its_body(program):
    made = program("""
        class Camera(mp.Process):
            def __init__(self, path):
                super().__init__()
            def __enter__(self): ...

        if __name__ == "__main__":
            with Camera(device=0):
                mp.spawn(lambda rank: rank)
    """)
    report = torchmp_lint.check(made.folder, isolated=True)
    assert ["has no parameter `device`" in each.message for each in report.near_misses] == [True]


def test_a_module_that_is_missing_may_be_built(program):
    made = program(SCRIPT.format(before="import parts.kernels"), raw=True, parts_dir___init__="")
    assert [each.code for each in made.findings()] == ["TMP202"]


TRAINER = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(2, 2)

    def encode(self, x):
        return self.layer(x)

model = DDP(Net())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.ones(4, 2):
    with torch.autocast("cpu"):
        loss = {model}.encode(x).sum()
    loss.backward()
    optimizer.step()
"""


def test_a_wrapper_has_none_of_its_models_methods_so_they_bypass_nothing(job):
    made = job(TRAINER.format(model="model"))
    report = torchmp_lint.check(made.folder, isolated=True)
    assert not report.findings
    assert ["the DDP wrapper has no `encode`" in e.message for e in report.near_misses] == [True]
    (made.folder / "main.py").write_text(made.text().replace("model.enc", "model.module.enc"))
    assert [each.code for each in made.findings()] == ["TMP606"]


@pytest.mark.parametrize(
    ("wrap", "is_hidden"),
    [
        ("model = accelerator.prepare(model)", True),
        ("model = accelerator.prepare_model(model, evaluation_mode=True)", False),
        ("model = accelerator.prepare(model.requires_grad_(False))", False),
        ("model = Accelerator(**json.load(sys.stdin)).prepare(model)", False),
        ("model = DDP(model); model.register_buffer('in_features', torch.ones(1))", False),
        ("model = DDP(model); model.add_module('module', model)", True),
    ],
)
def test_only_a_sure_ddp_wrapper_surely_lacks_an_attribute(job, wrap, is_hidden):
    made = job(f"""
import json, sys
from accelerate import Accelerator

accelerator = Accelerator()
model = nn.Linear(2, 2)
{wrap}
print(model.in_features)
if dist.get_rank() == 0:
    dist.barrier()
""")
    assert [each.code for each in made.findings()] == ([] if is_hidden else ["TMP601"])


def test_what_a_wrapper_lacks_hides_no_fault_of_a_run_with_one_rank(program):
    program("""
        from accelerate import Accelerator

        if __name__ == "__main__":
            model = Accelerator().prepare(nn.Linear(2, 2))
            print(model.in_features)
            list(DataLoader([1], num_workers=2, collate_fn=lambda rows: rows))  # expect: TMP202
    """).assert_as_marked()


def test_the_table_holds_every_attribute_of_a_real_wrapper():
    script = """if True:
        import torch, torch.distributed as dist
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        wrapper = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        assert not hasattr(wrapper, "in_features")
        print(*dir(wrapper))
    """
    names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {each for each in names if not each.startswith(WRAPPER_PREFIXES)} == WRAPPER_ATTRIBUTES


@pytest.mark.parametrize(("parameters", "codes"), [("self", ["TMP101"]), ("self, rate", [])])
def test_a_call_means_the_methods_that_take_its_arguments(program, parameters, codes):
    made = program(f"""
        import sys

        def fit():
            torch.ones(1, requires_grad=True).backward()

        class Cold:
            def start(self): ...

        class Warm:
            def start({parameters}):
                fit()

        if __name__ == "__main__":
            [Cold(), Warm()][int(sys.argv[1])].start()
            mp.get_context("fork").Process(target=fit).start()
    """)
    assert [each.code for each in made.findings()] == codes


@pytest.mark.parametrize(("parameters", "codes"), [("self, rate", ["TMP101"]), ("self", [])])
def test_a_call_means_the_classes_that_take_its_arguments(program, parameters, codes):
    made = program(f"""
        import sys

        def fit():
            torch.ones(1, requires_grad=True).backward()

        class Cold:
            def __init__(self, rate): ...

        class Warm:
            def __init__({parameters}):
                self.loss = fit()

        if __name__ == "__main__":
            [Cold, Warm][int(sys.argv[1])](rate=1)
            mp.get_context("fork").Process(target=fit).start()
    """)
    assert [each.code for each in made.findings()] == codes


CHECKED = """
import argparse, contextlib, sys

class Rows(torch.utils.data.IterableDataset):
    def __init__(self, scale):
        self.scale = scale

    def __iter__(self):
        yield from map(self.scale, [1])

def check(args):
{check}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--negate", action="store_true")
    parser.add_argument("--quiet", action="store_true")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    check(args)
    rows = Rows((lambda n: -n) if args.negate else abs)
    print(*DataLoader(rows, num_workers=args.workers))
"""
BOTH = {"TMP202", "TMP502"}


@pytest.mark.parametrize(
    ("check", "refused"),
    [
        ("if args.negate and args.workers > 0:\n    raise ValueError", {"TMP202"}),
        ("if args.negate:\n    assert args.workers == 0", {"TMP202"}),
        ("if args.workers and args.negate:\n    parser.error('no')", {"TMP202"}),
        ("if not args.negate:\n    return\nif args.workers:\n    sys.exit('no')", {"TMP202"}),
        ("assert args.workers <= 1", {"TMP502"}),
        ("assert not args.workers", BOTH),
        ("assert args.workers <= 8", set()),
        ("if args.negate and args.quiet:\n    raise ValueError", set()),
        ("if args.quiet:\n    return\nassert not args.workers", set()),
        ("for _ in sys.argv[1:]:\n    assert not args.workers", set()),
        ("for _ in sys.argv:\n    if args.quiet:\n        return\nassert not args.workers", set()),
        ("try:\n    assert not args.workers\nexcept AssertionError:\n    pass", set()),
        ("raise NotImplementedError", set()),
        ("if args.workers:\n    for _ in sys.argv:\n        return\n    raise OSError", set()),
        ("if args.workers:\n    with contextlib.suppress(OSError):\n        raise OSError", set()),
    ],
)
def test_a_run_that_the_program_refuses_is_a_near_miss(program, check, refused):
    made = program(CHECKED.format(check=textwrap.indent(check, "    ")))
    report = torchmp_lint.check(made.folder, isolated=True)
    assert {each.code for each in report.findings} == BOTH - refused
    assert {each.code for each in report.near_misses if "refuses" in each.message} == refused


@pytest.mark.parametrize(
    ("size", "codes"), [("== 1", []), ("== 8", ["TMP601"]), ("> 1", ["TMP601"])]
)
def test_a_job_that_refuses_several_ranks_has_none_to_wait_for(job, size, codes):
    made = job(f"""
def check():
    assert dist.get_world_size() {size}

check()
if rank == 0:
    dist.barrier()
""")
    assert [each.code for each in made.findings()] == codes


@pytest.mark.parametrize(
    "wrap",
    [
        "model = DDP(Net()) if input() else Net()",
        "model = accelerate.Accelerator(**vars(os)).prepare(Net())",
    ],
)
def test_a_method_that_is_called_on_a_wrapper_lets_no_replicas_drift(job, wrap):
    code = "import accelerate" + TRAINER.replace("model = DDP(Net())", wrap)
    assert not job(code.format(model="model")).findings()


@pytest.mark.parametrize(("keyword", "is_hidden"), [("device", True), ("path", False)])
def test_a_fault_inside_a_call_whose_arguments_do_not_fit(program, keyword, is_hidden):
    made = program(f"""
        def record(path=None):
            mp.spawn(lambda rank: rank)

        if __name__ == "__main__":
            record({keyword}=input() if input() else None)
    """)
    report = torchmp_lint.check(made.folder, isolated=True)
    assert (len(report.near_misses), len(report.findings)) == (is_hidden, not is_hidden)


@pytest.mark.parametrize(("keyword", "mark"), [("path", "# expect: TMP202"), ("port", "")])
def test_a_process_whose_constructor_raises_is_never_started(program, keyword, mark):
    program(f"""
        class Camera(mp.Process):
            def __init__(self, path=None, transform=None):
                super().__init__()
                self.transform = transform

        def cameras(paths, transform):
            return [Camera({keyword}=each, transform=transform) for each in paths]  {mark}

        if __name__ == "__main__":
            for camera in cameras(input().split(), lambda frame: frame):
                camera.start()
    """).assert_as_marked()


@pytest.mark.parametrize(("keyword", "mark"), [("size", "# expect: TMP202"), ("preset", "")])
def test_a_partial_function_refuses_a_keyword_as_its_function_does(program, keyword, mark):
    program(f"""
        from functools import partial

        def build(task, size=1):
            return nn.Linear(size, 1)

        build_forecast = partial(build, task="forecast")

        if __name__ == "__main__":
            build_forecast({keyword}=2)
            mp.spawn(lambda rank: rank)  {mark}
    """).assert_as_marked()


@pytest.mark.parametrize(("keyword", "mark"), [("folder", "# expect: TMP202"), ("root", "")])
def test_a_data_module_refuses_a_keyword_that_its_constructor_lacks(program, keyword, mark):
    program(f"""
        import lightning

        class Data(lightning.LightningDataModule):
            def __init__(self, folder=None):
                super().__init__()

        if __name__ == "__main__":
            Data({keyword}="rows")
            mp.spawn(lambda rank: rank)  {mark}
    """).assert_as_marked()


def test_a_module_beside_the_script_cannot_import_relatively(program):
    made = program(
        SCRIPT.format(before="from rows import scale"),
        raw=True,
        tools=TOOLS,
        rows="from .tools import scale",
    )
    ran = subprocess.run(
        [sys.executable, "main.py"], cwd=made.folder, capture_output=True, check=False
    )
    assert b"no known parent package" in ran.stderr
    report = torchmp_lint.check(made.folder, isolated=True)
    assert not report.findings
    assert ["has a relative import" in each.message for each in report.near_misses] == [True]
