"""Parts of the programs that several of these files fix."""

CONTEXT = "torchmp_runtime.get_context()"
GRADIENT = "def gradient(*_):\n    torch.ones(1, requires_grad=True).sum().backward()\n\n"
START = "mp.Process(target=gradient, args=({},)).start()"
PLAIN_START = "mp.Process(target=gradient).start()"
STANDARD = "import argparse, collections, enum, functools, json, types\nimport pandas\n"


def handing(poisoned, top, main, work):
    """The worker runs `work` on the `x` that `main` makes."""
    launch = f"{main}\nmp.Process(target=work, args=(x,)).start()"
    return poisoned(launch, f"import os\nimport numpy\n{top}\ndef work(x):\n    gradient({work})\n")
