"""What a forked worker finds in place, and a spawned one has to be brought."""

import os
import subprocess
import sys
import textwrap

import pytest

import torchmp_lint.cli

from .pieces import CONTEXT, PLAIN_START, STANDARD, handing


@pytest.mark.parametrize(
    ("top", "main", "why"),
    [
        ("def work():\n    gradient(log)", "log = open('data')", "would lose `log`"),
        ("LOGS = {}\ndef work():\n    gradient(LOGS[0])", "LOGS[0] = open('data')", "would lose"),
        ("def work():\n    gradient(json)", "import json", "would lose `json`"),
        ("jobs = mp.Queue()\ndef work():\n    gradient(jobs)", "", "would lose `jobs`"),
        ("def work():\n    gradient(Net)", "class Net:\n    pass", "would lose `Net`"),
        ('log = open("log", "w")\nwork = gradient', "", "write the file"),
        ('import pathlib\npathlib.Path("log").write_text("")\nwork = gradient', "", "write the"),
        ("noise = torch.rand(1)\ndef work():\n    gradient(noise)", "", "different value"),
        ("net = nn.Linear(1, 1)\ndef work():\n    gradient(net)", "", "different value"),
        ("name = str(time.time())\ndef work():\n    gradient(name)", "", "different value"),
        ("from stamp import NOW\ndef work():\n    gradient(NOW)", "", "different `NOW`"),
        (
            "work = gradient",
            'import sys\nif sys.argv[1:]:\n    mp.set_start_method("spawn")',
            "flag",
        ),
    ],
)
def test_withheld_if_spawn_loses_something(poisoned, top, main, why):
    made = poisoned(
        f"{main}\nmp.Process(target=work).start()",
        top,
        stamp="import time\nNOW = time.time()\n",
        conf="import json\nC = json.loads('{}')\n",
    )
    made.assert_withheld("TMP101", why)


@pytest.mark.parametrize(
    ("top", "main"),
    [
        ("def work():\n    gradient(rate)", "rate = 1"),
        ("RATES = {}\ndef work():\n    gradient(RATES[0])", "RATES[0] = 1"),
        ("W = torch.ones(1)\ndef work():\n    gradient(W)", "W.add_(1)"),
        ("from conf import C\ndef work():\n    gradient(C)", "C.update(a=1)"),
        ("N = 0\ndef work():\n    global N\n    N += 1\n    gradient()", "work()"),
        ("import random\nROWS = [1, 2]\ndef work():\n    gradient(ROWS)", "random.shuffle(ROWS)"),
        ("import sys\nwork = gradient", "sys.stdout = sys.stderr"),
        ("from random import uniform", "work = lambda: gradient(uniform(0, 1))"),
        ("import logging as log\ndef work():\n    log.info(gradient())", "log.basicConfig()"),
    ],
)
def test_what_the_runtime_carries_is_safe_unless_its_copy_is_old(poisoned, top, main):
    made = poisoned(
        f"{main}\nmp.Process(target=work).start()",
        top,
        conf="import json\nC = json.loads('{}')\n",
    )
    copy = made.folder / "torchmp_runtime"
    assert torchmp_lint.cli.main(["--vendor-runtime", str(copy)]) == 0
    mark = copy / "torchmp-runtime.txt"
    mark.write_text(mark.read_text().partition("Digest")[0])
    made.assert_unsafe("TMP101", "too old")
    assert torchmp_lint.cli.main(["--vendor-runtime", str(copy)]) == 0
    assert CONTEXT in made.fix()


WORK = """
    import functools, logging, numpy, random, sys
    from PIL import ImageFile
    ROWS = [1, 2, 3]
    @functools.lru_cache(maxsize=1)
    def run_id():
        return random.random()
    def work():
        gradient()
        {}
"""


@pytest.mark.parametrize(
    ("parent", "worker", "why"),
    [
        ("ImageFile.LOAD_TRUNCATED_IMAGES = True", "pass", "would not inherit"),
        ("view = numpy.asarray(mp.RawArray('d', 3))", "pass", "would not inherit"),
        ("ROWS[:] = numpy.load('rows.npy')", "print(ROWS)", "would not see"),
        ("globals().update(numpy.load('settings.npy').item())", "print(ROWS)", "would not see"),
        ("run_id()", "run_id()", "has cached"),
        ("pass", "print(hash('cat') % 2)", "other hashes"),
    ],
)
def test_state_that_only_a_fork_inherits_is_unsafe(poisoned, parent, worker, why):
    made = poisoned(f"{parent}\nmp.Process(target=work).start()", WORK.format(worker))
    made.assert_unsafe("TMP101", why)


@pytest.mark.parametrize(
    "parent", ["torch.backends.cudnn.benchmark = True", "logging.basicConfig(level=20)"]
)
def test_settings_that_the_worker_gets_or_does_not_use_are_safe(poisoned, parent):
    assert CONTEXT in poisoned(f"{parent}\nmp.Process(target=work).start()", WORK.format("")).fix()


@pytest.mark.parametrize("labels", ["list(set(NAMES))", "[n for n in {*NAMES} - {'a'}]"])
def test_withheld_if_a_global_has_the_order_of_a_set(poisoned, labels):
    top = f"NAMES = ['a', 'b']\nLABELS = {labels}\ndef work():\n    gradient(LABELS)"
    poisoned("mp.Process(target=work).start()", top).assert_withheld("TMP101", "different value")


def test_sorted_set_is_safe(poisoned):
    top = "LABELS = sorted({'a', 'b'})\ndef work():\n    gradient(LABELS)"
    assert CONTEXT in poisoned("mp.Process(target=work).start()", top).fix()


CAPTURING = """
    import accelerate, torch.distributed as dist, typer

    class Rows(Dataset):
        def __getitem__(self, index):
            return {item}

    def main(pad: {annotation} = typer.Option(0)):
        {set_up}
        list(DataLoader(Rows(), num_workers=1, collate_fn=lambda rows: rows + [pad]))

    if __name__ == "__main__":
        typer.run(main)
"""
PLAIN = {"item": "index", "annotation": "int", "set_up": "pass"}


@pytest.mark.parametrize(
    "parts",
    [
        {"set_up": "dist.init_process_group('gloo')", "item": "dist.is_initialized()"},
        {"set_up": "dist.init_process_group('gloo', rank=0)", "item": "dist.get_rank()"},
        {"set_up": "accelerate.Accelerator()", "item": "accelerate.state.AcceleratorState()"},
        {"set_up": "accelerate.Accelerator()", "item": "accelerate.logging.get_logger('a')"},
    ],
)
def test_a_spawned_worker_is_in_no_process_group(program, parts):
    program(CAPTURING.format(**PLAIN | parts)).assert_unsafe("TMP202", "its process group")


def test_a_worker_may_ask_about_a_group_that_nobody_joins(program):
    assert CONTEXT in program(CAPTURING.format(**PLAIN | {"item": "dist.is_initialized()"})).fix()


def test_typer_opens_the_file_of_a_parameter(program):
    made = program(CAPTURING.format(**PLAIN | {"annotation": "typer.FileText"}))
    made.assert_withheld("TMP202", "does not pickle")


@pytest.mark.executes
def test_only_a_forked_worker_finds_its_parents_group(tmp_path):
    (tmp_path / "main.py").write_text(
        textwrap.dedent("""
        import multiprocessing, torch.distributed as dist

        if __name__ == "__main__":
            dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    assert pool.apply(dist.is_initialized) == (method == "fork")
        """)
    )
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([sys.executable, tmp_path / "main.py"], env=environment, check=True)


def test_unsafe_if_a_module_is_changed_through_the_table_of_modules(poisoned):
    top = "import sys\nthis = sys.modules[__name__]\ndef work():\n    gradient(this.scale)"
    made = poisoned("this.scale = 5\nmp.Process(target=work).start()", top)
    made.assert_unsafe("TMP101", "would not inherit")


READS_HDF5 = "import h5py\ndef work():\n    gradient(h5py.File('a.h5', 'r'))"


@pytest.mark.parametrize(
    "opening", ["out = h5py.File('a.h5', 'w')\n", "with h5py.File('a.h5', 'a') as out:\n    "]
)
def test_unsafe_if_a_worker_opens_an_hdf5_file_that_the_parent_has_locked(poisoned, opening):
    made = poisoned(f"{opening}mp.Process(target=work).start()", READS_HDF5)
    made.assert_unsafe("TMP101", "has locked")


def test_an_hdf5_file_that_is_closed_again_is_no_obstacle(poisoned):
    main = "with h5py.File('a.h5', 'w'):\n    pass\nmp.Process(target=work).start()"
    assert CONTEXT in poisoned(main, READS_HDF5).fix()


def test_unsafe_if_the_parent_teaches_torch_to_collate_a_type(poisoned):
    top = "from torch.utils.data._utils.collate import default_collate_fn_map as table"
    poisoned(f"table.update({{str: list}})\n{PLAIN_START}", top).assert_unsafe("TMP101", "inherit")


BORG = "class Options:\n    state = {}\n    def __init__(self):\n        self.__dict__ = self.state"
DEFAULT = """
import argparse
HOOKS = [lambda: 1]
parser = argparse.ArgumentParser()
parser.add_argument("--hooks", default=HOOKS)
"""


@pytest.mark.parametrize(
    ("top", "main", "work"),
    [
        (BORG, "x = 1\nOptions().rate = 2", "Options().rate"),
        (DEFAULT, "x = 1\nparser.parse_args().hooks.clear()", "HOOKS"),
    ],
)
def test_unsafe_if_the_parent_changes_a_global_under_another_name(poisoned, top, main, work):
    handing(poisoned, top, main, work).assert_unsafe("TMP101", "would not see what")


HYDRA_APP = """
import copy, logging, hydra
from omegaconf import OmegaConf

def work(settings):
    gradient()
    logging.getLogger("app").info("done")

@hydra.main(".", "config", version_base=None)
def main(cfg):
    mp.Process(target=work, args=({sent},)).start()
"""
SIMPLE = "train: {steps: 1}\n"
INDIRECT = "train: {path: '${folder}/a'}\nfolder: ${hydra:runtime.output_dir}\n"
CHOSEN = f"defaults: [paths: local]\n{SIMPLE}"


@pytest.mark.parametrize(
    ("text", "sent", "why"),
    [
        (SIMPLE, "cfg", None),
        (INDIRECT, "cfg.train", "only the parent can resolve"),
        (INDIRECT, "copy.deepcopy(cfg)", "only the parent can resolve"),
        (INDIRECT, "cfg.train.copy()", "only the parent can resolve"),
        (INDIRECT, "OmegaConf.to_container(cfg)", "only the parent can resolve"),
        (INDIRECT, "OmegaConf.to_container(cfg, resolve=True)", None),
        (CHOSEN, "cfg.train", "only the parent can resolve"),
        (CHOSEN, "OmegaConf.merge(cfg, {'a': 1})", "only the parent can resolve"),
        (CHOSEN, "OmegaConf.to_container(cfg, resolve=True)", None),
        (f"defaults: [override hydra/job_logging: stdout]\n{SIMPLE}", "cfg", None),
        (f"defaults: [override hydra/job_logging: colorlog]\n{SIMPLE}", "1", "would not inherit"),
        ("hydra: {job_logging: {root: {level: DEBUG}}}", "1", None),
        ("hydra: {job_logging: {handlers: {file: {class: a.B}}}}", "1", "would not inherit"),
    ],
)
def test_what_hydra_sets_up_in_the_parent_alone(poisoned, text, sent, why):
    made = poisoned("main()", HYDRA_APP.format(sent=sent))
    (made.folder / "config.yaml").write_text(text)
    (made.folder / "paths").mkdir()
    (made.folder / "paths/local.yaml").write_text("out: .")
    if why:
        made.assert_unsafe("TMP101", why)
    else:
        assert CONTEXT in made.fix()


def test_unsafe_if_the_parent_sends_warnings_to_its_log(poisoned):
    start = "logging.captureWarnings(True)\nmp.Process(target=gradient).start()"
    poisoned(start, "import logging").assert_unsafe("TMP101", "would not inherit")


@pytest.mark.parametrize(
    ("top", "main", "work"),
    [
        ("Row = collections.namedtuple('row', 'a')\nROWS = []", "ROWS.append(Row(1))", "ROWS[0]"),
        ("", "clean = re.compile('a').sub", "clean('b', 'a')"),
        ("", "log.handlers = []", "log.info(1)"),
        ("", "log.handlers.append(logging.NullHandler())", "log.info(1)"),
        ("from matplotlib import pyplot", "pyplot.style.use('ggplot')", "Series([1]).plot()"),
        ("", "os.putenv('A', '1')", ""),
    ],
)
def test_unsafe_for_what_the_runtime_does_not_carry(poisoned, top, main, work):
    head = (
        "import collections, logging, os, re\nfrom pandas import Series\nlog = logging.getLogger()"
    )
    text = f"{head}\n{top}\ndef work():\n    gradient({work})"
    poisoned(f"{main}\nmp.Process(target=work).start()", text).assert_unsafe("TMP101", "would not")


DOTTED = "class Dotted(dict):\n    __getattr__ = dict.__getitem__"
RATES = "class Rates:\n    first = 1"
DOUBLE = "def double(x):\n    return 2 * x"


@pytest.mark.parametrize(
    ("top", "main", "work", "is_safe"),
    [
        (RATES, "G = vars(Rates)", "G", False),
        (RATES, "G = dict(Rates.__dict__)", "G", False),
        (RATES, "G = Rates()", "G", True),
        (RATES, "del Rates.first", "hasattr(Rates, 'first')", False),
        (RATES, "delattr(Rates, 'first')", "hasattr(Rates, 'first')", False),
        (DOTTED, "G = json.loads('{}', object_hook=Dotted)", "G", False),
        (DOTTED, "G = json.loads('{}', object_pairs_hook=Dotted)", "G", False),
        ("", "G = json.loads('{}', object_pairs_hook=collections.OrderedDict)", "G", True),
        (DOUBLE, "G = functools.lru_cache(double)", "G(1)", False),
        (DOUBLE, "G = torch.no_grad()(double)", "G(1)", False),
        (DOUBLE, "G = double", "G(1)", True),
        (f"@torch.no_grad()\n{DOUBLE}", "G = double", "G(1)", True),
        ("TABLE = {}\nNAMES = TABLE.keys()", "TABLE['a'] = 1", "list(NAMES)", False),
        ("TABLE = {}\nNAMES = TABLE.items()", "TABLE['a'] = 1", "list(NAMES), TABLE", False),
        ("TABLE = {}\nALL = collections.ChainMap(TABLE)", "TABLE['a'] = 1", "ALL['a']", False),
        ("TABLE = {}\nALL = types.MappingProxyType(TABLE)", "TABLE['a'] = 1", "ALL['a']", False),
        (f"{DOUBLE}\ndouble.table = TABLE = {{}}", "TABLE['a'] = 1", "TABLE", False),
        ("TABLE = {}\nNAMES = list(TABLE)", "TABLE['a'] = 1", "NAMES, TABLE", True),
    ],
)
def test_a_global_that_stands_for_something_else(poisoned, top, main, work, is_safe):
    text = f"{STANDARD}G = None\n{top}\ndef work():\n    gradient({work})"
    made = poisoned(f"{main}\nmp.Process(target=work).start()", text)
    assert made.has_safe_fix("TMP101") == is_safe


SCHEDULED = """
steps = mp.Value("i", 0)

def work(count=None):
    gradient(torch.optim.lr_scheduler.LambdaLR(None, lambda _: {}))

def report():
    print(steps.value)
"""


@pytest.mark.parametrize(("rate", "is_safe"), [("steps.value", False), ("count.value", True)])
def test_a_callback_may_use_a_shared_global(poisoned, rate, is_safe):
    main = "mp.Process(target=work, args=(steps,)).start()\nreport()"
    assert poisoned(main, SCHEDULED.format(rate)).has_safe_fix("TMP101") == is_safe


def test_an_override_may_use_a_shared_attribute_of_another_module(poisoned):
    made = poisoned(
        "mp.Process(target=gradient, args=(Counting(),)).start()",
        "import totals\nclass Counting(dict):\n    def __missing__(self, key):\n"
        "        totals.Totals.unknown.value += 1",
        totals="import multiprocessing\nclass Totals:\n    unknown = multiprocessing.Value('i')",
    )
    made.assert_unsafe("TMP101", "its own `unknown`")


REPLAY = """
import numpy

class Replay:
    def __init__(self, count, shape):
        self.frames = numpy.zeros((count, *shape))
"""


@pytest.mark.parametrize(
    ("top", "change", "is_safe"),
    [
        ("kept = nn.TransformerEncoderLayer(8, 2, 16)", "kept.eval()", True),
        ("kept = nn.TransformerEncoderLayer(512, 8)", "kept.eval()", False),
        ("kept = nn.Transformer()", "kept.eval()", False),
        ("kept = nn.Linear(1, 1)\nfast = torch.compile(kept)", "kept.eval()", False),
        (f"{REPLAY}kept = Replay(10, (4, 8))", "kept.size = 1", True),
        (f"{REPLAY}kept = Replay(10_000, (84, 84))", "kept.size = 1", False),
    ],
)
def test_a_large_or_compiled_global_may_stay_behind(poisoned, top, change, is_safe):
    top = f"torch.manual_seed(0)\n{top}\ndef work():\n    gradient(kept)"
    made = poisoned(f"{change}\nmp.Process(target=work).start()", top)
    assert made.has_safe_fix("TMP101") is is_safe
