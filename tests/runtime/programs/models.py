"""Models that are globals, and that the parent has changed since the import."""

import dataclasses
import operator
import sys
import threading

import torch
from harness import context, in_worker, main
from torch import nn
from torch.nn.utils import parametrizations, prune

torch.set_num_threads(1)
ONES = torch.ones(1, 2)


class Scale(torch.autograd.Function):
    factor = 1


@dataclasses.dataclass(frozen=True, slots=True)
class Options:
    act: object


def keep(name):
    def hook(layer, given: tuple[torch.Tensor, ...], output: torch.Tensor | None):
        KEPT[name] = output.detach()

    return hook


KEPT = {}
pruned, rotated, hooked = nn.Linear(2, 2), nn.Linear(2, 2), nn.Linear(2, 2)
normed = nn.utils.spectral_norm(nn.Linear(2, 2))
hooked.register_forward_hook(keep("first"))
table = nn.Embedding(2, 2, sparse=True)
handle = hooked.register_forward_pre_hook(lambda layer, given: given[0] * 2)
hooked.running, infos, cache = torch.zeros(1), [], {}
untouched = prune.identity(nn.Linear(1, 1), "weight")
gone = nn.Identity().register_forward_hook(print)
prior = torch.distributions.Normal(torch.zeros(2), 1)


def state():
    handle.remove()
    hooked.running.add_(1)
    # These keep the graph that the import, or the worker itself, gives them.
    untouched.weight.backward(retain_graph=True)
    cache.setdefault(0, torch.ones(1, requires_grad=True) + 1).backward()
    outputs = [each(ONES) for each in (pruned, rotated, hooked, normed.eval())]
    return repr(
        (
            outputs,
            KEPT,
            table.weight,
            table.weight.grad,
            prior.loc,
            Scale.factor,
            hooked.running.item(),
            infos,
        )
    )


def changed():
    prune.l1_unstructured(pruned, "weight", 0.5)
    parametrizations.orthogonal(rotated)
    normed(ONES)
    table(torch.tensor(0)).sum().backward()
    prior.loc.add_(1)
    Scale.factor = 2
    hooked.running.add_(hooked(ONES).sum())
    cache[0] = torch.ones(1, requires_grad=True) + 1
    hooked.extras = Options(torch.Tensor.tanh), operator.itemgetter(0)
    infos.extend([torch.finfo(torch.half), KeyError("a")])
    assert in_worker(context("fast"), state) == state()


locked = nn.Linear(1, 1)
locked.lock = threading.Lock()


def is_zero():
    return locked.bias.item() == 0


def left_behind():
    in_worker(context("fast"), is_zero)
    nn.init.zeros_(locked.bias)
    assert not in_worker(context("fast"), is_zero)
    in_worker(context("fast"), is_connected)


def once(function):
    is_done = False

    def wrapper():
        nonlocal is_done
        if not is_done:
            is_done = True
            function()

    return wrapper


@once
def connect():
    sys.modules["operator"].is_connected = True


def is_connected():
    connect()
    return hasattr(operator, "is_connected")


def set_up_once():
    assert is_connected() and in_worker(context("fast"), is_connected)


if __name__ == "__main__":
    main(globals())
