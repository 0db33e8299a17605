"""What the analysis assumes for the sake of findings does not make a fix safe."""

import textwrap

import pytest

FORKED = """
import argparse, contextlib, glob, sys, threading

def fit():
    torch.ones(1, requires_grad=True).backward()

def work(job):
    fit()
    {use}

def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--kind", default="plain")
    kind = parser.parse_args().kind
    job = {{"lock": threading.Lock()}}
{body}
    fit()
    mp.Process(target=work, args=(job,)).start()

{top}
if __name__ == "__main__":
    main()
"""
LOCKED = """
import argparse

def idle(barrier): ...
def meet(barrier): barrier.wait()

def work(model, barrier, kind):
{body}
    with torch.no_grad():
        for each in model.parameters():
            each.add_(1)
            sync(barrier)

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--kind", default="plain")
    given = nn.Linear(2, 1).share_memory(), mp.Barrier(2), parser.parse_args().kind
    workers = [mp.Process(target=work, args=given) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
"""


def forked(program, body, top="", use=""):
    return program(FORKED.format(body=textwrap.indent(body, "    "), top=top, use=use))


@pytest.mark.parametrize(
    "body",
    [
        "for _ in glob.glob('*.off'):\n    del job['lock']",
        "for _ in glob.glob('*.off'):\n    job.clear()",
        "for _ in glob.glob('*.off'):\n    for _ in sys.argv:\n        job = None\n    job = 1",
        "while glob.glob('*.off'):\n    job.pop('lock')",
        "try:\n    int(kind)\n    job['lock'] = None\nexcept ValueError:\n    pass",
        "with contextlib.suppress(ValueError):\n    int(kind)\n    job.pop('lock')",
        "job = {'plain': None, 'locked': job}[kind]",
    ],
)
def test_what_may_still_be_sent_keeps_the_context_fix_unsafe(program, body):
    made = forked(program, body)
    assert [each.code for each in made.findings()] == ["TMP101"]
    made.assert_unsafe("TMP101", "`threading.Lock()` (main.py:22) would have to be pickled")


@pytest.mark.parametrize(
    "body",
    [
        "del job['lock']",
        "for _ in (1, 2):\n    job.clear()",
        "while True:\n    job.pop('lock')\n    break",
        "try:\n    int(kind)\n    job['lock'] = None\nexcept ValueError:\n    raise",
        "job = {'plain': None, 'listed': [1]}[kind]",
    ],
)
def test_what_is_surely_gone_does_not(program, body):
    assert "get_context()" in forked(program, body).fix()


def test_a_worker_may_run_another_function_than_a_default_names(program):
    made = forked(program, "job = kind", use="{'plain': fit, 'other': main}[job]()")
    made.assert_unsafe("TMP101", "a setting chooses what the worker runs")


@pytest.mark.parametrize(
    ("handler", "body", "why"),
    [
        ("print('no wandb')", "job = None", "would print again"),
        ("wandb = None", "job = job if wandb is None else None", "does not pickle"),
    ],
)
def test_an_import_may_fail(program, handler, body, why):
    made = forked(program, body, top=f"try:\n    import wandb\nexcept ImportError:\n    {handler}")
    assert [why in each.fix_note for each in made.findings(select=["TMP101"])] == [True]


@pytest.mark.parametrize(
    ("name", "handler"), [("json", "print('no json')"), ("wandb", "print('no'); sys.exit(1)")]
)
def test_a_handler_that_no_worker_runs_is_no_obstacle(program, name, handler):
    top = f"try:\n    import {name}\nexcept ImportError:\n    {handler}"
    assert "get_context()" in forked(program, "job = None", top).fix()


def test_a_handler_runs_only_where_its_library_is_missing(program):
    program("""
        try:
            import cv2
        except ImportError:
            cv2 = None
            FORKS = False
        else:
            FORKS = True

        if __name__ == "__main__":
            if cv2 is None:
                torch.zeros(1).cuda()
            if FORKS:
                mp.get_context("fork").Process(target=torch.cuda.synchronize).start()
    """).assert_as_marked()


def test_a_fallback_hides_no_library(program):
    program("""
        try:
            from joblib import Parallel, delayed
        except ImportError:
            print("no joblib")
            Parallel = None
            def delayed(function): ...

        Parallel(2, backend="multiprocessing")([delayed(lambda: 1)()])  # expect: TMP201 TMP202
    """).assert_as_marked()


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("sync = {'plain': idle, 'full': meet}[kind]", "a function runs that a setting chooses"),
        (
            "sync = meet\ntry:\n    int(kind)\n    sync = idle\nexcept ValueError:\n    pass",
            "runs code that is not known",
        ),
    ],
)
def test_what_may_be_called_keeps_the_lock_fix_unsafe(program, body, why):
    program(LOCKED.format(body=textwrap.indent(body, "    "))).assert_unsafe("TMP302", why)


def test_a_function_that_is_surely_called_does_not(program):
    assert "writing(model)" in program(LOCKED.format(body="    sync = idle")).fix()


LIBRARY = """
import click, hydra, lightning

class Net(lightning.LightningModule): ...

@{decorator}
def main(cfg=None):
    net = Net()
    def collate(rows):
        return {value}
    print(*DataLoader([1], num_workers=2, collate_fn=collate))

if __name__ == "__main__":
    main()
"""
HYDRA = "hydra.main(config_path='.', config_name='main')"


@pytest.mark.parametrize(
    ("decorator", "value", "why"),
    [
        (HYDRA, "net.current_epoch", "pickling may refuse or change `net`"),
        (HYDRA, "cfg.name", "only the parent can resolve"),
        (HYDRA, "hydra.utils.get_original_cwd()", "would not inherit"),
        ("click.command()", "click.get_current_context()", "would not inherit"),
    ],
)
def test_a_librarys_state_does_not_reach_a_spawned_worker(program, decorator, value, why):
    made = program(LIBRARY.format(decorator=decorator, value=value))
    (made.folder / "main.yaml").write_text("name: ${hydra:job.name}")
    made.assert_unsafe("TMP202", why)


@pytest.mark.parametrize(
    ("members", "use"),
    [
        ("def __len__(self):\n    self.lock = threading.Lock()", "len(job)"),
        ("def __contains__(self, key):\n    self.lock = threading.Lock()", "1 in job"),
        ("def __iadd__(self, n):\n    self.lock = threading.Lock()\n    return self", "job += 1"),
        ("def __mul__(self, n):\n    return threading.Lock()", "job = job * 2"),
        ("@functools.cached_property\ndef lock(self):\n    return threading.Lock()", "job.lock"),
        (
            "class Lazy:\n    def __get__(self, job, cls):\n        job.kept = threading.Lock()\n"
            "lock = Lazy()",
            "job.lock",
        ),
        (
            "def put(self, n):\n    self.lock = threading.Lock()\nn = property(lambda _: 1, put)",
            "job.n = 1",
        ),
        ("pass", "object.__setattr__(job, 'lock', threading.Lock())"),
        ("pass", "job = collections.defaultdict(list, lock=threading.Lock())"),
        ("pass", "job = dict.fromkeys('ab', threading.Lock())"),
        ("pass", "job = collections.namedtuple('Job', 'lock')(1)._replace(lock=threading.Lock())"),
    ],
)
def test_what_python_calls_or_stores_by_itself_is_seen(program, members, use):
    top = "import collections, functools\nclass Holder:\n" + textwrap.indent(members, "    ")
    forked(program, f"job = Holder()\n{use}", top).assert_withheld("TMP101", "does not pickle")


@pytest.mark.parametrize(
    "job",
    [
        "iter(DataLoader([1]))",
        "enumerate(n for n in 'ab')",
        "logging.StreamHandler()",
        "pandas.read_csv('a.csv', chunksize=1)",
        "pandas.read_csv('a.csv'); job.source = 'a'",
        "Resetting()",
        "Tied()",
    ],
)
def test_what_pickling_may_refuse_or_change(program, job):
    top = """
import logging, pandas, random
class Resetting:
    def __setstate__(self, state): ...
class Tied(dict):
    def __init__(self):
        self.__dict__ = self
"""
    forked(program, f"job = {job}", top).assert_unsafe("TMP101", "pickling may refuse or change")


def test_options_beyond_the_limit_are_unknown(program):
    arms = "".join(f"    if kind == {n}:\n        return [[{n}]]\n" for n in range(12))
    top = f"def pick(kind):\n{arms}    return threading.Lock()"
    forked(program, "job = pick(int(sys.argv[1]))", top).assert_unsafe("TMP101", "is not known")


@pytest.mark.parametrize(
    ("store", "is_safe"),
    [
        ("job['lock'] = threading.Lock()", False),
        ("extra = threading.Lock()", False),
        ("own = threading.Lock()", True),
        ("job['epoch'] = epoch", True),
    ],
)
def test_a_later_pass_finds_what_an_earlier_one_leaves(program, store, is_safe):
    made = program(f"""
        import threading
        def fit(*given):
            torch.ones(1, requires_grad=True).backward()
        def main():
            job, extra = {{}}, None
            for epoch in range(2):
                fit()
                mp.Process(target=fit, args=(job, extra)).start()
                {store}
        if __name__ == "__main__":
            main()
    """)
    [finding] = made.findings()
    assert finding.fix.applicability.value == ("safe" if is_safe else "unsafe")


def test_a_later_pass_may_call_another_function(program):
    code = LOCKED.format(body="    sync = idle")
    code = code.replace("sync(barrier)", "sync(barrier); sync = meet")
    program(code).assert_unsafe("TMP302", "runs code that is not known")


def test_a_lambda_stays_where_the_program_keeps_only_what_pickles(program):
    made = program("""
        import pickle
        collate = lambda rows: rows
        if __name__ == "__main__":
            print(*DataLoader([1], num_workers=1, collate_fn=collate))
            try:
                saved = pickle.dumps(collate)
            except pickle.PicklingError:
                saved = None
    """)
    assert "collate = lambda rows: rows" in made.fix()


def test_a_counter_on_a_wrapper_starts_afresh_in_a_spawned_worker(program):
    top = """
def counted(function):
    def wrapper():
        wrapper.calls += 1
    wrapper.calls = 0
    return wrapper
step = counted(fit)
"""
    made = forked(program, "job = step()", top, use="print(step.calls)")
    made.assert_unsafe("TMP101", "a function's attribute")


@pytest.mark.parametrize(
    ("epochs", "rows", "persists", "is_safe"),
    [(30, 4, False, False), (30, 4, True, True), (2, 4, False, True), (30, 50_000, False, True)],
)
def test_spawning_for_each_short_pass_would_be_slow(program, epochs, rows, persists, is_safe):
    made = program(f"""
        def main(scale):
            data = torch.ones({rows}, 2)
            loader = DataLoader(
                data, num_workers=2, collate_fn=lambda _: scale, persistent_workers={persists}
            )
            for _ in range({epochs}):
                print(*loader)
        if __name__ == "__main__":
            main(2)
    """)
    assert [each.fix.applicability.value == "safe" for each in made.findings()] == [is_safe]
