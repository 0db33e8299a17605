"""The README's first screen is what the command prints."""

TRAIN = """\
import torch
import torch.multiprocessing as mp

from loop import fit

if __name__ == "__main__":
    model = torch.nn.Linear(4, 1)
    fit(model)
    worker = mp.Process(target=fit, args=(model,))
    worker.start()
    worker.join()
"""

LOOP = """\
import torch


def fit(model):
    loss = model(torch.ones(4)).sum()
    loss.backward()
"""


def test_the_finding_and_its_fix_are_real(project, checkout):
    project.write("train.py", TRAIN)
    project.write("loop.py", LOOP)
    blocks = (checkout / "README.md").read_text("utf-8").split("```")[1::2]
    assert project.lint().out.startswith(blocks[0].removeprefix("console\n$ torchmp-lint\n"))
    diff = project.lint("--diff").out.splitlines()[2:]
    assert [line for line in diff if line[0] in "+-"] == blocks[1].splitlines()[1:]
