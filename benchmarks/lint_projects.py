"""Writes the projects on which `lint.py` measures start-up and growth."""

from __future__ import annotations

from functools import partial
from pathlib import Path

HEAD = "import torch\nimport torch.multiprocessing as mp\n"
WORKER = """
def train{n}(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model(torch.zeros(2)).sum().backward()
    optimizer.step()
"""
GUARD = '\nif __name__ == "__main__":\n'
LAUNCH = """\
    model = torch.nn.Linear(2, 2)
    model.share_memory()
    workers = [mp.Process(target=train{n}, args=(model,)) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
"""


def _written(folder: Path, texts: list[str]) -> Path:
    (folder / ".git").mkdir(parents=True)
    for n, text in enumerate(texts):
        (folder / f"file{n}.py").write_text(text)
    return folder


def write_quiet(folder: Path) -> Path:
    return _written(folder, ["import torch\n" + WORKER.format(n=n) for n in range(20)])


def write_files(folder: Path, count: int) -> Path:
    """Each is a program with a launch and a finding."""
    return _written(folder, [(HEAD + WORKER + GUARD + LAUNCH).format(n=n) for n in range(count)])


def write_functions(folder: Path, count: int) -> Path:
    """One worker calls them all."""
    functions = "".join(WORKER.format(n=n) for n in range(count))
    worker = "\ndef train(model):\n" + "".join(f"    train{n}(model)\n" for n in range(count))
    return _written(folder, [HEAD + functions + worker + GUARD + LAUNCH.format(n="")])


def write_launches(folder: Path, count: int) -> Path:
    """One script makes them all."""
    functions, launches = ("".join(t.format(n=n) for n in range(count)) for t in (WORKER, LAUNCH))
    return _written(folder, [HEAD + functions + GUARD + launches])


def write_fan_out(folder: Path, count: int) -> Path:
    """Each function calls the next twice, and the last one launches."""
    calls = "".join(f"\ndef call{n}():\n" + f"    call{n + 1}()\n" * 2 for n in range(count))
    last = f"\ndef call{count}():\n" + LAUNCH.format(n="")
    return _written(folder, [HEAD + WORKER.format(n="") + calls + last + GUARD + "    call0()\n"])


def write_columns(folder: Path, count: int) -> Path:
    """Top-level stores into a table, above a launch that has no main guard."""
    head = HEAD + 'import pandas\n\ndf = pandas.read_csv("rows.csv")\n'
    stores = "".join(f'df["c{n + 1}"] = df["c{n}"] * 2\n' for n in range(count))
    launch = "\ndef work():\n    print(len(df))\n\nmp.Process(target=work).start()\n"
    return _written(folder, [head + stores + launch])


ODD_INPUTS = {
    "60 functions that each call the next twice": partial(write_fan_out, count=60),
    "1,000 `df[...] = ...` lines above an unguarded launch": partial(write_columns, count=1000),
}
SHAPES = {"files": write_files, "functions": write_functions, "launches": write_launches}
