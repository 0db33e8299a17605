"""Programs that work, and that a lock would hang, crash or slow down. None gets a safe fix."""

import textwrap

import pytest

TRAINER = """
import functools, itertools, os, queue, signal, sys, threading
{top}

def work(net, jobs, count, table):
    sgd = torch.optim.SGD(net.parameters(), lr=1)
{before}
    for step in range(9):
        out = net(torch.ones(2, 2))
{between}
        out.sum().backward()
        sgd.step()

if __name__ == "__main__":
    net = {model}.share_memory()
    shared = mp.Queue(), mp.Value("i"), mp.Manager().dict()
    for rank in range(2):
        mp.Process(target=work, args=(net, *shared)).start()
"""


@pytest.fixture
def trainer(program):
    def make(top="", before="", between="", model="nn.Linear(2, 2)"):
        before, between = textwrap.indent(before, " " * 4), textwrap.indent(between, " " * 8)
        return program(TRAINER.format(top=top, before=before, between=between, model=model))

    return make


def assert_stopped_at(made, text):
    """No lock fix is safe, and each says so with the line that holds this text."""
    rows = [n for n, line in enumerate(made.text().split("\n"), 1) if text in line]
    findings = [each for each in made.findings() if each.code in ("TMP301", "TMP302")]
    assert findings
    for each in findings:
        assert each.fix is None or each.fix.applicability.value == "unsafe"
        assert any(f"main.py:{row}" in each.fix_note for row in rows), each.fix_note


def holder(method):
    return f"class Feed:\n    def __init__(self, q):\n        self.q = q\n    {method}\n"


CONSOLE = holder("def write(self, text): self.q.put(text)")
HANDLER = "import logging\nclass Relay(logging.Handler):\n    def emit(self, record): input()"
RELAY = "log = logging.getLogger()\nlog.addHandler(Relay())"
STREAM = "def stream(q):\n    while True:\n        yield q.get()\n"
FEED = "feed = Feed(jobs)"
WAITS = "return self.q.get()"

# Each is the top of the file, what precedes the loop, what is in the span, and the line to blame.
HAZARDS = {
    "generator": (STREAM, "it = stream(jobs)\nnext(it)", "y = next(it)", "y = next"),
    "generator in zip": (STREAM, "it = zip(stream(jobs))", "y = next(it)", "y = next"),
    "generator in a dict": (STREAM, "d = {0: stream(jobs)}\nnext(d[0])", "y = next(d[0])", "y ="),
    "generator expression": ("", "it = (jobs.get() for _ in range(9))", "y = next(it)", "y = next"),
    "sentinel iterator": ("", "it = iter(jobs.get, None)", "y = it.__next__()", "y = it"),
    "map": ("", "it = map(lambda _: jobs.get(), range(9))", "y = next(it)", "y = next"),
    "filter": ("", "it = filter(lambda _: jobs.get(), range(9))", "y = next(it)", "y = next"),
    "starmap": ("", "it = itertools.starmap(jobs.get, [()] * 9)", "y = next(it)", "y = next"),
    "bound next": (STREAM, "take = stream(jobs).__next__", "y = take()", "y = take"),
    "partial next": (
        STREAM,
        "it = stream(jobs)\nnext(it)\nf = functools.partial(next, it)",
        "f()",
        "f()",
    ),
    "loader": ("", "it = iter(DataLoader([1] * 9, num_workers=1))", "y = next(it)", "y = next"),
    "unknown iterable": ("import feeds", "rows = feeds.rows()", "y = list(rows)", "y = list"),
    "unknown unpacked": ("import feeds", "rows = feeds.rows()", "y = [*rows]", "y = ["),
    "stdin": ("", "", "for line in sys.stdin:\n    break", "sys.stdin"),
    "__next__": (holder(f"def __next__(self): {WAITS}"), FEED, "next(feed)", WAITS),
    "__len__": (holder(f"def __len__(self): {WAITS}"), FEED, "len(feed)", WAITS),
    "__bool__": (holder(f"def __bool__(self): {WAITS}"), FEED, "assert feed", WAITS),
    "__rmul__": (holder(f"def __rmul__(self, x): {WAITS}"), FEED, "2 * feed", WAITS),
    "__format__": (holder(f"def __str__(self): {WAITS}"), FEED, "print([feed][0])", WAITS),
    "__setattr__": (
        holder("def __setattr__(self, k, v): time.sleep(1)"),
        FEED,
        "feed.x = 1",
        "sleep",
    ),
    "property": (holder(f"@property\n    def y(self): {WAITS}"), FEED, "feed.y", WAITS),
    "descriptor": (
        "class Slow:\n    def __get__(self, o, t): return o.q.get()\n" + holder("y = Slow()"),
        FEED,
        "feed.y",
        "o.q.get",
    ),
    "defaultdict": (
        "import collections",
        "d = collections.defaultdict(lambda: jobs.get())",
        "d[step]",
        "jobs.get",
    ),
    "sort key": ("", "", "sorted([1, 2], key=lambda _: jobs.get())", "sorted"),
    "named callback": (
        "",
        "def f(a, b): return jobs.get()",
        "functools.reduce(f, [1, 2])",
        "def f(",
    ),
    "manager's dict": ("", "", "y = table['lr']", "y = table"),
    "thread queue": ("", "box = queue.Queue(1)", "box.put(1)", "box.put"),
    "polled file": ("", "", "while not os.path.exists('go'):\n    step += 1", "while not"),
    "unknown reply": ("", "peer = jobs.get()", "peer.ask(1)", "peer.ask"),
    "import": ("", "", "import plugin", "import plugin"),
    "dead branch": (
        "",
        "seen = {'on': False}\nalias = [seen].pop()",
        "if False:\n    jobs.get()",
        "jobs.get",
    ),
    "later pass": (
        "",
        "state = {'on': False}",
        "if state['on']:\n    jobs.get()\nstate['on'] = True",
        "jobs.get",
    ),
    "dead lock": (
        "",
        "state = {'on': False}",
        "if state['on']:\n    with count.get_lock(): pass",
        "get_lock",
    ),
    "sleep": ("", "", "time.sleep(0.01)", "time.sleep"),
    "environment": (holder("def step(self, a): return a + 1"), FEED, "feed.step(1)", "feed.step"),
    "long loop": ("", "", "sum(n * n for n in range(10**6))", "sum(n"),
    "hook": ("", "net.register_forward_hook(lambda *_: jobs.get())", "", "register_"),
    "replaced forward": (
        "",
        "old = net.forward\nnet.forward = lambda x: old(x) * jobs.get()",
        "",
        "jobs.get",
    ),
    "own file": (CONSOLE, FEED, "print(step, file=feed)", "q.put"),
    "own stdout": (CONSOLE, "sys.stdout = Feed(jobs)", "print(step)", "q.put"),
    "log handler": (HANDLER, RELAY, "log.warning('step')", "input()"),
    "log filter": (
        "import logging",
        "logging.getLogger().addFilter(lambda _: jobs.get())",
        "logging.warning('')",
        "jobs.get",
    ),
    "tensor subclass": (
        "class Slow(torch.Tensor):\n    @classmethod\n    def __torch_function__(*_): input()",
        "gain = torch.ones(1).as_subclass(Slow)",
        "out = out * gain",
        "input()",
    ),
    "hook that steps": ("", "def f(g): sgd.step()\nnet.bias.register_hook(f)", "", "register_"),
    "signal handler": (
        "",
        "def f(*_): sgd.step()\nsignal.signal(signal.SIGALRM, f)",
        "",
        "SIGALRM",
    ),
    "own backward": (
        "class Relay(torch.autograd.Function):\n"
        "    @staticmethod\n    def forward(ctx, x): return x\n"
        "    @staticmethod\n    def backward(ctx, g): return g * float(input())",
        "",
        "out = Relay.apply(out)",
        "input()",
    ),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_hidden_work_stops_the_proof(trainer, name):
    top, before, between, blamed = HAZARDS[name]
    assert_stopped_at(trainer(top, before, between), blamed)


HARMLESS = {
    "plain methods": (holder("def __len__(self): return 2"), FEED, "out = out / len(feed)"),
    "own generator": ("def two():\n    yield 2", "", "out = out * sum(two())"),
    "plain hook": ("", "net.bias.register_hook(lambda g: g.clamp(-1, 1))", ""),
    "plain handler": ("", "signal.signal(signal.SIGINT, lambda *_: sys.exit(1))", ""),
    "plain dead branch": ("", "debug = False", "if debug:\n    print(out.norm().item())"),
    "handler and nothing logged": (HANDLER, RELAY, ""),
    "copied stdout": (
        "class Tee:\n    def __init__(self):\n        self.files = sys.stdout, open('log', 'w')\n"
        "        self.real, self.log = self.files\n"
        "    def write(self, text):\n        self.real.write(text)\n        self.log.write(text)",
        "sys.stdout = Tee()",
        "print(step)",
    ),
    "counter": ("", "", "count.value += 1"),
    "autocast": ("", "", "with torch.autocast('cpu'):\n    out = out.view(out.size(0), -1)"),
    "distribution": (
        "",
        "",
        "d = torch.distributions.Normal(out, 1)\nout = d.log_prob(d.sample())",
    ),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_plain_computation_keeps_the_safe_fix(trainer, name):
    trainer(*HARMLESS[name]).assert_fixed_to("with torchmp_runtime.reading(net):")


def test_lock_of_a_value_is_known_by_its_other_name(program):
    assert_stopped_at(
        program("""
            def work(rank, net, lock, steps):
                (net(torch.ones(1)) * steps.value).backward()
                with lock:
                    net.bias.data.add_(1)

            def decay(net):
                net.weight.data.mul_(0.5)

            if __name__ == "__main__":
                context = mp.get_context("spawn")
                lock = context.RLock()
                steps = context.Value("i", lock=lock)
                net = nn.Linear(1, 1).share_memory()
                context.Process(target=decay, args=(net,)).start()
                mp.spawn(work, (net, lock, steps), nprocs=2)
        """),
        "steps.value",
    )


UPDATER = """
{top}

def work(rank, net):
{body}

if __name__ == "__main__":
    mp.spawn(work, args=(nn.Linear(1, 1).share_memory(),), nprocs=2)
"""


@pytest.fixture
def updater(program):
    def make(top, body, **others):
        body = textwrap.indent(textwrap.dedent(body), "    ")
        return program(UPDATER.format(top=textwrap.dedent(top), body=body), **others)

    return make


def test_rollout_through_a_function_of_any_name(updater):
    made = updater(
        "def advance(action):\n    return [action + 1.0]",
        """
        state, loss = [0.0], 0
        for _ in range(20):
            out = net(torch.tensor(state))
            state = advance(out.item())
            loss = loss + out
        loss.backward()
        torch.optim.SGD(net.parameters(), lr=1).step()
        """,
    )
    assert_stopped_at(made, "= advance(")


def test_rollout_in_a_helper(updater):
    made = updater(
        """
        def advance(action):
            return [action + 1.0]

        def play(net, state):
            for _ in range(20):
                out = net(torch.tensor(state))
                state = advance(out.item())
            return out
        """,
        "play(net, [0.0]).backward()\ntorch.optim.SGD(net.parameters(), lr=1).step()",
    )
    assert_stopped_at(made, "= advance(")


def test_unrolled_network_is_no_rollout(updater):
    updater(
        "def squash(x):\n    return x.tanh()",
        """
        state = torch.ones(1)
        for _ in range(20):
            state = squash(net(state))
        state.backward()
        torch.optim.SGD(net.parameters(), lr=1).step()
        """,
    ).assert_fixed_to("with torchmp_runtime.reading(net):\n    for _ in range(20):")


@pytest.mark.parametrize("pause", ["0.5", "float(input())", "0.04 + 0.04 * rank"])
def test_long_sleep_inside_an_update(updater, pause):
    body = f"pause = {pause}\nfor p in net.parameters():\n    p.data.add_(1)\n    time.sleep(pause)"
    assert_stopped_at(updater("", body), "time.sleep")


def test_lock_in_a_model_that_another_script_exports(program):
    program(
        "from nets import Net\nif __name__ == '__main__':\n"
        "    mp.spawn(Net(1, 1).share_memory().decay, nprocs=2)",
        nets="import torch\nclass Net(torch.nn.Linear):\n"
        "    def decay(self, rank):\n        self.bias.data.mul_(0.5)",
        export="import torch, nets\ntorch.jit.script(nets.Net(1, 1))",
    ).assert_unsafe("TMP302", "export.py may script")


def test_rollout_without_gradients_is_locked_pass_by_pass(updater):
    updater(
        "import simulator",
        """
        for _ in range(20):
            with torch.no_grad():
                action = net(torch.ones(1)).item()
            simulator.step(action)
        net(torch.ones(1)).backward()
        torch.optim.SGD(net.parameters(), lr=1).step()
        """,
    ).assert_fixed_to("with torchmp_runtime.reading(net):\n    action = net(torch.ones(1)).item()")


NUDGE = "def nudge(p):\n    p.add_(1)\n"


@pytest.mark.parametrize(
    "top",
    [
        "@torch.jit.script\n" + NUDGE,
        "@torch.compile(fullgraph=True)\n" + NUDGE,
        NUDGE + "nudge = torch.jit.script(nudge)",
        "def inner(p):\n    p.add_(1)\n@torch.jit.script\ndef nudge(p):\n    inner(p)",
    ],
)
def test_lock_stays_out_of_compiled_code(updater, top):
    made = updater(top, "nudge(net.bias.data)")
    assert "writing(net):\n        nudge(" in made.fix()
    assert made.text().count("with torchmp_runtime") == 1


def test_helper_with_a_lock_may_be_called_in_a_branch_taken_for_dead(updater):
    made = updater(
        "def decay(net):\n    net.bias.data.mul_(0.5)",
        """
        state = {"due": False}
        for _ in range(9):
            out = net(torch.ones(1))
            if state["due"]:
                decay(net)
            out.backward()
            state["due"] = True
        time.sleep(1)
        decay(net)
        """,
    )
    assert_stopped_at(made, "mul_(0.5)")


SCORE = "import torch\ndef score(policy):\n    return policy(torch.ones(1)).item()\n"


@pytest.mark.parametrize(
    "other",
    [
        "from scoring import score\nprint(score(abs))",
        "from scoring import score as rate\nprint(rate(abs))",
        "import scoring\nprint(list(map(scoring.score, [abs])))",
        "import scoring\ndef test_score():\n    assert scoring.score(abs)",
    ],
)
def test_caller_that_was_not_analysed_may_pass_no_tensors(updater, other):
    body = "net.bias.data.add_(1)\ntime.sleep(1)\nscore(net)"
    made = updater("from scoring import score", body, scoring=SCORE, baseline=other)
    made.assert_unsafe("TMP302", "also uses `score`")


def test_caller_that_passes_a_library_object(updater):
    body = "net.bias.data.add_(1)\ntime.sleep(1)\nscore(net)\nscore(functools.partial(abs))"
    made = updater("import functools\nfrom scoring import score", body, scoring=SCORE)
    made.assert_unsafe("TMP302", "not always known to hold tensors")


def test_library_that_is_given_the_function_may_pass_no_tensors(updater):
    body = "net.bias.data.add_(1)\ntime.sleep(1)\nscore(net)\nleague.rank(score)"
    made = updater("import league\nfrom scoring import score", body, scoring=SCORE)
    made.assert_unsafe("TMP302", "also uses `score`")


TEACHER = """
    import sys

    class Trainer:
        def __init__(self, distil):
            self.net = nn.Linear(1, 1).share_memory()
            self.distil = distil
            {otherwise}
            if distil:
                self.teacher = nn.Linear(1, 1).share_memory()

        def loss(self):
            out = self.net(torch.ones(1))
            {use}
            out.backward()

        def train(self, rank):
            self.loss()
            torch.optim.SGD(self.net.parameters(), lr=1).step()
            time.sleep(1)
            if self.distil:
                self.teacher.bias.data.add_(1)

    if __name__ == "__main__":
        mp.spawn(Trainer(sys.argv[1:]).train, nprocs=2)
"""


@pytest.mark.parametrize(
    "use",
    [
        "out = out - self.teacher(out) if self.distil else out",
        "if not self.distil: return\n            out = self.teacher(out)",
    ],
)
def test_attribute_that_is_unset_on_some_path_is_not_named_early(program, use):
    findings = program(TEACHER.format(otherwise="", use=use)).findings()
    assert findings
    assert all(each.fix is None and "no expression" in each.fix_note for each in findings)


def test_attribute_that_is_always_set_is_named_early(program):
    use = "out = out - self.teacher(out) if self.distil else out"
    always = "self.teacher = nn.Linear(1, 1)"
    made = program(TEACHER.format(otherwise=always, use=use))
    assert "reading(self.net, self.teacher)" in made.fix()


@pytest.mark.parametrize(
    ("layer", "lock"),
    [
        ("nn.LazyBatchNorm1d()", "writing"),
        ("nn.InstanceNorm1d(2, track_running_stats=True)", "writing"),
        ("nn.InstanceNorm1d(2)", "reading"),
        ("nn.Embedding(2, 2, max_norm=1.0).eval()", "writing"),
        ("nn.Embedding(2, 2)", "reading"),
        ("nn.utils.spectral_norm(nn.Linear(2, 2))", "writing"),
        ("nn.utils.parametrizations.spectral_norm(nn.Linear(2, 2))", "writing"),
        ("copy.deepcopy(nn.Embedding(2, 2, None, 1.0))", "writing"),
        ("*[f(2) for _ in range(3) for f in (nn.LayerNorm, nn.BatchNorm1d)]", "writing"),
        ("nn.LayerOfALaterRelease()", "writing"),
        ("Norm()", "writing"),
        ("nn.ReLU(), nn.Dropout(), nn.LayerNorm(2)", "reading"),
    ],
)
def test_only_layers_known_to_read_get_reading(trainer, layer, lock):
    top = """
class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(2))
    def forward(self, x):
        return nn.functional.batch_norm(x, self.mean, torch.ones(2), training=True)
"""
    made = trainer(top, model=f"nn.Sequential(nn.Linear(2, 2), {layer})")
    made.assert_fixed_to(f"with torchmp_runtime.{lock}(net):\n    out = net(torch.ones(2, 2))")


def test_layer_of_an_unknown_library_stops_the_proof(trainer):
    made = trainer("import remote", model="nn.Sequential(nn.Linear(2, 2), remote.Layer())")
    assert_stopped_at(made, "out = net(")


@pytest.mark.parametrize(
    "use",
    [
        "for step in [net, torch.sigmoid]:\n    print(step(torch.ones(2)))",
        "for part in (net if input() else torch.amp.GradScaler(), net):\n"
        "    torch.save(part.state_dict(), 'a.pt')",
    ],
)
def test_a_name_that_is_sometimes_a_librarys_function_or_object(updater, use):
    made = updater("", f"net.bias.data.add_(1)\ntime.sleep(1)\n{use}")
    made.assert_unsafe("TMP302", "not always known to hold tensors")


def test_a_stopped_process_would_keep_the_lock(trainer):
    made = trainer(top="def pause(pid):\n    os.kill(pid, signal.SIGSTOP)")
    assert_stopped_at(made, "SIGSTOP")


@pytest.mark.parametrize(
    ("empty", "is_safe"), [("{}", True), ("{'head': None}", False), ("{'scale': 0.1}", False)]
)
def test_a_container_may_be_left_without_tensors(program, empty, is_safe):
    made = program(f"""
        def work(rank, net):
            heads = {empty}
            if rank:
                heads["head"] = net
            net.weight.data.add_(1)
            time.sleep(5)
            print([each(torch.ones(1)).item() for each in heads.values() if callable(each)])

        if __name__ == "__main__":
            mp.spawn(work, args=(nn.Linear(1, 1).share_memory(),), nprocs=2)
    """)
    (finding,) = made.findings(select=["TMP302"])
    assert bool(finding.fix and finding.fix.applicability.value == "safe") == is_safe
