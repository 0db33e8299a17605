"""Whether what a worker is handed survives pickling."""

import pytest

from .pieces import CONTEXT, STANDARD, START, handing


@pytest.mark.parametrize("handed", ['open("data")', "threading.Lock()", "(n for n in range(3))"])
def test_withheld_for_what_does_not_pickle(poisoned, handed):
    made = poisoned(f"mp.Process(target=gradient, args=([{handed}],)).start()", "import threading")
    made.assert_withheld("TMP101", "does not pickle")


@pytest.mark.parametrize(
    "made",
    [
        "importlib.import_module(f'{NAME}').plain()",
        "getattr(plain, NAME)()",
        "{'plain': plain.plain, 'locked': plain.locked}[NAME]()",
        "{'plain': plain.plain(), 'locked': None}[NAME]",
        "{'plain': lambda: gradient, 'locked': plain.locked}[NAME]()",
        "hydra.utils.get_class(f'plain.{NAME}')()",
    ],
)
@pytest.mark.parametrize("name", ["'plain'", "os.getenv('KIND', 'plain')"])
def test_a_class_that_a_setting_chooses_is_unsafe(poisoned, made, name):
    classes = "import threading\nclass plain: ...\ndef locked():\n    return threading.Lock()\n"
    start = f"NAME = {name}\nmp.Process(target=gradient, args=({made},)).start()"
    written = poisoned(start, "import hydra, importlib, os, plain", plain=classes)
    (finding,) = written.findings(select=["TMP101"])
    assert ("a setting chooses" in finding.fix_note) == ("getenv" in name)


def test_unknown_object_is_unsafe(poisoned):
    made = poisoned("mp.Process(target=gradient, args=(sim.make(),)).start()", "import sim")
    made.assert_unsafe("TMP101", "not known")


def test_withheld_if_a_worker_is_handed_its_siblings(poisoned):
    poisoned(
        "Team().start()",
        """
        class Team:
            def start(self):
                self.members = []
                for _ in range(2):
                    member = mp.Process(target=self.work)
                    member.start()
                    self.members.append(member)

            def work(self):
                gradient()
        """,
    ).assert_withheld("TMP101", "other processes")


def test_memory_that_torch_does_not_know_to_be_shared_is_unsafe(poisoned):
    made = poisoned(
        "view = torch.frombuffer(mp.RawArray('f', 4), dtype=torch.float32)\n"
        "mp.Process(target=gradient, args=(view,)).start()"
    )
    made.assert_unsafe("TMP101", "would not inherit")


WRAPPER = "class Env:\n    def __getattr__(self, name):\n        return getattr(self.inner, name)\n"
FORGETFUL = "class Agent:\n    def __getstate__(self):\n        return {}\n"


@pytest.mark.parametrize(
    ("top", "handed"),
    [
        (WRAPPER, "Env()"),
        (FORGETFUL, "Agent()"),
        ("import hashlib", "hashlib.md5()"),
        ("from tqdm import tqdm", "tqdm(total=3)"),
        ("import numpy", "numpy.load('out.npy', mmap_mode='r+')"),
        ("ALL = object()", "ALL"),
    ],
)
def test_what_pickling_refuses_or_changes_is_unsafe(poisoned, top, handed):
    poisoned(START.format(handed), top).assert_unsafe("TMP101", "pickling may refuse or change")


def test_the_sizes_of_an_environment_are_known_to_pickle(poisoned):
    sizes = "env.observation_space.shape[0], env.action_space.n"
    launch = f"mp.Process(target=gradient, args=({sizes})).start()"
    assert "torchmp_runtime" in poisoned(f"import gym\nenv = gym.make('Pong')\n{launch}").fix()


@pytest.mark.parametrize(
    ("top", "main", "work", "why"),
    [
        ("", "a = [1]\nx = a, {id(a): 1}", "x[1][id(x[0])]", "would not match"),
        ("", "a = torch.ones(1)\nx = a, [a.data_ptr()]", "x[0].data_ptr()", "would not match"),
        ("", "x = 1\nnn.Linear(1, 1).bias.t().grad_fn.next_functions", "x", "nodes of the graph"),
        ("", "f = open('log', 'w')\nx = f.fileno()", "os.write(x, b'')", "file descriptor"),
        ("", "s = {'a', 'b'}\nx = s, list(s)", "list(x[0])", "order of the set"),
        ("import enum\nclass K(enum.Enum):\n    A = 1", "x = K.A.n = 1", "K.A.n", "enum's member"),
        ("", "try:\n    1 / 0\nexcept Exception as e:\n    x = e", "x.__traceback__", "leaves out"),
        ("import abc\nclass A(abc.ABC): pass", "x = 1\nA.register(int)", "A", "to a definition"),
        ("def f(a=1): pass", "x = 1\nf.__defaults__ = (2,)", "f()", "to a definition"),
        ("class A: pass", "x = 1\nclass B(A): pass", "A.__subclasses__()", "would not find"),
        ("def f(): pass\nf.calls = 0", "x = 1\nf.calls += 1", "f.calls", "function's attribute"),
        ("def f(): pass\nf.seen = []", "x = 1\nf.seen.append(1)", "f.seen", "would not"),
        ("def f(): pass", "x = setattr(f, 'n', 1)", "hasattr(f, 'n')", "function's attribute"),
        ("import csv", "x = 1\ncsv.field_size_limit(9)", "csv.reader([])", "not inherit"),
        ("import csv", "x = 1\ncsv.register_dialect('a')", "csv.reader([], 'a')", "not inherit"),
        (
            "",
            "x = 1\ntorch.distributions.Distribution.set_default_validate_args(0)",
            "x",
            "inherit",
        ),
        ("if 'M' in os.environ:\n    N = 1", "x = os.environ['M'] = ''", "x", "import would find"),
        ("if os.getenv('M'):\n    N = 1\nos.environ['M'] = '1'", "x = 1", "x", "import would find"),
        (
            "def f(s):\n    v = {}\n    for k in s:\n        v[k] = len(v)",
            "x = {'a', 'b'}\nf(x)",
            "f(x)",
            "order of the set",
        ),
        ("", "a = numpy.zeros(2)\nx = a, torch.from_numpy(a)", "x", "no longer share"),
        (
            "def f(mode=os.getenv('MODE')): return mode",
            "x = os.environ['MODE'] = 'b'",
            "f()",
            "import would find",
        ),
        (
            "import functools\n@functools.singledispatch\ndef f(x): pass",
            "x = 1\nf.register(int, str)",
            "f(x)",
            "does to a definition",
        ),
        (
            "class A:\n    __slots__ = ['a']\n    def __setattr__(self, *_): pass",
            "x = A()",
            "x",
            "pickling may",
        ),
        (
            "class A:\n    def __hash__(self): return self.key",
            "x = A()\nx.key = 1\nx.next = set()\nx.next.add(x)",
            "x",
            "pickling may",
        ),
    ],
)
def test_unsafe_if_a_value_means_something_else_in_the_worker(poisoned, top, main, work, why):
    handing(poisoned, top, main, work).assert_unsafe("TMP101", why)


@pytest.mark.parametrize(
    ("top", "main", "work"),
    [
        ("", "x = [1]\nn = id(x)", "x"),
        ("", "x = [1]", "id(x)"),
        ("import enum\nclass Mode(enum.Enum):\n    ON = 'on'", "x = Mode.ON", "x is Mode.ON"),
        ("def f(): pass\nf.calls = 0", "x = 1\nf.calls += 1", "f()"),
        ("def f(): pass\nf.calls = 0", "x = 1", "f.calls"),
        ("import csv", "x = 1\ncsv.field_size_limit(9)", "x"),
        ("if 'M' not in os.environ:\n    os.environ['M'] = '1'", "x = 1", "x"),
        ("class A: pass\nclass B(A): pass", "x = 1", "A.__subclasses__()"),
        ("", "x = {'a', 'b'}", "list(x)"),
        ("", "x = {'a', 'b'}\nlist(x)", "sorted(x)"),
        ("", "a = numpy.zeros(2)\nx = torch.from_numpy(a)", "x"),
        ("def f(mode=os.getenv('MODE')): return mode", "x = os.environ['PORT'] = '1'", "f()"),
        ("class A:\n    def __hash__(self): return 1", "x = A()", "x"),
    ],
)
def test_safe_if_only_one_side_depends_on_it(poisoned, top, main, work):
    assert CONTEXT in handing(poisoned, top, main, work).fix()


def test_unsafe_if_a_counter_has_an_attribute_that_pickle_drops(poisoned):
    top = "import collections\nclass Words(collections.Counter): pass"
    made = handing(poisoned, top, "x = Words('aab')\nx.unknown = 0", "x.unknown")
    made.assert_unsafe("TMP101", "pickling may refuse or change")


@pytest.mark.parametrize(
    ("top", "main", "work", "why"),
    [
        ("", "x = [float('nan')]", "x[0] is numpy.nan", "the `is`"),
        ("", "x = 'train'", "x is not 'train'", "the `is`"),
        ("STOP = float('nan')", "x = [STOP]", "x[0] is STOP", "the `is`"),
        ("STOP = 'no more'", "x = [STOP]", "x[0] is STOP", "the `is`"),
        ("@torch.jit.script\ndef half(y):\n    return y / 2", "x = half", "x(1)", "is made into"),
        ("@torch.jit.script\ndef half(y): ...", "x = lambda: half(1)", "x()", "is made into"),
        (
            "import collections",
            "x = collections.defaultdict()\nx.default_factory = x.__len__",
            "x['a']",
            "pickling may refuse",
        ),
    ],
)
def test_unsafe_if_pickling_loses_an_identity_or_a_definition(poisoned, top, main, work, why):
    handing(poisoned, top, main, work).assert_unsafe("TMP101", why)


NODE = "import dataclasses\n@dataclasses.dataclass({})\nclass Node:\n    name: str\n    {}"
HASHED = "class Node:\n    def __hash__(self):\n        return hash(self.name)"


@pytest.mark.parametrize(
    ("top", "main"),
    [
        (NODE.format("frozen=True", "__slots__ = ('name',)"), "x = Node('a')"),
        (NODE.format("frozen=True", "near: set"), "x = Node('a', set())\nx.near.add(x)"),
        (
            f"{HASHED}\nclass Tree: ...",
            "x = Node()\nx.name, x.tree = 1, Tree()\nx.tree.depths = {x: 0}",
        ),
        ("class Marked(numpy.ndarray): ...", "x = numpy.ones(2).view(Marked)\nx.unit = 'm'"),
        ("import ctypes\nclass Point(ctypes.Structure): ...", "x = mp.RawArray(Point, 2)[0]"),
        ("import ctypes", "x = mp.RawArray(ctypes.c_float * 2, 2)[0]"),
    ],
)
def test_unsafe_if_an_object_would_not_be_rebuilt_as_it_was(poisoned, top, main):
    handing(poisoned, top, main, "x").assert_unsafe("TMP101", "pickl")


@pytest.mark.parametrize(
    ("top", "main"),
    [
        (NODE.format("frozen=True", "size: int"), "x = Node('a', 1)"),
        ("import ctypes", "x = mp.RawArray(ctypes.c_float, 2)[0]"),
    ],
)
def test_a_plain_record_or_element_is_pickled(poisoned, top, main):
    assert CONTEXT in handing(poisoned, top, main, "x").fix()


@pytest.mark.parametrize(("kind", "is_safe"), [("Series", True), ("DataFrame", False)])
def test_only_a_series_is_pickled_with_its_name(poisoned, kind, is_safe):
    made = handing(poisoned, "import pandas", f"x = pandas.{kind}([1])\nx.name = 'a'", "x.name")
    assert (made.findings()[0].fix.applicability.value == "safe") == is_safe


CONVERTERS = """
import argparse, json, pandas
def to_bool(text):
    if text.lower() not in ("yes", "no"):
        raise argparse.ArgumentTypeError(text)
    return text == "yes"
def read(path):
    return pandas.read_csv(path)
def load(path):
    return read(path)
class Split(argparse.Action):
    def __call__(self, parser, namespace, values, option=None):
        setattr(namespace, self.dest, values.split(","))
class Open(argparse.Action):
    def __call__(self, parser, namespace, values, option=None):
        setattr(namespace, self.dest, open(values))
"""


@pytest.mark.parametrize("given", ["target=gradient, args=(args,)", "target=work"])
@pytest.mark.parametrize(
    ("option", "is_safe"),
    [
        ("type=to_bool", True),
        ("type=json.loads", True),
        ("type=lambda text: [int(each) for each in text.split()]", True),
        ("action=Split", True),
        ("action='append'", True),
        ("type=open", False),
        ("type=load", False),
        ("type=pandas.read_csv", False),
        ("action=Open", False),
    ],
)
def test_an_option_may_be_converted_to_anything(poisoned, given, option, is_safe):
    main = f"""
        parser = argparse.ArgumentParser()
        parser.add_argument("--data", default="a", {option})
        args = parser.parse_args()
        mp.Process({given}).start()
    """
    made = poisoned(main, f"{CONVERTERS}def work():\n    gradient(args.data)")
    assert made.has_safe_fix("TMP101") == is_safe


@pytest.mark.parametrize(
    "value", ["numpy.load('a.npy', mmap_mode=os.getenv('MODE'))", "{'python': sys.version_info}"]
)
def test_unsafe_if_an_argument_may_not_arrive_as_it_is(poisoned, value):
    made = handing(poisoned, "import sys", f"x = {value}", "x")
    made.assert_unsafe("TMP101", "pickling may refuse or change")


@pytest.mark.parametrize(
    ("top", "value", "is_safe"),
    [
        ("class Act(enum.Enum):\n    A = nn.ReLU()", "Act.A", False),
        ("class Act(enum.Enum):\n    A = enum.auto()", "Act.A", True),
        ("class Act(enum.Enum):\n    A = (1, 2)", "Act.A", True),
        ("", "torch.nn.attention.SDPBackend.MATH", False),
        ("class Pair(set):\n    def __init__(self, a, b): pass", "Pair(1, 2)", False),
        ("", "pandas.read_csv('a.csv', **json.loads(os.getenv('READ')))", False),
        ("", "json.loads('{}', object_hook=lambda d: collections.namedtuple('A', d)(**d))", False),
        ("", "json.loads('{}', object_hook=lambda d: types.SimpleNamespace(**d))", True),
    ],
)
def test_an_argument_that_pickle_may_not_make_again(poisoned, top, value, is_safe):
    made = handing(poisoned, STANDARD + top, f"x = {value}", "x")
    assert made.has_safe_fix("TMP101") == is_safe


PIPES = """
ours, theirs = zip(*[mp.Pipe() for _ in range(4)])
for end in theirs:
    mp.Process(target=gradient, args=({},)).start()
    end.close()
"""


@pytest.mark.parametrize(
    ("main", "is_safe"),
    [
        (PIPES.format("end"), True),
        (PIPES.format("end, theirs"), False),
        (
            "ends = [mp.Pipe()[1] for _ in range(4)]\n"
            "workers = [mp.Process(target=gradient, args=(end,)) for end in ends]\n"
            "for worker, end in zip(workers, ends):\n    worker.start()\n    end.close()",
            True,
        ),
        (PIPES.format("end, dict(pipes=theirs)"), False),
        (f"jobs = mp.Queue()\njobs.close()\n{START.format('jobs')}", False),
        (f"jobs = mp.Queue()\n{START.format('jobs')}\njobs.close()", True),
    ],
)
def test_a_closed_channel_does_not_pickle(poisoned, main, is_safe):
    assert poisoned(main).has_safe_fix("TMP101") == is_safe


LOADING = """
import functools, numpy, tqdm

class Rows(Dataset):
    def __init__(self, scale):
        self.scale, self.file = scale, None
    def __getitem__(self, index):
        {item}

def load(rows, **options):
    return DataLoader(rows, num_workers=2, **options)

def main(factor):
    rows = Rows(lambda row: factor * row)
    {before}
    loader = load(rows)
    list(loader)
    {after}

if __name__ == "__main__":
    main(2)
"""
LOCAL_ROWS = """class Local(Dataset):
        {}
        def __getitem__(self, index): return {}
    rows = Local()"""


@pytest.mark.parametrize(
    ("parts", "is_safe"),
    [
        ({}, True),
        ({"item": "if self.file is None: self.file = open('a')"}, False),
        ({"item": "with open('a') as file: return file.read()"}, True),
        ({"before": "rows.file = numpy.load('a.npy', mmap_mode='r')"}, False),
        ({"before": "rows.file = numpy.load('a.npy')"}, True),
        ({"before": "rows.bar = tqdm.tqdm(range(2))"}, False),
        ({"before": "bar = tqdm.trange(2); rows.scale = lambda row: bar.write(row)"}, False),
        ({"before": "bar = tqdm.tqdm(rows)"}, True),
        ({"before": LOCAL_ROWS.format("", "factor")}, True),
        ({"before": "file = open('a')\n    " + LOCAL_ROWS.format("", "file")}, False),
        ({"before": LOCAL_ROWS.format("size = functools.cached_property(lambda _: 1)", 1)}, False),
        ({"after": "list(load([1], multiprocessing_context='fork'))"}, False),
        ({"after": "list(load([1], batch_size=2))"}, True),
        (
            {"after": "DataLoader(rows, multiprocessing_context=loader.multiprocessing_context)"},
            False,
        ),
    ],
)
def test_what_a_loaders_workers_may_be_handed(program, parts, is_safe):
    text = LOADING.format(**{"item": "return 1", "before": "", "after": ""} | parts)
    fixes = [each.fix for each in program(text).findings() if each.code == "TMP202"]
    assert fixes
    assert all(each and each.applicability.value == "safe" for each in fixes) == is_safe


def test_withheld_if_a_task_holds_its_own_pool(program):
    program("""
        class Service:
            def work(self, item): ...

        if __name__ == "__main__":
            service = Service()
            service.pool = mp.Pool(2)
            service.pool.map(service.work, [1])
    """).assert_withheld("TMP202", "does not pickle")
