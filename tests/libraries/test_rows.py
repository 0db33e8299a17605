"""What each row says of a library is what the library does. An absent library is skipped."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from torchmp_lint.models.tables.library_launchers import LIBRARY_LAUNCHERS
from torchmp_lint.settings.launchers import Start

pytestmark = [
    pytest.mark.executes,
    pytest.mark.libraries,
    pytest.mark.skipif(sys.platform != "linux", reason="the rows say what happens on Linux"),
]

PROBE = Path(__file__).parent / "programs/probe.py"
NOT_LAUNCHED = {
    "stable_baselines3.common.env_util.make_atari_env": "it calls `make_vec_env`, and needs ROMs",
    "gym.vector.make": "it calls `AsyncVectorEnv`, and sends nothing but a name",
    "pandarallel.parallel_applymap": "it uses the same pool, and pandas 3 has no `applymap`",
    "gunicorn.preload_app": "it is another setting of the same file as `wsgi_app`",
    "submitit.SlurmExecutor": "it needs a cluster, and writes a job as the local one does",
    "lightning.cli.LightningCLI": "it makes a Trainer, and calls `fit`",
    "celery.shared_task": "it is another way to give the same app a task",
}
# These signatures are made up, from the parts that the library puts together.
MADE_UP = ("transformers", "trl", "lightning", "pathos", "webdataset", "pandarallel")


def rows(is_wanted):
    return pytest.mark.parametrize(
        "row", list(filter(is_wanted, LIBRARY_LAUNCHERS)), ids=lambda row: f"{row.call} {row.when}"
    )


def is_launched(row):
    # `ray.init` sends requests to the metadata addresses of cloud providers.
    return row.call not in NOT_LAUNCHED and row.package not in ("trl", "ray")


@pytest.fixture(autouse=True)
def installed(row):
    if importlib.util.find_spec(row.package) is None:
        pytest.skip(f"needs {row.package}: run `make test-libraries`")


@pytest.fixture
def observe(row, tmp_path_factory):
    """Launch for real, and return what each process that ran the target saw."""

    def observe(workers, **defaults):
        folder = tmp_path_factory.mktemp("probe")
        chosen = [f"{module}={method}" for module, method in defaults.items()]
        ended = subprocess.run(
            [sys.executable, PROBE, row.call, row.when, str(workers), *chosen],
            cwd=folder,
            env={**os.environ, "HF_HUB_OFFLINE": "1", "GLOO_SOCKET_IFNAME": "lo"},
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        seen = [json.loads(path.read_text()) for path in folder.glob("*.seen")]
        assert seen, ended.stderr
        return seen

    return observe


def assert_as_in_row(row, seen, start):
    # Some libraries also call the target in the parent.
    workers = [each for each in seen if each["start"] != "none"]
    assert {each["start"] for each in workers} == {start}
    for each in workers:
        is_sent = row.form.takes_tasks or (start in ("spawn", "forkserver") and not row.serves)
        assert each["pickler"] == (row.pickler.value if is_sent else None)
        assert each["daemon"] == (row.daemon in (True, "daemon"))


@rows(is_launched)
def test_its_workers_start_as_the_row_says_whatever_the_default(row, observe):
    if row.start is Start.DEFAULT:
        for method in ("fork", "spawn"):
            assert_as_in_row(row, observe(2, multiprocessing=method), method)
    else:
        method = "fork" if row.start is Start.PLATFORM else row.start.value
        other = "spawn" if method == "fork" else "fork"
        assert_as_in_row(row, observe(2, multiprocessing=other), method)


@rows(lambda row: row.default_of)
def test_the_default_of_its_own_package_chooses_another_start_method(row, observe):
    assert_as_in_row(row, observe(2, **{row.default_of: "spawn"}), "spawn")


@rows(lambda row: is_launched(row) and row.workers and row.package != "lightning")
def test_one_worker_is_a_process_unless_the_row_is_serial(row, observe):
    assert all(each["start"] == "none" for each in observe(1)) == row.serial


@rows(lambda row: row.signature and row.package not in MADE_UP)
def test_its_parameters_are_where_the_row_says(row):
    # In another process, since importing a library may change this one.
    code = (
        "import inspect, json, pkgutil, sys\n"
        "found = inspect.signature(pkgutil.resolve_name(sys.argv[1])).parameters.values()\n"
        "print(json.dumps([(p.name, p.kind.name, repr(p.default)) for p in found]))"
    )
    output = subprocess.check_output([sys.executable, "-c", code, row.call], text=True)
    real = [each for each in json.loads(output) if each[0] != "self"]
    names = [name for name, _, _ in real]
    takes_any = any(kind == "VAR_KEYWORD" for _, kind, _ in real)
    for name, (position, default, _) in row.parameters.items():
        assert name in names or (takes_any and position is None), name
        assert position is None or names[position] == name
        assert default is None or real[names.index(name)][2] == repr(default)


@rows(lambda row: row.package == "trl")
def test_a_trainer_of_trl_makes_its_loaders_as_that_of_transformers_does(row):
    config = row.call.replace("Trainer", "Config")
    code = (
        f"import transformers, trl\nbase = transformers.Trainer\n"
        f"assert issubclass({config}, transformers.TrainingArguments)\n"
        f"assert {row.call}.get_train_dataloader is base.get_train_dataloader"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
