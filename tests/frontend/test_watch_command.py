"""`--run` changes nothing about the command that it runs."""

import os
import pty
import signal
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="--run needs Linux")

LINTER = (sys.executable, "-m", "torchmp_lint")
COUNTS_SIGNALS = """\
import signal, sys

wanted = {signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGUSR2:
    print(signal.Signals(number).name, flush=True)
"""


def started(*command, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen(
        [*LINTER, "--run", "--", *command], text=True, start_new_session=True, **options
    )


def test_streams_arguments_and_status_pass_through(project):
    project.write(
        "echo.py",
        """\
        import sys
        print(sys.stdin.read().upper(), sys.argv[1:])
        print("complaint", file=sys.stderr)
        sys.exit(7)
        """,
    )
    command = (sys.executable, "echo.py", "--fix", "--", "a b")
    done = project.run(*LINTER, "--output-file", "report", "--run", "--", *command, stdin=b"in")
    assert (done.status, done.out, done.err) == (7, "IN ['--fix', '--', 'a b']\n", "complaint\n")
    assert project.read("report") == (
        "Watched 1 Python process: no findings. The command ended with status 7.\n"
    )


def test_the_program_sees_what_it_would_without_the_linter(project, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    project.write("site/sitecustomize.py", "print('their sitecustomize')")
    # The observer must not have loaded the standard modules that these hide.
    for name in ("json", "typing", "signal", "ast", "functools"):
        project.write(f"{name}.py", "MINE = True")
    project.write(
        "main.py",
        """\
        import _signal, os, sys, sitecustomize
        import json, typing, signal, ast, functools
        print(json.MINE, typing.MINE, signal.MINE, ast.MINE, functools.MINE)
        print(sys.path, sitecustomize.__file__, "torch" in sys.modules, os.open(".", 0))
        print(_signal.pthread_sigmask(0, []), os.getpgrp(), len(os.listdir("/proc/self/task")))
        sys.stdout.flush()
        os._exit(0) if os.fork() == 0 else os.wait()
        import torchmp_lint
        """,
    )
    command = ("env", "PYTHONPATH=site", tmp_path / "bare/bin/python", "main.py")
    plain = project.run(*command)
    assert "their sitecustomize" in plain.out and "No module named 'torchmp_lint'" in plain.err
    script = f'PYTHONPATH="${{PYTHONPATH%%:*}}:site" exec {command[2]} main.py'
    watched = project.lint("--run", "--", "sh", "-c", script)
    assert (watched.status, watched.out) == (plain.status, plain.out)
    assert watched.err.startswith(plain.err + "Watched 2 Python processes")


def test_a_fault_in_the_observer_stays_there(project):
    project.write(
        "main.py",
        """\
        import os, sys, types
        sys.modules["torch"] = torch = types.ModuleType("torch")
        sys.modules["torch.autograd"] = torch
        import colorsys
        print("done")
        """,
    )
    done = project.lint("--run", "--", sys.executable, "main.py")
    assert (done.status, done.out) == (0, "done\n")
    assert "warning: the observer failed in watch_autograd: AttributeError" in done.err


@pytest.mark.parametrize("parameters", ["number, frame", "*given"])
def test_what_a_signal_handler_raises_inside_the_observer_reaches_the_program(project, parameters):
    project.write(
        "main.py",
        f"""\
        import signal, sys, types

        def give_up({parameters}):
            raise TimeoutError

        signal.signal(signal.SIGALRM, give_up)
        sys.modules["torch"] = types.ModuleType("torch")
        # Only the observer looks into it, at the next import.
        sys.modules["torch.autograd"] = autograd = types.ModuleType("torch.autograd")
        autograd.__getattr__ = lambda name: name[0] != "_" and signal.raise_signal(signal.SIGALRM)
        try:
            import colorsys
        except TimeoutError:
            print("timed out")
        """,
    )
    done = project.lint("--run", "--", sys.executable, "main.py")
    assert (done.status, done.out) == (0, "timed out\n")
    assert "the observer failed" not in done.err


def test_a_descriptor_that_the_program_reuses_is_left_alone(project):
    project.write(
        "main.py",
        """\
        import os, time
        os.dup2(os.open("mine", os.O_CREAT | os.O_WRONLY), 200)
        time.sleep(600)
        """,
    )
    done = project.lint(
        *"--hang-after 1 --kill-on-hang --run --".split(), sys.executable, "main.py"
    )
    assert "its stack is not known" in done.err
    assert project.read("mine") == ""


def test_it_says_when_it_saw_nothing(project):
    done = project.lint("--run", "--", sys.executable, "-I", "-c", "pass")
    assert done.status == 0
    assert "warning: no Python process was observed" in done.err


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once(project, send):
    project.write("main.py", COUNTS_SIGNALS)
    with started(sys.executable, "main.py") as linter:
        assert linter.stdout.readline() == "ready\n"
        for _ in range(2):
            send(linter.pid, signal.SIGUSR1)
            assert linter.stdout.readline() == "SIGUSR1\n"
            send(linter.pid, signal.SIGINT)
            assert linter.stdout.readline() == "SIGINT\n"
        os.kill(linter.pid, signal.SIGUSR2)
        assert linter.communicate()[0] == ""
    assert linter.returncode == 0


def test_the_signal_that_ends_the_program_ends_the_linter(project):
    with started("sh", "-c", "echo ready; exec sleep 600") as linter:
        linter.stdout.readline()
        linter.terminate()
        assert "was ended by signal 15" in linter.communicate()[1]
    assert linter.returncode == -signal.SIGTERM


def test_ctrl_c_at_a_terminal_shows_where_the_program_was(project):
    project.write("main.py", "import os\nprint('ready', input())\nos.read(os.pipe()[0], 1)\n")
    keyboard, terminal = pty.openpty()
    take = "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); "
    launch = (sys.executable, "-c", take + "os.execv(sys.argv[1], sys.argv[1:])")
    command = (*launch, *LINTER, "--run", "--", sys.executable, "-u", "main.py")
    pipes = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(project.root)}
    with subprocess.Popen(
        command, text=True, start_new_session=True, env=environment, **pipes
    ) as linter:
        os.write(keyboard, b"typed\n")
        assert linter.stdout.readline() == "ready typed\n"
        while not any("line 3" in path.read_text() for path in Path().glob("*/*.stacks")):
            with pytest.raises(subprocess.TimeoutExpired):
                linter.wait(0.5)
        os.write(keyboard, b"\x03")
        report = linter.communicate()[1]
    os.close(keyboard), os.close(terminal)
    assert linter.returncode == -signal.SIGINT
    assert "torchmp-lint: interrupted." in report and "main.py:3  os.read(" in report
    assert report.count("KeyboardInterrupt") == 1
    assert list(Path().glob("torchmp-lint-*")) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--run", "--run takes its command after `--`"),
        ("--run touch ran", "--run takes its command after `--`"),
        ("--run python -m train", "--run takes its command after `--`"),
        ("--kill-on-hang", "need --run"),
        ("--run --fix -- touch ran", "cannot be combined with --fix"),
        ("--run --hang-after nan -- touch ran", "expected a number of seconds"),
        ("--run --select TMP999 -- touch ran", "TMP999"),
        ("--run --output-file no/folder -- touch ran", "cannot write no/folder: no such file"),
        ("--run -- ./absent", "cannot run './absent': no such file"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(project, arguments, message):
    done = project.lint(*arguments.split())
    assert done.status == 2 and message in done.err
    assert not Path("ran").exists()
