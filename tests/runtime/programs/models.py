"""Models that are globals, and that the parent has changed since the import."""

import threading

import torch
from harness import context, in_worker, main
from torch import nn
from torch.nn.utils import parametrizations, prune

torch.set_num_threads(1)
ONES = torch.ones(1, 2)


class Scale(torch.autograd.Function):
    factor = 1


def keep(name):
    def hook(layer, given, output):
        KEPT[name] = output.detach()

    return hook


KEPT = {}
pruned, rotated, hooked = nn.Linear(2, 2), nn.Linear(2, 2), nn.Linear(2, 2)
normed = nn.utils.spectral_norm(nn.Linear(2, 2))
hooked.register_forward_hook(keep("first"))
table = nn.Embedding(2, 2, sparse=True)
prior = torch.distributions.Normal(torch.zeros(2), 1)


def state():
    outputs = [each(ONES) for each in (pruned, rotated, hooked, normed.eval())]
    return repr((outputs, KEPT, table.weight, table.weight.grad, prior.loc, Scale.factor))


def changed():
    prune.l1_unstructured(pruned, "weight", 0.5)
    parametrizations.orthogonal(rotated)
    normed(ONES)
    table(torch.tensor(0)).sum().backward()
    prior.loc.add_(1)
    Scale.factor = 2
    assert in_worker(context("fast"), state) == state()


locked = nn.Linear(1, 1)
locked.lock = threading.Lock()


def is_zero():
    return locked.bias.item() == 0


def left_behind():
    in_worker(context("fast"), is_zero)
    nn.init.zeros_(locked.bias)
    assert not in_worker(context("fast"), is_zero)


if __name__ == "__main__":
    main(globals())
