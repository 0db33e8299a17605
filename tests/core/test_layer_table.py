"""Holds the tables of layers and methods to real torch."""

import inspect

import pytest
import torch
from torch import nn

from torchmp_lint.models.tables.torch_api import CONVERSIONS, LAYERS, OPERATIONS, STATELESS_LAYERS

ENCODER = {"d_model": 4, "nhead": 2, "dim_feedforward": 4}
ARGUMENTS = {
    "kernel_size": 1,
    "num_heads": 2,
    "num_groups": 2,
    "num_layers": 1,
    "unflattened_size": (2, 2),
    "encoder_layer": nn.TransformerEncoderLayer(**ENCODER),
    "decoder_layer": nn.TransformerDecoderLayer(**ENCODER),
}


def build(name, **options):
    cls = getattr(nn, name)
    if name == "Transformer":
        return cls(**ENCODER)
    if name in ("RNN", "GRU", "LSTM"):
        return cls(4, 4)
    needed = (
        each.name
        for each in inspect.signature(cls).parameters.values()
        if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
    )
    return cls(**{each: ARGUMENTS.get(each, 4) for each in needed}, **options)


def writes(layer):
    """Whether a forward pass changes one of its tensors, after the pass that builds a lazy one."""
    name = type(layer).__name__
    shape = (4,) * (2 + int(name[-2]) if name[-2].isdigit() else 2)
    count = sum(
        each.default is each.empty for each in inspect.signature(layer.forward).parameters.values()
    )

    def run(index):
        batch = torch.full(shape, index) if "Embedding" in name else torch.rand(shape)
        layer(*[batch] * count)

    run(0)
    before = {key: value.clone() for key, value in layer.state_dict().items()}
    run(1)
    return any(not torch.equal(value, before[key]) for key, value in layer.state_dict().items())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", LAYERS)
def test_layer_writes_when_the_table_says(name):
    row = LAYERS[name]
    assert writes(build(name).train()) == row.writes_in_training
    assert not writes(build(name).eval())
    if row.switch is not None:
        position, keyword = row.switch
        assert list(inspect.signature(getattr(nn, name)).parameters)[position] == keyword
        on = {keyword: 1e-3 if keyword == "max_norm" else True}
        assert writes(build(name, **on).train())
        assert writes(build(name, **on).eval()) == row.writes_in_either_mode


@pytest.mark.parametrize("wrap", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_spectral_norm_writes_in_train_mode_only(wrap):
    torch.manual_seed(0)
    assert writes(nn.Sequential(wrap(nn.Linear(4, 64))).train())
    assert not writes(nn.Sequential(wrap(nn.Linear(4, 64))).eval())


@pytest.mark.parametrize("name", sorted(STATELESS_LAYERS))
def test_stateless_layer_has_no_tensors(name):
    assert not build(name).state_dict()


@pytest.mark.parametrize("name", sorted(CONVERSIONS - {"cuda"}))
def test_conversion_with_nothing_to_do_returns_the_leaf_itself(name):
    dtype = {"double": torch.double, "half": torch.half, "bfloat16": torch.bfloat16}.get(name)
    leaf = torch.ones(2, dtype=dtype, requires_grad=True)
    arguments = {"to": ["cpu"], "type": [torch.float], "type_as": [leaf]}.get(name, [])
    assert getattr(leaf, name)(*arguments) is leaf


def test_each_operation_is_a_function_of_torch_or_a_method_of_tensors():
    names = {name.removesuffix("_") for owner in (torch, torch.Tensor) for name in dir(owner)}
    assert not OPERATIONS - names
