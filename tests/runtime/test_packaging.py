"""The package under another name, without cloudpickle, and on other platforms."""

import shutil
from pathlib import Path

import pytest

import torchmp_runtime

pytestmark = pytest.mark.executes

VENDORED = """
import pickle, sys, torch
from ._vendor import safe

def train(model):
    with safe.writing(model):
        model.bias.data += 1
    assert "torchmp_runtime" not in sys.modules and "torchmp_lint" not in sys.modules

if __name__ == "__main__":
    model = torch.nn.Linear(1, 1).share_memory()
    model.bias.data.zero_()
    for fast in (False, True):
        worker = safe.get_context(fast=fast).Process(target=train, args=(model,))
        worker.start()
        worker.join()
        assert worker.exitcode == 0
    with safe.get_context(fast=True).Pool(1) as pool:
        pool.map(train, [model])
    assert model.bias.item() == 3
    try:
        safe.get_context().Process(target=lambda: None).start()
    except pickle.PicklingError as error:
        print(error)
"""
OTHER_PLATFORM = """
import multiprocessing.connection, multiprocessing.managers, os, sys, torch, cloudpickle
import concurrent.futures.process, secrets, tempfile
sys.platform = sys.argv[1]
if sys.platform == "win32":
    sys.modules.update(fcntl=None, resource=None)
    multiprocessing.connection.PipeConnection = multiprocessing.connection.Connection
    del os.register_at_fork, os.O_NOFOLLOW, os.geteuid
del os.sched_getaffinity
import torchmp_runtime
print(torchmp_runtime._range_locks.Native.__name__)
os._exit(0)
"""


def test_public_names():
    public = {name for name in vars(torchmp_runtime) if not name.startswith("_")}
    expected = {"CudaCopyWarning", "get_context", "reading", "share_cuda", "writing"}
    assert public == set(torchmp_runtime.__all__) == expected


def test_vendored_under_another_name_without_cloudpickle(python, tmp_path):
    shutil.copytree(Path(torchmp_runtime.__file__).parent, tmp_path / "app/_vendor/safe")
    (tmp_path / "app/train.py").write_text(VENDORED)
    (tmp_path / "cloudpickle.py").write_text("raise ImportError")
    printed = python("-m", "app.train")
    assert "cannot send target" in printed
    assert "install cloudpickle" in printed


@pytest.mark.parametrize(
    ("platform", "handle"), [("darwin", "LockfHandle"), ("win32", "WindowsHandle")]
)
def test_import_needs_nothing_that_a_platform_lacks(python, platform, handle):
    assert handle in python("-u", "-c", OTHER_PLATFORM, platform)
