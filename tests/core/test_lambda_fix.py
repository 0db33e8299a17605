import subprocess
import sys
import textwrap

import pytest

import torchmp_lint

HEAD = """\
import multiprocessing as mp

def show(function):
    print(function(2))

def send(function):
    mp.Process(target=show, args=(function,)).start()

"""


@pytest.fixture
def sending(program):
    """A program without torch, so that lifting is the only fix."""

    def make(main, top=""):
        guarded = textwrap.indent(main, "    ")
        return program(f'{HEAD}{top}\nif __name__ == "__main__":\n{guarded}\n', raw=True)

    return make


def test_named_lambda_becomes_a_def_in_place(sending):
    sending("send(op)", "op = lambda x: x + 1\n").assert_fixed_to("def op(x):\n    return x + 1")


def test_a_noqa_for_assigning_it_goes_too(sending):
    made = sending("send(op)", "op = lambda x: x + 1  # noqa: E731\n")
    made.assert_fixed_to("def op(x):\n    return x + 1")
    assert "noqa" not in made.text()


def test_a_default_is_named_for_its_parameter(sending):
    made = sending("run()", "def run(scale=lambda x: x):\n    send(scale)\n")
    made.assert_fixed_to("def run(scale=_scale):")


def test_name_that_is_bound_again_is_not_the_defs(sending):
    sending("send(first)", "op = lambda x: x\nfirst = op\nop = None\n").assert_fixed_to("op = _op")


def test_annotation_is_kept(sending):
    sending("send(op)", "op: object = lambda x: x\n").assert_fixed_to("op: object = _op")


@pytest.mark.parametrize("line", ["", "assert(1 if pick else 'if(')"])
def test_a_keyword_may_stand_next_to_a_bracket(sending, line):
    made = sending("send(pick())", f"def pick():\n    {line}\n    return(lambda x: x)\n")
    (finding,) = made.findings()
    assert finding.trace[0].calls[-1].text == "lambda x: x"


def test_name_is_never_one_that_a_class_mangles(sending):
    made = sending("Job()", "class Job:\n    def __init__(self):\n        _ = send(lambda x: x)\n")
    made.assert_fixed_to("_ = send(_function)")


def test_an_argument_is_not_named_for_its_process(sending):
    made = sending("p = mp.Process(target=show, args=(lambda x: x,))\np.start()")
    made.assert_fixed_to("p = mp.Process(target=show, args=(_function,))")


@pytest.mark.parametrize(
    ("main", "top"),
    [
        ("a, b = make(), make()\na.tag, b.tag = 1, 2\nsend(a)", "def make(): return lambda x: x"),
        (
            "log(lambda x: x)",
            "def log(function):\n    print(function.__name__)\n    send(function)",
        ),
        ("ops = [lambda x: x]\nprint([op.__name__ for op in reversed(ops)])\nsend(ops[0])", ""),
        ("op = lambda x: x\nprint(getattr(op, '__name__', ''))\nsend(op)", ""),
        ("op = lambda x: x\nprint(same(op).__name__)\nsend(op)", "def same(f): return f"),
        ("for op in {make(), make()}:\n    send(op)", "def make(): return lambda x: x"),
        ("print(list(globals()))\nsend(lambda x: x)", ""),
        ("print(dir())\nsend(lambda x: x)", ""),
        ("print(list(vars(sys.modules[__name__])))\nsend(lambda x: x)", "import sys"),
        ("print(f'{send(lambda x: x)=}')", ""),
        ("SCALE = 2\nsend(lambda x: scaled(x))", "SCALE = 1\ndef scaled(x): return x * SCALE"),
    ],
)
def test_lambda_stays_if_a_def_would_behave_otherwise(sending, main, top):
    sending(main, top).assert_withheld("TMP202", "needs torch")


@pytest.mark.parametrize(
    "ops", ["{lambda x: x, lambda x: x}", "{(f := lambda x: x): f, (g := lambda x: x): g}"]
)
def test_equal_lambdas_that_are_keys_stay_two(sending, ops):
    made = sending(f"mp.Process(target=print, args=({ops},)).start()")
    assert made.fix().count("def _function") == 2


def test_lambda_stays_in_a_module_that_another_lists(program):
    main = (
        f'import ops\n{HEAD}if __name__ == "__main__":\n    print(dir(ops))\n    send(ops.ALL[0])\n'
    )
    program(main, raw=True, ops="ALL = [lambda x: x]\n").assert_withheld("TMP202", "needs torch")


@pytest.mark.parametrize(
    "other", ["show.__name__", "type(mp).__name__", "globals()['show']", "vars(mp.Process())"]
)
def test_looking_at_other_things_keeps_the_fix(sending, other):
    sending(f"print({other})\nsend(lambda x: x)").assert_fixed_to("send(_function)")


@pytest.mark.parametrize(
    ("body", "other", "is_lifted"),
    [
        ("x * SCALE", "import joblib", False),
        ("x * SCALE", "from datasets import load_dataset", False),
        ("x * 2", "import dill\ndill.dumps(prep.make())", False),
        ("x * 2", "import joblib", True),
        ("x * SCALE", "", True),
    ],
)
def test_a_modules_lambda_stays_if_it_may_have_to_go_by_value(program, body, other, is_lifted):
    made = program(
        f"{HEAD}import prep\nif __name__ == '__main__':\n    send(prep.make())",
        raw=True,
        prep=f"SCALE = 2\ndef make():\n    return lambda x: {body}",
        other=f"import prep\n{other}",
    )
    assert [bool(each.fix) for each in made.findings()] == [is_lifted]


@pytest.mark.parametrize("ignored", ["'scale'", "'other'"])
def test_a_hyperparameter_stays_out_of_checkpoints(sending, ignored):
    top = f"""import lightning
class Data(lightning.LightningDataModule):
    def __init__(self, scale):
        self.save_hyperparameters(ignore={ignored})
        self.scale = scale
"""
    [finding] = sending("send(Data([lambda x: x]).scale)", top).findings()
    assert bool(finding.fix) == (ignored == "'scale'")


def test_a_lambda_stays_if_the_parent_may_set_what_it_reads(program):
    made = program(
        """
        import config

        if __name__ == "__main__":
            setattr(config, input(), 2)
            list(DataLoader([1], num_workers=2, collate_fn=lambda rows: rows[: config.SIZE]))
        """,
        config="SIZE = 6",
    )
    assert "lambda rows" in made.fix()


@pytest.mark.parametrize(
    ("top", "main"),
    [
        ("from absl.flags import FLAGS as C", "pass"),
        (
            "from omegaconf import OmegaConf\nC = OmegaConf.create({'scale': 1})",
            "C.merge_with_dotlist(['scale=3'])",
        ),
    ],
)
def test_lambda_stays_if_only_the_parent_has_its_settings(sending, top, main):
    made = sending(f"{main}\nsend(lambda x: x * C.scale)", top)
    made.assert_withheld("TMP202", "needs torch")


@pytest.mark.parametrize(
    ("value", "is_lifted"), [("FIXED", True), ("SIZE", False), ("to_absolute_path('a')", False)]
)
def test_a_lambda_that_reads_the_parents_state_is_not_lifted(program, value, is_lifted):
    made = program(f"""
        from hydra.utils import to_absolute_path
        FIXED = SIZE = 1

        def grow():
            global SIZE
            SIZE += 1

        if __name__ == "__main__":
            list(DataLoader([1], num_workers=1, collate_fn=lambda rows: {value}))
    """)
    (finding,) = made.findings()
    assert ("make the lambda a function" in finding.fix.message) == is_lifted


@pytest.mark.parametrize(("place", "is_lifted"), [("top", True), ("main", False)])
def test_a_lambda_stays_if_a_spawned_worker_would_have_another_dtype(program, place, is_lifted):
    lines = {"top": "", "main": "", place: "torch.set_default_dtype(torch.float64)"}
    made = program(f"""
        {lines["top"]}
        if __name__ == "__main__":
            {lines["main"]}
            list(DataLoader([1], num_workers=1, collate_fn=lambda rows: torch.ones(2)))
    """)
    (finding,) = made.findings()
    assert ("make the lambda a function" in finding.fix.message) == is_lifted


SAVING = """
import lightning

class Module(lightning.LightningModule):
    def __init__(self, collate=None):
        super().__init__()
        self.save_hyperparameters()

def collator():
    return lambda rows: rows
"""


@pytest.mark.parametrize(
    ("line", "other", "is_lifted"),
    [
        ("pass", "lightning.Trainer().fit(parts.Module(parts.collator()))", False),
        ("getattr(parts, input())(collate)", "pass", False),
        ("pass", "lightning.Trainer().fit(parts.Module(), parts.collator())", True),
    ],
)
def test_a_lambda_stays_if_any_script_may_save_it_as_a_hyperparameter(
    program, line, other, is_lifted
):
    made = program(
        f"""
        import parts

        if __name__ == "__main__":
            collate = parts.collator()
            {line}
            list(DataLoader([1], num_workers=1, collate_fn=collate))
        """,
        parts=SAVING,
        train=f"import lightning, parts\nif __name__ == '__main__':\n    {other}",
    )
    (finding,) = made.findings()
    assert ("make the lambda a function" in finding.fix.message) == is_lifted


SCALED = """
import json, random
import shared

class Config:
    scale = 1

class Rows(Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return index * {read}

def main():
    {change}
    print(list(DataLoader(Rows(), num_workers=1, collate_fn=lambda rows: rows)))

if __name__ == "__main__":
    main()
"""
SHARED = "import random\nOPTIONS = dict(scale=1)\nDRAWN = random.random()"
CHANGES = [
    ("shared.OPTIONS['scale']", "shared.OPTIONS['scale'] = 5"),
    ("Config.scale", "[setattr(Config, k, v) for k, v in json.loads('{\"scale\": 5}').items()]"),
]


@pytest.mark.parametrize(("read", "change"), [*CHANGES, ("shared.DRAWN", "pass")])
def test_a_lambda_stays_if_a_spawned_worker_would_compute_something_else(program, read, change):
    made = program(SCALED.format(read=read, change=change), shared=SHARED)
    torchmp_lint.fix(made.folder, isolated=True)
    assert "collate_fn=lambda rows" in made.text()


def test_a_lambda_is_lifted_beside_a_global_that_stays_as_it_is(program):
    made = program(SCALED.format(read="shared.OPTIONS['scale']", change="pass"), shared=SHARED)
    assert "lambda" not in made.fix()


@pytest.mark.executes
@pytest.mark.parametrize(("read", "change"), CHANGES)
def test_the_context_carries_what_a_lifted_lambda_would_lose(program, read, change):
    made = program(SCALED.format(read=read, change=change), shared=SHARED)
    assert "get_context" in made.fix()
    output = subprocess.check_output([sys.executable, "main.py"], cwd=made.folder, text=True)
    assert output == "[[0], [5]]\n"


@pytest.mark.parametrize("table", ["OWN", "shared.OPTIONS"])
@pytest.mark.parametrize(("value", "is_lifted"), [("random.random()", False), ("2", True)])
def test_a_lambda_stays_if_the_import_fills_a_table_at_random(program, table, value, is_lifted):
    main = SCALED.format(read=f"{table}['scale']", change="pass").replace(
        "class Config:", f"OWN = {{}}\n{table}['scale'] = {value}\n\nclass Config:"
    )
    made = program(main, shared=SHARED)
    torchmp_lint.fix(made.folder, isolated=True)
    assert ("lambda" not in made.text()) == is_lifted
