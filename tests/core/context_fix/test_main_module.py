"""A spawned worker cannot import a notebook, nor what a guard defines."""

import pytest

CELL = """\
import multiprocessing as mp
import torch

class Net(torch.nn.Module): ...

def work():
    {work}

{before}
mp.Process(target=work).start()
"""
LOAD = "torch.load('net.pt', weights_only=False)"


@pytest.mark.parametrize(
    ("before", "work", "is_safe"),
    [
        ("", "print(1)", True),
        ("", "display(1)", False),
        ("", "from IPython.display import clear_output; clear_output()", False),
        ("", "!ls", False),
        ("torch.save(Net(), 'net.pt')", LOAD, False),
        ("torch.save(Net().state_dict(), 'net.pt')", LOAD, True),
    ],
)
def test_what_a_notebooks_worker_may_need(program, notebook, before, work, is_safe):
    made = program("", raw=True)
    (made.folder / "run.ipynb").write_bytes(notebook(CELL.format(before=before, work=work)))
    assert made.has_safe_fix("TMP202") == is_safe


@pytest.mark.parametrize("is_guarded", [False, True])
def test_a_file_may_hold_a_class_of_the_guard(poisoned, is_guarded):
    net = "class Net(nn.Module): ...\n"
    made = poisoned(
        f"{net * is_guarded}torch.save(Net(), 'net.pt')\nmp.Process(target=work).start()",
        f"{net * (not is_guarded)}def work():\n    gradient({LOAD})",
    )
    assert made.has_safe_fix("TMP101") != is_guarded
