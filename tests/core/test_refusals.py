"""TMP202 reports what real pickle refuses, and nothing that it takes."""

import importlib.util
import json
import subprocess
import sys

import pytest

from torchmp_lint.models.tables import unpicklable

HEAD = """\
import collections, copy, csv, ctypes, functools, glob, json, logging, mmap, os, pathlib, pickle
import argparse, bz2, lzma, random, re, sqlite3, struct, subprocess, sys, tempfile, threading, types
import weakref
import numpy as np, torch, tqdm, yaml
from collections import defaultdict, namedtuple
import settings

Pair, table = namedtuple("Pair", "a b"), {"a": 1}
Renamed = namedtuple("Other", "a")

class Child(namedtuple("Base", "a")):
    pass

class Box:
    def get(self, index):
        return index

class Forwarding:
    def __init__(self):
        self.inner = []

    def __getattr__(self, name):
        return getattr(self.inner, name)

class Careful(Forwarding):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.inner, name)

class Restoring(Forwarding):
    def __setstate__(self, state):
        vars(self).update(state)

def local_record(fields):
    if isinstance(fields, argparse.Namespace):
        return fields
    Row = namedtuple("Row", [name.lower() for name in sys.argv[:0] or fields])
    return Row(1)

def frozen():
    counts = defaultdict(lambda: 0)
    counts.default_factory = None
    return counts

def scripted(keeps_original):
    net = torch.nn.Linear(1, 1)
    if keeps_original:
        fast = torch.jit.script(net)
    else:
        net = torch.jit.script(net)
    return net

def compiled(net):
    net = torch.jit.script(net)

def exported():
    net = torch.nn.Linear(1, 1)
    compiled(net)
    return net

def listed(rows):
    return rows if isinstance(rows, list) else list(rows)

def plain(rows):
    return {k: plain(v) for k, v in rows.items()} if isinstance(rows, defaultdict) else rows

def nested():
    rows = defaultdict(lambda: defaultdict(lambda: 0))
    rows["a"]["b"] += 1
    return rows

def converted():
    rows = dict(nested())
    for key in rows:
        rows[key] = dict(rows[key])
    return rows

def filtered():
    rows, keys = [1], table.keys()
    rows[:] = filter(lambda x: x, rows)
    keys -= {"a"}
    return rows, keys

def logger():
    made = logging.getLogger("a")
    made.handlers = [logging.FileHandler("a.log")]
    return made

def saved(path, dump, value):
    with open(path, "wb") as file:
        dump(value, file)
    return path

def closed():
    writer = torch.utils.tensorboard.SummaryWriter("log")
    writer.close()
    return writer
"""
REFUSED = """\
defaultdict(lambda: 0)
defaultdict(functools.partial(defaultdict, lambda: 0)).copy()
copy.deepcopy(defaultdict(lambda: 0))
table.keys()
[table.values()]
functools.partial(print, table.items())
collections.Counter("ab").keys()
json.loads('{"a": {}}')["a"].items()
json.load(open("a.txt")).keys()
yaml.safe_load("a: 1").values()
yaml.full_load("a: 1").keys()
yaml.load("a: 1", yaml.SafeLoader).keys()
pickle.load(open(saved("a.pkl", pickle.dump, table), "rb")).keys()
torch.load(saved("a.pt", torch.save, table)).keys()
np
np.random
torch.nn
torch.nn.functional
settings
types.SimpleNamespace(rng=random)
functools.partial(print, np)
os.environ
sys.stdout
sys.stderr
map(lambda x: x, [1])
filter(lambda x: x, [1])
pathlib.Path(".").glob("*")
pathlib.Path(sys.prefix).rglob("*")
glob.iglob("*")
os.walk(".")
os.scandir(".")
[each for each in os.scandir("/")]
re.finditer("a", "a")
torch.nn.Linear(1, 1).children()
csv.reader([])
csv.writer(sys.stderr)
csv.DictWriter(sys.stderr, [])
sqlite3.connect(":memory:")
mmap.mmap(-1, 1)
tempfile.TemporaryFile()
tempfile.NamedTemporaryFile()
tqdm.tqdm(total=1)
types.MappingProxyType(table)
threading.local()
weakref.ref(Box)
struct.Struct("i")
subprocess.Popen([sys.executable, "-V"], stdout=subprocess.DEVNULL)
random.SystemRandom()
ctypes.CDLL(None)
logging.FileHandler("a.log")
bz2.BZ2File("a.bz2", "w")
lzma.LZMAFile("a.xz", "w")
functools.lru_cache(maxsize=8)(Box().get)
functools.cache(Box().get)
Renamed(1)
Forwarding()
dict(nested())
map(str, open("a.txt"))
map(str, pathlib.Path(".").glob("*"))
tqdm.tqdm(total=1, disable=False)
local_record(table)
scripted(False)
torch.jit.script(torch.nn.Linear(1, 1))
torch.jit.load(saved("a.jit", torch.jit.save, scripted(False)))
""".splitlines()
TAKEN = """\
defaultdict(list)
dict(defaultdict(lambda: 0))
frozen()
list(table.keys())
sorted(table.items())
table.keys() - {"b"}
collections.Counter(table.values())
collections.Counter(map(lambda x: x, [1]))
torch.utils.data.ConcatDataset({"a": [1]}.values())
torch.load(saved("b.pt", torch.save, torch.ones(1).to_sparse())).values()
np.sum
np.random.default_rng()
settings.RATE
vars(settings)[sys.argv[0][:0].lower() + "Kind"]
{k: v for k, v in vars(settings).items() if k.isupper()}
map(str, [1])
list(map(lambda x: x, [1]))
sorted(pathlib.Path(".").glob("*"))
glob.glob("*")
tqdm.tqdm(total=1, disable=True)
Pair(1, 2)
Child(1)
Careful()
Restoring()
local_record(table).a
local_record(argparse.Namespace())
open("a.txt").name
scripted(True)
exported()
scripted(False).state_dict()
listed(table.keys())
listed(map(lambda x: x, [1]))
listed(pathlib.Path(".").glob("*"))
plain(nested())
converted()
filtered()
logger()
map(str, table.keys())
""".splitlines()
# By the import that they need: the expressions, and whether each is refused.
OF_LIBRARIES = {
    "cv2": dict.fromkeys(
        ["cv2.createCLAHE()", "cv2.SIFT_create()", "cv2.ORB_create()", "cv2.VideoWriter()"], True
    ),
    "pandas": {
        "pandas.DataFrame().iterrows()": True,
        "list(pandas.DataFrame({'a': [1]}).itertuples())": True,
        "[row for row in pandas.DataFrame({'a': [1]}).itertuples(False, 'Row')]": True,
        "list(pandas.DataFrame({'a': [1]}).itertuples(name=None))": False,
        "[row.a for row in pandas.DataFrame({'a': [1]}).itertuples()]": False,
        "[tuple(row) for row in pandas.DataFrame({'a': [1]}).itertuples()]": False,
        "[row[1:] for row in pandas.DataFrame({'a': [1]}).itertuples()]": False,
        "[row._asdict() for row in pandas.DataFrame({'a': [1]}).itertuples()]": False,
        "[a for _, a in pandas.DataFrame({'a': [1]}).itertuples()]": False,
        "{row.a: str(row) for row in pandas.DataFrame({'a': [1]}).itertuples()}": False,
        "pandas.DataFrame(list(pandas.DataFrame({'a': [1]}).itertuples()))": False,
        "np.array(list(pandas.DataFrame({'a': [1]}).itertuples()))": False,
        "pandas.DataFrame(table.items())": False,
        "pandas.DataFrame({'a': table.keys()})": False,
        "pandas.DataFrame(defaultdict(lambda: []))": False,
    },
    "tensorboardX": {"tensorboardX.SummaryWriter('log')": True},
    "tensorboard, torch.utils.tensorboard": {
        "torch.utils.tensorboard.SummaryWriter('log')": True,
        "closed()": False,
    },
}
CASES = {"os": dict.fromkeys(REFUSED, True) | dict.fromkeys(TAKEN, False), **OF_LIBRARIES}
SETTINGS = "import os\nRATE = 1\nclass Kind: ...\n"
TRY_EACH = """
def is_refused(value):
    try:
        pickle.loads(pickle.dumps(value))
    except Exception:
        return True
    return False

print(json.dumps({text: is_refused(eval(text)) for text in sys.argv[1:]}))
"""


def holding(program, value, imports="os"):
    main = f"""{HEAD}import {imports}
class Rows(torch.utils.data.Dataset):
    def __init__(self):
        self.held = {value}
    def __getitem__(self, index):
        return index

if __name__ == "__main__":
    list(torch.utils.data.DataLoader(Rows(), num_workers=2))
"""
    return program(main, raw=True, settings=SETTINGS)


@pytest.mark.parametrize(
    ("imports", "value", "is_refused"),
    [(imports, *case) for imports, cases in CASES.items() for case in cases.items()],
)
def test_what_a_dataset_holds(program, imports, value, is_refused):
    assert [each.code for each in holding(program, value, imports).findings()] == [
        "TMP202"
    ] * is_refused


@pytest.mark.executes
@pytest.mark.libraries
@pytest.mark.parametrize("imports", CASES)
def test_real_pickle_agrees(tmp_path, imports):
    if importlib.util.find_spec(imports.partition(",")[0]) is None:
        pytest.skip(f"needs {imports}: run `make test-libraries`")
    (tmp_path / "settings.py").write_text(SETTINGS)
    (tmp_path / "a.txt").write_text("{}")
    (tmp_path / "main.py").write_text(f"{HEAD}import {imports}\n{TRY_EACH}")
    printed = subprocess.check_output([sys.executable, "main.py", *CASES[imports]], cwd=tmp_path)
    assert json.loads(printed) == CASES[imports]


def test_every_row_of_the_table_has_a_case():
    text = "\n".join(each for cases in CASES.values() for each in cases).replace("np.", "numpy.")
    methods = (*unpicklable.GENERATOR_METHODS, *unpicklable.VIEW_METHODS)
    names = {*unpicklable.MADE_BY, *unpicklable.MAKE_DICTIONARIES, *unpicklable.GLOBALS, *methods}
    assert [each for each in names if each not in text] == []


@pytest.mark.parametrize(
    ("call", "mark"),
    [
        ("mp.Pool().map(abs, {1: 2}.keys())", ""),
        ("mp.Pool().map(abs, map(lambda x: x, [1]))", ""),
        ("mp.Pool().apply(len, ({1: 2}.keys(),))", "# expect: TMP202"),
        ("mp.Pool().apply(print, (mp.Lock(), 1))", "# expect: TMP202"),
        ("mp.Pool(1, print, (mp.Lock(),)).apply(print)", ""),
        ("mp.Pool().apply(print, (mp.Manager().Lock(), mp.Pipe()[0]))", ""),
        ("copyreg.pickle(type, print); mp.Pool().apply(len, ({1: 2}.keys(),))", ""),
        ("mp.Process(target=print, args={1: 2}.values()).start()", ""),
        ("mp.Process(target=print, args=map(lambda x: x, [1])).start()", ""),
        ("mp.spawn(print, args=(settings,))", "# expect: TMP202"),
        ("joblib.Parallel(2)([joblib.delayed(print)(settings, {1: 2}.keys())])", ""),
    ],
)
def test_what_a_task_is_handed(program, call, mark):
    main = f"import copyreg, joblib, settings\nif __name__ == '__main__':\n    {call}  {mark}"
    program(main, settings=SETTINGS).assert_as_marked()


def test_the_lambda_of_a_defaultdict_becomes_a_function(program):
    holding(program, "defaultdict(lambda: 0)").assert_fixed_to("self.held = defaultdict(_default)")


def test_no_fix_sends_a_connection(program):
    holding(program, "sqlite3.connect('a')").assert_withheld("TMP202", "a database connection")


def test_a_view_would_arrive_without_its_dictionary(program):
    holding(program, "table.keys()").assert_unsafe("TMP202", "pickling may refuse or change")


def test_what_numpy_loads_may_be_an_open_archive(program):
    made = holding(program, "np.load(input()), lambda: self")
    made.assert_unsafe("TMP202", "pickling may refuse or change")


def test_an_array_from_a_file_can_be_sent(program):
    assert "get_context" in holding(program, "np.load(input() + '.npy'), lambda: self").fix()


@pytest.mark.parametrize(
    ("conversion", "found"),
    [
        ("pass", ["TMP202"]),
        ("for n in range(len(rows)): rows[n] = rows[n]._asdict()", []),
        ("rows[:] = map(tuple, rows)", []),
    ],
)
def test_rows_of_a_table_may_be_converted_in_place(program, conversion, found):
    made = program(f"""
        import pandas

        if __name__ == "__main__":
            rows = list(pandas.read_csv("a.csv").itertuples())
            {conversion}
            mp.Pool().map(len, rows)
    """)
    assert [each.code for each in made.findings()] == found
