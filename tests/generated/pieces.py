"""Independent parts of programs that work under fork. Some rule out a safe fix, and most do not."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Piece:
    """Each field is code, which `programs.py` puts in its place. No two pieces share a name."""

    top: str = ""
    """At module level."""
    before: str = ""
    """In the parent, before the launch."""
    rebinds: str = ""
    """The globals that `before` assigns."""
    around: str = ""
    """A context manager that the launch is in."""
    sent: str = ""
    """A variable that the worker gets as an argument."""
    seen: str = ""
    """An expression that the worker reports."""
    after: str = ""
    """An expression that the parent prints at the end."""


HELPERS = {
    "config.py": """
        RATE = 1
        TABLE = {"a": 1}

        class Options:
            depth = 1

        def set_rate(rate):
            global RATE
            RATE = rate
    """,
    "registry.py": """
        NAMES = []

        def register(function):
            NAMES.append(function.__name__)
            return function
    """,
    "plugin.py": """
        import registry

        @registry.register
        def extra():
            pass
    """,
}

TOP_LEVEL = {
    "constant": Piece("SIZE = 2 * 3", seen="SIZE"),
    "derived constant": Piece(before="base = 4\nwide = base * 2", rebinds="wide", seen="wide"),
    "print": Piece(before="# Say hello.\nprint('starting')"),
    "print at import": Piece("print('loaded')"),
    "arguments": Piece(
        "import argparse\nparser = argparse.ArgumentParser()\n"
        "parser.add_argument('--epochs', type=int, default=3)",
        "options = parser.parse_args()",
        "options",
        seen="options.epochs",
    ),
    "stdin": Piece("import sys\nTYPED = sys.stdin.readline()", seen="TYPED"),
    "new folder": Piece("import os\nos.mkdir('out')", after="os.path.isdir('out')"),
    "any folder": Piece("import os\nos.makedirs('runs', exist_ok=True)"),
    "refusal to overwrite": Piece(
        "import os, sys\nif os.path.exists('done'):\n    sys.exit('already run')",
        "os.mkdir('done')",
    ),
    "appended file": Piece(
        "with open('log', 'a') as log:\n    log.write('x')", after="open('log').read()"
    ),
    "file that is replaced": Piece(
        "import os\nRESUMED = os.path.exists('state')", "open('state', 'w').close()", seen="RESUMED"
    ),
    "optional import": Piece(
        "try:\n    import absent\nexcept ImportError:\n    absent = None", seen="absent"
    ),
    "loop": Piece("SQUARES = []\nfor n in range(3):\n    SQUARES.append(n * n)", seen="SQUARES, n"),
    "default argument": Piece(
        "STEP = 1\ndef stepped(step=STEP):\n    return step", "STEP = 2", "STEP", seen="stepped()"
    ),
    "late default": Piece(
        before="gain = len('abc')\ndef gained(by=gain):\n    return by\ngain = 0", after="gained()"
    ),
    "redefinition": Piece(
        "def version():\n    return 1",
        "print(version())\ndef version():\n    return 2",
        "version",
        seen="version()",
    ),
    "late class": Piece(
        before="width = int('7')\nprint(width)\nclass Shape:\n    sides = width",
        after="Shape.sides",
    ),
    "decorator": Piece(
        "import registry",
        "print(len(registry.NAMES))\n@registry.register\ndef late():\n    pass",
        seen="registry.NAMES",
    ),
    "long string": Piece(before="banner = '''a\n  b'''; print(banner)"),
    "deletion": Piece("scratch = [1]", "del scratch", "scratch", seen="'scratch' in globals()"),
    "clock": Piece(
        "import time\nBEGAN = time.time()", "began = BEGAN", sent="began", seen="began == BEGAN"
    ),
    "process id": Piece("import os\nPARENT = os.getpid()", seen="PARENT == os.getppid()"),
    "exit handler": Piece("import atexit\natexit.register(print, 'bye')"),
    "decorated exit handler": Piece(
        "import atexit\n@atexit.register\ndef farewell():\n    print('farewell')"
    ),
    "singleton": Piece(
        """
        class Only:
            made = None

            def __new__(cls):
                if cls.made is None:
                    cls.made = super().__new__(cls)
                    cls.made.offset = 0
                return cls.made
        """,
        before="Only().offset = 5",
        seen="Only().offset",
    ),
}

GLOBALS = {
    "rebound": Piece("LEVEL = 1", "LEVEL = 2", "LEVEL", seen="LEVEL"),
    "in place": Piece("BUDGET = [5]", "BUDGET[0] -= 1", seen="BUDGET"),
    "set by a function": Piece(
        "MODE = None\ndef choose():\n    global MODE\n    MODE = 'fast'", "choose()", seen="MODE"
    ),
    "counter": Piece("import itertools\nIDS = itertools.count()", "next(IDS)", seen="next(IDS)"),
    "cycle": Piece(
        "import itertools\nTURNS = itertools.cycle('ab')", "next(TURNS)", seen="next(TURNS)"
    ),
    "generator": Piece("EVENS = (2 * n for n in range(9))", "next(EVENS)", seen="next(EVENS)"),
    "dict iterator": Piece("KEYS = iter(dict.fromkeys('abcd'))", "next(KEYS)", seen="next(KEYS)"),
    "own generator": Piece(
        "import random\nDICE = random.Random(1)", "DICE.random()", seen="DICE.random()"
    ),
    "class attribute": Piece("class Stats:\n    runs = 0", "Stats.runs += 1", seen="Stats.runs"),
    "nested class": Piece(
        "class Outer:\n    class Inner:\n        runs = 0",
        "Outer.Inner.runs = 1",
        seen="Outer.Inner.runs",
    ),
    "class in a class with a metaclass": Piece(
        "class Kind(type):\n    pass\nclass Form(metaclass=Kind):\n    class Meta:\n        n = 0",
        "Form.Meta.n = 1",
        seen="Form.Meta.n",
    ),
    "inherited metaclass": Piece(
        "class Sort(type):\n    pass\nclass Root(metaclass=Sort):\n    pass\n"
        "class Leaf(Root):\n    n = 0",
        "Leaf.n = 1",
        seen="Leaf.n",
    ),
    "library's metaclass": Piece(
        "import typing\nclass Proto(typing.Protocol):\n    n = 0", "Proto.n = 1", seen="Proto.n"
    ),
    "class with a library's base": Piece(
        "import collections\nclass Tally(collections.Counter):\n    n = 0",
        "Tally.n = 1",
        seen="Tally.n",
    ),
    "function attribute": Piece(
        "def tally():\n    pass\ntally.calls = 0", "tally.calls += 1", seen="tally.calls"
    ),
    "mutable default": Piece(
        "def remember(seen=[]):\n    seen.append(1)\n    return len(seen)",
        "remember()",
        seen="remember()",
    ),
    "closure": Piece(
        "def ticker():\n    n = 0\n    def tick():\n        nonlocal n\n        n += 1\n"
        "        return n\n    return tick\ntick = ticker()",
        "tick()",
        seen="tick()",
    ),
    "cache": Piece(
        "import functools\nFACTOR = [1]\n@functools.lru_cache(None)\ndef factor():\n"
        "    return FACTOR[0]",
        "factor()\nFACTOR[0] = 2",
        seen="factor()",
    ),
    "instance": Piece(
        "class Meter:\n    total = 0\n    def add(self):\n        self.total += 1\nMETER = Meter()",
        "METER.add()",
        seen="METER.total",
    ),
    "dict subclass": Piece(
        "class Bag(dict):\n    pass\nBAG = Bag()", "BAG['k'] = 1", seen="dict(BAG)"
    ),
    "beside a lock": Piece(
        "import threading\nGUARDED = {'lock': threading.Lock(), 'n': 0}",
        "GUARDED['n'] = 1",
        seen="GUARDED['n']",
    ),
    "buffer": Piece("import io\nTEXT = io.StringIO()", "TEXT.write('a')", seen="TEXT.getvalue()"),
    "digest": Piece(
        "import hashlib\nSUM = hashlib.md5()", "SUM.update(b'a')", seen="SUM.hexdigest()"
    ),
    "alias": Piece("ROWS = [1]", "rows = ROWS", sent="rows", seen="rows is ROWS"),
    "by name": Piece("HIDDEN = 1", "HIDDEN = 2", "HIDDEN", seen="globals()['HIDDEN']"),
    "module variable": Piece("import config", "config.set_rate(2)", seen="config.RATE"),
    "imported table": Piece("from config import TABLE", "TABLE.update(b=2)", seen="TABLE"),
    "imported class": Piece(
        "from config import Options", "Options.depth = 3", seen="Options.depth"
    ),
    "late plugin": Piece("import registry", "import plugin", seen="sorted(registry.NAMES)"),
    "late import": Piece(before="import math", rebinds="math", seen="math.floor(2.5)"),
    "patched library": Piece("import string", "string.digits = '01'", seen="string.digits"),
}

SETTINGS = {
    "environment": Piece("import os", "os.environ['STAGE'] = 'b'", seen="os.environ['STAGE']"),
    "growing variable": Piece(
        "import os\nos.environ['TRAIL'] = os.getenv('TRAIL', '') + 'x'\n"
        "TRAIL = os.environ['TRAIL']",
        seen="TRAIL, os.environ['TRAIL']",
    ),
    "deleted variable": Piece(
        "import os\nos.environ['GONE'] = '1'", "del os.environ['GONE']", seen="os.getenv('GONE')"
    ),
    "folder": Piece(
        "import os", "os.mkdir('in')\nos.chdir('in')", seen="os.path.basename(os.getcwd())"
    ),
    "recursion": Piece("import sys", "sys.setrecursionlimit(1234)", seen="sys.getrecursionlimit()"),
    "decimal": Piece(
        "import decimal", "decimal.getcontext().prec = 3", seen="decimal.Decimal(1) / 3"
    ),
    "signal": Piece(
        "import signal",
        "signal.signal(signal.SIGUSR1, print)",
        seen="signal.getsignal(signal.SIGUSR1)",
    ),
    "logging": Piece(
        "import logging, sys\nLOG = logging.getLogger(__name__)",
        "logging.basicConfig(stream=sys.__stdout__, level=logging.INFO)",
        seen="LOG.info('working')",
    ),
    "warnings": Piece(
        "import warnings",
        "warnings.simplefilter('error', BytesWarning)",
        seen="warnings.filters[0][0]",
    ),
    "context variable": Piece(
        "import contextvars\nUSER = contextvars.ContextVar('user', default=0)",
        "USER.set(1)",
        seen="USER.get()",
    ),
    "thread local": Piece(
        "import threading\nLOCAL = threading.local()\nLOCAL.n = 0", "LOCAL.n = 1", seen="LOCAL.n"
    ),
    "csv limit": Piece("import csv", "csv.field_size_limit(9)", seen="csv.field_size_limit()"),
    "hash": Piece(before="hashed = hash('a')", sent="hashed", seen="hashed == hash('a')"),
    "name": Piece(seen="mp.current_process().name, __name__"),
    "redirection": Piece(
        "import contextlib, io, sys",
        around="contextlib.redirect_stderr(io.StringIO())",
        seen="type(sys.stderr)",
    ),
}

PAYLOADS = {
    "data": Piece(before="data = {'a': [1, (2, b'x')]}", sent="data", seen="data"),
    "match": Piece("import re", "found = re.match('(a)b', 'ab')", sent="found", seen="found[1]"),
    "lambda": Piece(before="double = lambda n: 2 * n", sent="double", seen="double(2)"),
    "view": Piece(before="view = {'a': 1}.keys()", sent="view", seen="list(view)"),
    "memory view": Piece(before="raw = memoryview(b'ab')", sent="raw", seen="raw[0]"),
    "lazy": Piece(before="lazy = map(abs, [-1] * 9)", sent="lazy", seen="next(lazy)"),
    "open file": Piece(before="source = open(__file__)", sent="source", seen="source.mode"),
    "deep chain": Piece(
        before="chain = None\nfor _ in range(3000):\n    chain = [chain]",
        sent="chain",
        seen="len(chain)",
    ),
    "sentinel": Piece("UNSET = object()", "marker = UNSET", sent="marker", seen="marker is UNSET"),
    "local class": Piece(
        before="class Point:\n    x = 1\npoint = Point()", sent="point", seen="point.x"
    ),
    "dataclass": Piece(
        "import dataclasses\n@dataclasses.dataclass\nclass Job:\n    size: int",
        "job = Job(3)",
        sent="job",
        seen="job.size, isinstance(job, Job)",
    ),
    "enum": Piece(
        "import enum\nclass Phase(enum.Enum):\n    ONE = 1",
        "phase = Phase.ONE",
        sent="phase",
        seen="phase is Phase.ONE",
    ),
    "renamed tuple": Piece(
        "import collections\nPair = collections.namedtuple('P', 'a b')",
        "pair = Pair(1, 2)",
        sent="pair",
        seen="pair",
    ),
    "exception": Piece(
        "class Failure(Exception):\n    def __init__(self, a, b):\n        super().__init__(a + b)",
        "failure = Failure(1, 2)",
        sent="failure",
        seen="failure.args",
    ),
    "attribute dict": Piece(
        "class Dotted(dict):\n    __getattr__ = dict.__getitem__",
        "dotted = Dotted(a=1)",
        sent="dotted",
        seen="dotted.a",
    ),
    "lossy state": Piece(
        "class Cache:\n    rows = 0\n    def __getstate__(self):\n        return {}",
        "cache = Cache()\ncache.rows = 1",
        sent="cache",
        seen="cache.rows",
    ),
    "factory": Piece(
        "import collections",
        "counts = collections.defaultdict(lambda: 7)",
        sent="counts",
        seen="counts[0]",
    ),
    "value": Piece(before="value = mp.Value('i', 4)", sent="value", seen="value.value"),
    "event": Piece(before="ready = mp.Event()\nready.set()", sent="ready", seen="ready.is_set()"),
    "global lock": Piece("TURN = mp.Lock()", "TURN.acquire()", seen="TURN.acquire(False)"),
    "thread lock": Piece(
        "import threading", "mutex = threading.Lock()", sent="mutex", seen="mutex.locked()"
    ),
}

TORCH = {
    "seed": Piece(before="torch.manual_seed(1)\ntorch.rand(1)", seen="torch.rand(1).item()"),
    "drawn constant": Piece(
        "NOISE = torch.rand(2)",
        "noise = NOISE.tolist()",
        sent="noise",
        seen="noise == NOISE.tolist()",
    ),
    "dtype": Piece(before="torch.set_default_dtype(torch.float64)", seen="torch.ones(1).dtype"),
    "autocast": Piece(around="torch.autocast('cpu')", seen="(torch.eye(2) @ torch.eye(2)).dtype"),
    "no grad": Piece(around="torch.no_grad()", seen="torch.is_grad_enabled()"),
    "print options": Piece(before="torch.set_printoptions(precision=1)", seen="torch.ones(1) / 3"),
    "backend": Piece(
        before="torch.backends.cudnn.allow_tf32 = False", seen="torch.backends.cudnn.allow_tf32"
    ),
    "hub": Piece(before="torch.hub.set_dir('/models')", seen="torch.hub.get_dir()"),
    "global hook": Piece(
        before="torch.nn.modules.module.register_module_forward_hook(lambda m, x, y: y + 1)",
        seen="torch.nn.Identity()(torch.zeros(1))",
    ),
    "global model": Piece(
        "NET = torch.nn.Linear(1, 1)",
        "torch.nn.init.ones_(NET.bias)\nNET.eval()",
        seen="NET.bias.item(), NET.training",
    ),
    "global shared tensor": Piece(
        "HITS = torch.zeros(1).share_memory_()", seen="HITS.fill_(1)", after="HITS"
    ),
    "private tensor": Piece(
        before="own = torch.zeros(1)", sent="own", seen="own.fill_(1)", after="own"
    ),
    "shared tensor": Piece(
        before="board = torch.zeros(2).share_memory_()[1:]",
        sent="board",
        seen="board.fill_(1)",
        after="board",
    ),
    "tied views": Piece(
        before="whole = torch.zeros(2)\nviews = whole, whole[1:]",
        sent="views",
        seen="views[1].fill_(1), views[0]",
    ),
    "array over a tensor": Piece(
        before="backing = torch.zeros(1)\nboth = backing, backing.numpy()",
        sent="both",
        seen="both[0].fill_(1), both[1]",
    ),
    "tensor over an array": Piece(
        before="cells = mp.RawArray('f', 1)\nover = torch.frombuffer(cells, dtype=torch.float32)",
        sent="over",
        seen="over.fill_(1)",
        after="cells[0]",
    ),
    "graph": Piece(
        before="tripled = torch.ones(1, requires_grad=True) * 3",
        sent="tripled",
        seen="tripled.is_leaf",
    ),
    "hooked layer": Piece(
        before="layer = torch.nn.ReLU()\nlayer.register_forward_hook(lambda m, x, y: y + 1)",
        sent="layer",
        seen="layer(torch.ones(1))",
    ),
    "normed layer": Piece(
        before="normed = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(1, 1))",
        sent="normed",
        seen="normed.weight.shape",
    ),
    "sparse": Piece(
        before="sparse = torch.eye(2).to_sparse()", sent="sparse", seen="sparse.to_dense()"
    ),
    "torch generator": Piece(
        before="stream = torch.Generator().manual_seed(1)",
        sent="stream",
        seen="torch.rand(1, generator=stream)",
    ),
    "numpy seed": Piece("import numpy as np", "np.random.seed(1)", seen="np.random.rand()"),
}


@dataclass(frozen=True)
class Body:
    """A part of a training loop, with `model`, `out`, `step`, `inbox`, `count` and `gate`."""

    top: str = ""
    before: str = ""
    """In the worker, before the loop."""
    between: str = ""
    """Between the forward pass and `backward()`."""
    after: str = ""
    """After the update."""
    takes: int = 0
    """How many messages each step takes from `inbox`, whose sender reads the model."""


BODIES = {
    "scale": Body(between="out = out * 2 if step % 2 else out"),
    "helper": Body("def squash(x):\n    return x.tanh()", between="out = squash(out)"),
    "skip": Body(between="if step % 7 == 6:\n    continue"),
    "handler": Body(between="try:\n    out = out.view(-1, 7)\nexcept RuntimeError:\n    pass"),
    "second pass": Body(between="out = out + model(torch.ones(3, 2))"),
    "history": Body(before="history = []", between="history.append(out.mean().item())"),
    "comment": Body(between="# Two lines.\nnote = '''a\n  b'''; assert len(note) > 4"),
    "distribution": Body(between="out = torch.distributions.Normal(out, 1).log_prob(out.detach())"),
    "clip": Body(after="torch.nn.utils.clip_grad_norm_(model.parameters(), 1)"),
    "decay": Body(after="for p in model.parameters(): p.data.mul_(0.9)"),
    "array": Body(before="array = next(model.parameters()).data.numpy()", after="array *= 0.9"),
    "snapshot": Body(
        "import copy",
        "local = copy.deepcopy(model)",
        after="local.load_state_dict(model.state_dict())",
    ),
    "checkpoint": Body("import io", after="torch.save(model.state_dict(), io.BytesIO())"),
    "evaluation": Body(
        "@torch.no_grad()\ndef score(policy):\n    return policy(torch.ones(3, 2)).sum().item()",
        after="score(model)",
    ),
    "baseline": Body(
        "def rate(policy):\n    return policy(torch.ones(3, 2)).sum().item()",
        after="rate(model), rate(torch.nn.Identity())",
    ),
    "mapped": Body(
        "def shrink(rows):\n    rows.mul_(0.9)\n    return rows.sum()",
        after="shrink(next(model.parameters()).data)\ntorch.vmap(shrink)(torch.ones(2, 2))",
    ),
    "counter": Body(after="with count.get_lock():\n    count.value += 1"),
    "peek": Body(between="out = out * (count.value >= 0)"),
    "held counter": Body(
        after="with count.get_lock():\n    next(model.parameters()).data.mul_(0.9)"
    ),
    "barrier": Body(between="gate.wait()"),
    "late barrier": Body(after="gate.wait()"),
    "message": Body(between="out = out * inbox.get()", takes=1),
    "stream": Body(
        before="stream = iter(inbox.get, None)", between="out = out * next(stream)", takes=1
    ),
    "item": Body(
        "class Feed:\n    def __getitem__(self, key):\n        return self.inbox.get()",
        "feed = Feed()\nfeed.inbox = inbox",
        "out = out * feed[step]",
        takes=1,
    ),
    "hook": Body(before="model.register_forward_hook(lambda *_: (gate.wait(), None)[1])"),
    "gradient hook": Body(between="out.register_hook(lambda grad: grad.clamp(-1, 1))"),
    "log": Body("import logging", between="logging.getLogger('quiet').debug('step %d', step)"),
    "log handler": Body(
        "import logging\nclass Pacer(logging.Handler):\n    def emit(self, record):\n"
        "        self.gate.wait()",
        "pacer = Pacer()\npacer.gate = gate\nlogging.getLogger('paced').addHandler(pacer)",
        "logging.getLogger('paced').warning('step')",
    ),
    "own stdout": Body(
        "import sys\nclass Console:\n    def write(self, text):\n        self.gate.wait()\n"
        "    def flush(self):\n        pass",
        "console = Console()\nconsole.gate = gate\nsys.stdout = console",
        "print(end='.')",
    ),
    "own file": Body(
        "class Report:\n    def write(self, text):\n        self.gate.wait()",
        "report = Report()\nreport.gate = gate",
        "print(step, file=report)",
    ),
    "tensor subclass": Body(
        "class Paced(torch.Tensor):\n    @classmethod\n"
        "    def __torch_function__(cls, function, types, args=(), kwargs=None):\n"
        "        cls.gate.wait()\n        return 1.0",
        "Paced.gate = gate\npaced = torch.ones(1).as_subclass(Paced)",
        "out = out * torch.sum(paced)",
    ),
}
