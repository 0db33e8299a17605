"""A flag can name the class or function that a line uses. A fix must suit every choice."""

import textwrap

import pytest

PROGRAM = """
import argparse, collections, multiprocessing, queue, threading
from concurrent import futures

parser = argparse.ArgumentParser()
parser.add_argument("--kind", default="{default}")

def fit(*_):
    torch.ones(1, requires_grad=True).sum().backward()

{top}

if __name__ == "__main__":
    kind = parser.parse_args().kind
{main}
"""


@pytest.fixture
def flagged(program):
    def make(main, top="", default="a"):
        body = textwrap.indent(textwrap.dedent(main), "    ")
        return program(PROGRAM.format(default=default, top=textwrap.dedent(top), main=body))

    return make


def safe_fixes(made, code):
    findings = made.findings(select=[code])
    assert findings
    return [each for each in findings if each.fix and each.fix.applicability.value == "safe"]


@pytest.mark.parametrize(
    "launch",
    [
        "{'a': futures.ProcessPoolExecutor, 'b': futures.ThreadPoolExecutor}[KEY](1).submit(fit)",
        "{'a': mp.Process, 'b': threading.Thread}[KEY](target=fit).start()",
        "{'a': multiprocessing, 'b': multiprocessing.dummy}[KEY].Pool(1).map(fit, [1])",
        "jobs = {'a': mp.Queue, 'b': mp.SimpleQueue}[KEY]()\n"
        "mp.Process(target=fit, args=(jobs,)).start()",
    ],
)
@pytest.mark.parametrize("key", ["kind", "'a'"])
def test_a_chosen_class_is_not_replaced_by_the_default(flagged, launch, key):
    made = flagged(f"fit()\n{launch.replace('KEY', key)}")
    assert bool(safe_fixes(made, "TMP101")) == (key != "kind")


@pytest.mark.parametrize(("method", "code"), [("fork", "TMP101"), ("spawn", "TMP205")])
@pytest.mark.parametrize(
    ("jobs", "is_safe"),
    [
        ("mp.Queue()", True),
        ("getattr(mp, kind)()", False),
        ("collections.defaultdict(mp.Queue)[0]", False),
        ("list(map(mp.Queue, [1, 2]))", False),
    ],
)
def test_a_queue_is_switched_only_where_its_class_is_called(flagged, method, code, jobs, is_safe):
    launch = f"mp.get_context('{method}').Process(target=fit, args=(jobs,)).start()"
    made = flagged(f"fit()\njobs = {jobs}\n{launch}", default="Queue")
    assert bool(safe_fixes(made, code)) == is_safe


LOCKED = """
    class Idle:
        def wait(self): ...

    class Meet:
        def wait(self):
            input()

    class Random:
        def __call__(self, x):
            return x

    def work(net, kind):
        sync = {{"a": Idle, "b": Meet}}[{sync}]()
        agent = {{"a": lambda: net, "b": Random}}[{agent}]()
        for _ in range(9):
            net.weight.data.add_(1)
            time.sleep(5)
            out = agent(torch.ones(1))
            sync.wait()
            out.sum().backward()
"""
TWO = """
    net = nn.Linear(1, 1).share_memory()
    for _ in range(2):
        mp.Process(target=work, args=(net, kind)).start()
"""


@pytest.mark.parametrize(("sync", "agent"), [("'a'", "'a'"), ("kind", "'a'"), ("'a'", "kind")])
def test_a_lock_is_unsafe_over_what_a_chosen_maker_gives(flagged, sync, agent):
    made = flagged(TWO, LOCKED.format(sync=sync, agent=agent))
    assert bool(safe_fixes(made, "TMP302")) == ("kind" not in (sync, agent))


SENDING = """
    class Net(nn.Linear): ...

    def random(*_):
        return lambda x: 0

    def work(out, done, kind):
        x = torch.ones(1)
        out.put({})
        done.wait()
"""


@pytest.mark.parametrize(
    ("value", "is_safe"),
    [
        ("Net(1, 1)(x)", True),
        ("{'sum': nn.Linear, 'lazy': nn.LazyLinear}[kind](1, 1)(x)", True),
        ("{'sum': Net, 'random': random}[kind](1, 1)(x)", False),
        ("getattr(Net(1, 1)(x), kind)()", False),
    ],
)
def test_what_chosen_code_gives_may_be_no_tensor(flagged, value, is_safe):
    launch = "mp.Process(target=work, args=(mp.Queue(), mp.Event(), kind)).start()"
    made = flagged(launch, SENDING.format(value), default="sum")
    assert bool(safe_fixes(made, "TMP402")) == is_safe
