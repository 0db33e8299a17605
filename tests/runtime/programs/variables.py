"""Globals and class attributes that the parent has changed since the import."""

import argparse
import collections
import dataclasses
import itertools
import random
import re
import sys
import threading
import time
import types
from pathlib import Path
from random import random as draw

import numpy
import registry
import torch
from harness import add_one, context, finish, in_worker, main, start, values, zeroed
from registry import OPTIONS, SEEN

torch.set_num_threads(1)
Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass
class Config:
    path: Path
    layers: list
    created = 0


DATA = numpy.arange(6.0).reshape(2, 3)
ROW = DATA[1]
RATE, ACTIVATION, ORIGIN = 1.0, torch.relu, Point(0, 0)
CONFIG = Config(Path("a"), [])
COUNTS = collections.defaultdict(lambda: 7)
ids, steps = itertools.count(5, 2), iter([1, 2, 3])
rng, legacy, chooser = numpy.random.default_rng(0), numpy.random.RandomState(0), random.Random(0)
model = zeroed()
optimizer = torch.optim.SGD(model.parameters(), lr=1, momentum=0.5)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
parser = argparse.ArgumentParser()
parser.add_argument("--sizes", default=[1])
args = parser.parse_args([])


def advance():
    global RATE, ACTIVATION, ORIGIN, DATA
    RATE, ACTIVATION, ORIGIN = RATE / 2, torch.tanh, Point(ORIGIN.x + 1, 0)
    DATA -= 1
    CONFIG.layers.append(len(CONFIG.layers)), args.sizes.append(2)
    Config.created += 1
    COUNTS["seen"] += 1
    OPTIONS["rate"] += 1
    model(torch.ones(2)).sum().backward(), optimizer.step(), scheduler.step()
    drawn = (next(ids), next(steps), rng.random(), legacy.rand(), chooser.random())
    state = (RATE, ORIGIN, ROW, CONFIG, Config.created, dict(COUNTS), registry.OPTIONS, args)
    return repr((drawn, state, values(model), only_guarded))


def changed(method):
    advance()
    expected = in_worker(context("fork"), advance)
    assert in_worker(context(method), advance) == expected
    assert in_worker(context(method), lambda: ACTIVATION(torch.ones(1)).item()) < 1
    with context(method).Pool(1) as pool:
        assert pool.apply(advance) == expected
    assert advance() == expected


RECORDS = None


def show_records():
    return repr(RECORDS), RECORDS[0].indices.item()


def records_of_libraries():
    global RECORDS
    best, mixed = (
        torch.ones(1).topk(1),
        (numpy.array(["a", None, {"b": 1}])[1:], torch.channels_last),
    )
    RECORDS = best, mixed, time.gmtime(0), numpy.linalg.svd([[1]]), numpy.random.SeedSequence(1)
    assert in_worker(context("fast"), show_records) == show_records()


shared = zeroed().share_memory()
total, results = context("fast").Value("i"), context("fast").Queue()


def contribute(passed):
    add_one(shared)
    total.value += 1
    results.put(passed is model)


def sharing():
    finish(start(context("fast"), contribute, model))
    assert (values(shared), total.value, results.get()) == ({1}, 1, True)


class Missing:
    pass


class Attributes(dict):
    __getattr__ = dict.__getitem__


MISSING, STOP, history = Missing(), object(), []
recorder = types.SimpleNamespace(lock=threading.Lock(), history=history)
attributes = Attributes(size=1)
misnamed = torch.nn.Module().forward
fork_lock = context("fork").Lock()


def use_what_stays(default=MISSING):
    with recorder.lock, fork_lock:
        recorder.history.append(attributes.size)
    assert registry.note() is SEEN and misnamed
    random.seed(0)
    follows_seed = draw() == random.Random(0).random()
    return default is MISSING, STOP is STOP, history, follows_seed, registry.connect(), RATE


def left_to_the_import():
    global RATE
    RATE = 3
    registry.connect()
    assert in_worker(context("fast"), use_what_stays) == (True, True, [1], True, "a", 3)


LARGE, chain = None, None


def describe():
    return LARGE is None, chain is None, RATE


def too_large():
    global LARGE, RATE
    LARGE, RATE = numpy.zeros(200 << 20, "u1"), 3
    for _ in range(2):
        assert in_worker(context("fast"), describe) == (True, True, 3)


def too_many_parts():
    global LARGE, RATE
    LARGE, RATE = [[] for _ in range(200_000)], 3
    for _ in range(2):
        assert in_worker(context("fast"), describe) == (True, True, 3)


def too_deep():
    global chain
    for _ in range(50_000):
        chain = [chain]
    assert in_worker(context("fast"), describe) == (True, True, 1)


class Node:
    def __hash__(self):
        return self.number


def cannot_be_loaded():
    global chain
    chain = Node()
    chain.number = 1
    chain.others = {chain}
    assert in_worker(context("fast"), describe) == (True, True, 1)


def loaded_modules():
    return "wave" in sys.modules or (False and wave)  # noqa: SIM223


def guarded_names():
    assert not in_worker(context("runtime"), loaded_modules)
    with context("fast").Pool(1) as pool:
        for value in ([1], [2]):
            globals()["only_guarded"] = value
            assert pool.apply(lambda: (only_guarded, guarded_reader())) == (value, value)


def matches():
    found = [re.match("(a)(b)?", "ac"), re.fullmatch("a|ab", "ab"), *re.finditer(r"\d", "a1b2")]

    def spans(found):
        return [(match.span(), match.groups()) for match in found]

    assert in_worker(context("fast"), spans, found) == spans(found)


if __name__ == "__main__":
    import wave

    only_guarded = ["guarded"]

    def guarded_reader():
        return only_guarded

    main(globals())
