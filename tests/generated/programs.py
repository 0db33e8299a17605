"""Hypothesis strategies for programs that work under fork, and that print the same in each run."""

import textwrap
from dataclasses import dataclass, field

from hypothesis import strategies as st

from . import pieces


@dataclass(frozen=True)
class Program:
    recipe: tuple[str, ...]
    text: str = field(repr=False)

    @property
    def files(self):
        helpers = {name: textwrap.dedent(text) for name, text in pieces.HELPERS.items()}
        return {"main.py": self.text, **helpers}


# Each runs TARGET(0, ARGS) in one worker, and prints the result.
LAUNCHES = {
    "process": "worker = mp.Process(target=TARGET, args=(0, ARGS))\nworker.start()\nworker.join()\n"
    "print(worker.exitcode)",
    "list of processes": "workers = [mp.Process(target=TARGET, args=(r, ARGS)) for r in range(1)]\n"
    "for worker in workers: worker.start()\nprint([(w.join(), w.exitcode) for w in workers])",
    "fork context": "context = mp.get_context('fork')\n"
    "worker = context.Process(target=TARGET, args=[0, ARGS], daemon=True)\n"
    "try:\n    worker.start()\nfinally:\n    worker.join()\nprint(worker.exitcode)",
    "subclass": "worker = Runner(TARGET, 0, ARGS)\nworker.start()\nworker.join()\n"
    "print(worker.exitcode)",
    "pool": "with mp.Pool(1, TARGET, (0, ARGS)) as pool:\n    print(pool.map(abs, [-1]))",
    "executor": "with ProcessPoolExecutor(1, initializer=TARGET, initargs=(0, ARGS)) as executor:\n"
    "    print(executor.submit(abs, -1).result())",
}
TORCH_LAUNCHES = {
    "loader": "for batch in torch.utils.data.DataLoader(Items(TARGET, 0, ARGS), num_workers=1):\n"
    "    print(batch)",
}
_JOB = "    def __init__(self, *job):\n        super().__init__()\n        self.job = job\n"
SUPPORT = {
    "subclass": f"class Runner(mp.Process):\n{_JOB}    def run(self):\n"
    "        self.job[0](*self.job[1:])",
    "executor": "from concurrent.futures import ProcessPoolExecutor",
    "loader": f"class Items(torch.utils.data.Dataset):\n{_JOB}    def __len__(self):\n"
    "        return 1\n"
    "    def __getitem__(self, index):\n        self.job[0](*self.job[1:])\n        return index",
}
# The set-up, the target, and what the worker does first. All but the first draw a finding.
TARGETS = {
    "function": ("", "work", ""),
    "lambda": ("", "lambda *given: work(*given)", ""),
    "closure": (
        "offset = 1\ndef shifted(rank, *rest):\n    work(rank + offset, *rest)",
        "shifted",
        "",
    ),
}
_BACKWARD = "with torch.enable_grad():\n    torch.ones(1, requires_grad=True).sum().backward()"
TORCH_TARGETS = {"after backward": (_BACKWARD, "work", _BACKWARD)}

GUARD = 'if __name__ == "__main__":'
LAYOUTS = ("script", "script with late definitions", "guard", "main()", "guarded main()")


def _lines(*parts):
    return "\n".join(filter(None, parts))


def _block(header, *parts):
    return _lines(header, textwrap.indent(_lines(*parts), "    "))


def _lay_out(layout, top, definitions, before, launch, rebinds=()):
    if layout == "script":
        return _lines(top, definitions, before, launch, "") + "\n"
    if layout == "script with late definitions":
        return _lines(top, before, definitions, launch) + "\n"
    if layout == "guard":
        return _lines(top, definitions, _block(GUARD, before, launch)) + "\n"
    main = _block("def main():", *(f"global {name}" for name in rebinds), before, launch)
    call = "main()" if layout == "main()" else _block(GUARD, "main()")
    return _lines(top, definitions, main, call) + "\n"


def _some(table, most):
    return st.lists(st.sampled_from(sorted(table)), min_size=1, max_size=most, unique=True)


@st.composite
def launchers(draw, *, uses_torch):
    """A parent sets things up, and a worker reports what it sees of them."""
    table = pieces.TOP_LEVEL | pieces.GLOBALS | pieces.SETTINGS | pieces.PAYLOADS
    table |= pieces.TORCH if uses_torch else {}
    launches = LAUNCHES | (TORCH_LAUNCHES if uses_torch else {})
    targets = TARGETS | (TORCH_TARGETS if uses_torch else {})
    names = draw(_some(table, 4))
    form, target, layout = (
        draw(st.sampled_from(list(each))) for each in (launches, targets, LAYOUTS)
    )
    chosen = [table[name] for name in names]
    set_up, callee, first = targets[target]

    sent = ", ".join(each.sent for each in chosen if each.sent)
    reports = (f"print(rank, {each.seen}, flush=True)" for each in chosen if each.seen)
    work = _block(f"def work(rank, {sent}):", first, *reports, "print('worked', flush=True)")
    launch = launches[form].replace("TARGET", callee).replace("ARGS", sent)
    for each in chosen:
        launch = _block(f"with {each.around}:", launch) if each.around else launch
    imports = (
        "import torch\nimport torch.multiprocessing as mp"
        if uses_torch
        else "import multiprocessing as mp"
    )
    text = _lay_out(
        layout,
        _lines(imports, *(each.top for each in chosen)),
        _lines(SUPPORT.get(form), work),
        _lines(*(each.before for each in chosen), set_up),
        _lines(launch, *(f"print({each.after})" for each in chosen if each.after)),
        [each.rebinds for each in chosen if each.rebinds],
    )
    return Program((layout, form, target, *names), text)


MODELS = {
    "linear": "nn.Linear(2, 2)",
    "batch norm": "nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))",
}
# What precedes the loop, and the update.
UPDATES = {
    "step": ("optimizer = torch.optim.SGD(model.parameters(), lr=0.01)", "optimizer.step()"),
    "by hand": (
        "",
        "with torch.no_grad():\n    for p in model.parameters():\n        p -= 0.01 * p.grad",
    ),
    "in a helper": (
        "def update(parameters):\n    for p in parameters:\n"
        "        p.data.sub_(p.grad, alpha=0.01)",
        "update(model.parameters())",
    ),
}
LOOPS = {
    "for": ("", "for step in range(30):", ""),
    "while": ("step = -1", "while step < 29:", "step += 1"),
}
FEEDER = """\
def feed_all(model, inbox, count, gate):
    for _ in range({}):
        with torch.no_grad():
            size = len(model(torch.rand(3, 2)))
        inbox.put(size)"""
TRAINING = """\
torch.set_num_threads(1)
shared = {}.share_memory(), mp.Queue(1), mp.Value("i"), mp.Barrier(2)
workers = [mp.Process(target=job, args=shared) for job in (train, train, feed_all)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
print(shared[2].value)
raise SystemExit(any(worker.exitcode for worker in workers))"""


@st.composite
def trainers(draw):
    """Two workers train one model, which a third reads. Nothing that a race changes is printed."""
    names = draw(_some(pieces.BODIES, 3))
    model, update, loop = (draw(st.sampled_from(list(each))) for each in (MODELS, UPDATES, LOOPS))
    # A `continue` must come after all that takes a message, or the feeder would never finish.
    chosen = [pieces.BODIES[name] for name in sorted(names, key=lambda name: name == "skip")]
    start, header, advance = LOOPS[loop]
    body = _block(
        header,
        advance,
        "model.zero_grad()\nout = model(torch.rand(3, 2))",
        *(each.between for each in chosen),
        "out.mean().backward()",
        UPDATES[update][1],
        *(each.after for each in chosen),
    )
    before = (each.before for each in chosen)
    train = _block(
        "def train(model, inbox, count, gate):", UPDATES[update][0], *before, start, body
    )
    text = _lay_out(
        "guard",
        _lines(
            "import torch\nimport torch.multiprocessing as mp\nfrom torch import nn",
            *(each.top for each in chosen),
        ),
        _lines(train, FEEDER.format(60 * sum(each.takes for each in chosen))),
        "",
        TRAINING.format(MODELS[model]),
    )
    return Program((model, update, loop, *names), text)
