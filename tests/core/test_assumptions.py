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
        (HYDRA, "cfg.name", "pickling may refuse or change"),
        (HYDRA, "hydra.utils.get_original_cwd()", "would not inherit"),
        ("click.command()", "click.get_current_context()", "would not inherit"),
    ],
)
def test_a_librarys_state_does_not_reach_a_spawned_worker(program, decorator, value, why):
    made = program(LIBRARY.format(decorator=decorator, value=value))
    (made.folder / "main.yaml").write_text("name: ${hydra:job.name}")
    made.assert_unsafe("TMP202", why)
