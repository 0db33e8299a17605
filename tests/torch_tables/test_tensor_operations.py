"""The tables of tensor methods, held to the installed torch. Every public method is tried."""

import warnings

import pytest
import torch

from torchmp_lint.models.tables import torch_api as api

pytestmark = pytest.mark.executes

ARGUMENTS = [(), (torch.full((2, 2), 0.3),), (0,), (1,), (0, 1), ((2, 2),), (0, 0, 1), (0, 1, 1)]
ARGUMENTS += [((2, 2), 0.5), ((2,), (1,))]
METHODS = [
    name
    for name in dir(torch.Tensor)
    if not name.startswith("_") and callable(getattr(torch.Tensor, name))
    if name not in ("backward", "share_memory_", "module_load", "resize", "resize_as", "set_")
]


def calls(function, graph=True):
    """Yield a tensor and the function's result on it, for each list of arguments that fits."""
    for arguments in ARGUMENTS:
        tensor = torch.tensor([[-1.5, 2.5], [0.25, 7.0]], requires_grad=graph) * 1
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                result = function(tensor, *arguments)
        except (TypeError, RuntimeError, IndexError, ValueError, AssertionError, AttributeError):
            continue
        yield tensor, result


def results(name):
    function = getattr(torch.Tensor, name, None) or getattr(torch, name)
    return [result for _, result in calls(function)]


def aliases(tensor, result):
    first = result[0] if isinstance(result, tuple) and result else result
    return (
        isinstance(first, torch.Tensor)
        and first.layout == torch.strided
        and first.untyped_storage().data_ptr() == tensor.untyped_storage().data_ptr()
    )


def test_the_results_that_have_no_graph():
    def has_none(name):
        tensors = [each for each in results(name) if isinstance(each, torch.Tensor)]
        return tensors and not any(each.grad_fn for each in tensors)

    candidates = {name for name in METHODS if not name.endswith("_")} | api.UNDIFFERENTIATED
    found = set(filter(has_none, candidates - {"bucketize", "multinomial"}))
    scores = torch.rand(3, requires_grad=True) + 1
    assert not torch.bucketize(scores, torch.tensor([1.5])).grad_fn
    assert not scores.multinomial(1).grad_fn
    assert found | {"bucketize", "multinomial"} == api.UNDIFFERENTIATED | api.FRESH_TENSOR_METHODS


def test_the_results_that_come_with_indices():
    always, sometimes = set(), set()
    for name in METHODS:
        pairs = [isinstance(each, tuple) and hasattr(each, "indices") for each in results(name)]
        if any(pairs):
            (always if all(pairs) else sometimes).add(name)
            values, indices = results(name)[pairs.index(True)]
            assert values.grad_fn and not indices.grad_fn
    assert (always, sometimes) == (api.WITH_INDICES, api.WITH_INDICES_ALONG_DIM)


def test_the_results_that_share_their_operands_storage():
    # They return the operand itself only when there is nothing to convert, or are not for users.
    unlisted = """cpu float to type_as to_dense dequantize conj conj_physical resolve_conj
    resolve_neg positive sum_to_size index slice_inverse unsafe_chunk unsafe_split as_strided
    split_with_sizes unsafe_split_with_sizes""".split()
    found = {
        name
        for name in METHODS
        if not name.endswith("_")
        and any(aliases(*each) for each in calls(getattr(torch.Tensor, name)))
    }
    assert found - set(unlisted) == api.VIEW_METHODS - {"numpy"}
    tensor = torch.ones(2, 2)
    assert tensor.numpy().ctypes.data == tensor.data_ptr()
    assert all(aliases(tensor, getattr(tensor, name)) for name in api.VIEW_ATTRIBUTES)


def test_the_in_place_methods_that_write_no_element():
    def writes(tensor):
        return tensor.as_strided((4,), (1,), 0).tolist() != [-1.5, 2.5, 0.25, 7.0]

    found = set()
    for name in METHODS:
        tried = list(calls(getattr(torch.Tensor, name), graph=False)) if name[-1] == "_" else []
        if tried and not any(aliases(*each) and writes(each[0]) for each in tried):
            found.add(name)
    # Those that change nothing in these values, and those that have models of their own.
    others = {"conj_physical_", "nan_to_num_", "detach_", "requires_grad_"}
    assert found - others - {"resize_", "resize_as_"} == api.RESHAPE_IN_PLACE


def test_the_methods_whose_results_are_no_tensors():
    tensor = torch.ones(1, requires_grad=True)
    for name in api.METADATA | api.PLAIN_RESULT_METHODS:
        member = getattr(tensor, name)
        found = results(name) if callable(member) else [member]
        assert not any(isinstance(each, torch.Tensor) for each in found), name


def test_the_types_whose_casts_end_a_graph():
    tensor = torch.ones(1, requires_grad=True) * 1
    assert not any(tensor.type(getattr(torch, name)).grad_fn for name in api.INTEGER_TYPES)
    assert all(tensor.to(getattr(torch, name)).grad_fn for name in api.CASTS.values())


@pytest.mark.parametrize("name", sorted(api.RANDOM_FILLS))
def test_a_random_fill_draws_from_the_global_generator(name):
    before = torch.get_rng_state()
    getattr(torch.ones(3), name)()
    assert not torch.equal(before, torch.get_rng_state())


def test_what_a_distribution_computes_has_its_graph():
    parameters = torch.rand(3, requires_grad=True)
    kinds = [
        torch.distributions.Normal(parameters * 1, parameters + 1),
        torch.distributions.Categorical(logits=parameters * 1),
    ]
    for name in api.DISTRIBUTION_TENSORS:
        assert getattr(next(each for each in kinds if hasattr(each, name)), name).grad_fn, name
    for name in api.DISTRIBUTION_METHODS:
        arguments = [torch.tensor(0.5)] * (name in ("log_prob", "cdf", "icdf"))
        assert getattr(kinds[0], name)(*arguments).grad_fn, name
    assert not any(each.sample().grad_fn for each in kinds)


@pytest.mark.parametrize("name", sorted(api.LAYERS_OF_PAIRS))
def test_these_layers_give_pairs(name):
    inputs = [torch.ones(1, 2)] * (3 if name == "MultiheadAttention" else 1)
    output, state = getattr(torch.nn, name)(2, 2)(*inputs)
    assert isinstance(output, torch.Tensor)
    assert len(state) == 2 if name == "LSTM" else isinstance(state, torch.Tensor)


@pytest.mark.parametrize("name", sorted(api.SPLITS))
def test_these_give_tuples(name):
    for owner in (torch, torch.Tensor):
        assert isinstance(getattr(owner, name)(torch.ones(2, 2), 1), tuple)
