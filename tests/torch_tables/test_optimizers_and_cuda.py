"""Optimizers' state, and the calls that initialise CUDA as far as torch's Python code shows."""

import inspect
import warnings
from contextlib import suppress

import pytest
import torch

from torchmp_lint.models.tables import torch_api as api
from torchmp_lint.models.tables.calls import Meaning, meaning_of

pytestmark = pytest.mark.executes

OPTIMIZERS = sorted(api.OPTIMIZER_STATE.keys() - {"Optimizer"})


def ready(name, **options):
    """An optimizer whose one parameter has a gradient, and a function that steps it."""
    weight = torch.ones(2, 2, requires_grad=True)
    weight.grad = torch.ones(2, 2).to_sparse() if name == "SparseAdam" else torch.ones(2, 2)
    optimizer = getattr(torch.optim, name)([weight], lr=0.1, **options)
    return optimizer, lambda: optimizer.step(lambda: 0.0)


def tensors_of(optimizer):
    """The keys of its state that have a value for each element, row or column."""
    state = (item for each in optimizer.state.values() for item in each.items())
    return {key for key, value in state if torch.is_tensor(value) and value.dim()}


def test_every_optimizer_has_a_row():
    classes = (name for name, each in vars(torch.optim).items() if inspect.isclass(each))
    assert set(classes) == api.OPTIMIZER_STATE.keys()


# It keeps a history that is not by parameter, and no rule speaks of that.
@pytest.mark.parametrize("name", [each for each in OPTIMIZERS if each != "LBFGS"])
def test_an_optimizer_makes_its_state_at_the_first_step(name):
    optimizer, step = ready(name)
    # Adagrad's is there from the start, but private until its `share_memory()`.
    assert tensors_of(optimizer) == ({"sum"} if name == "Adagrad" else set())
    step()
    assert tensors_of(optimizer) == set(api.OPTIMIZER_STATE[name])


def test_an_optimizer_lists_the_parameters_in_the_group_that_it_is_given():
    model = torch.nn.Linear(1, 1, bias=False)
    group = {"params": model.parameters()}
    torch.optim.SGD([group], lr=1)
    assert group["params"] == [model.weight]


def test_sgd_has_state_only_with_momentum():
    optimizer, step = ready("SGD", momentum=0.9)
    step()
    assert tensors_of(optimizer) == {"momentum_buffer"}


class Reached(BaseException):
    """Stands for the call into CUDA, which a CPU build cannot make."""


def reach(*arguments):
    raise Reached


def reaches(function, *arguments):
    try:
        with warnings.catch_warnings(), suppress(Exception):
            warnings.simplefilter("ignore")
            function(*arguments)
    except Reached:
        return True
    return False


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_which_steps_ask_for_the_accelerators_stream(name, monkeypatch):
    _, step = ready(name)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", reach)
    assert reaches(step) == (name in api.PROBING_OPTIMIZERS)


def cuda_functions(meaning):
    return {
        name
        for name in torch.cuda.__all__
        if inspect.isfunction(getattr(torch.cuda, name))
        and meaning_of(f"torch.cuda.{name}") is meaning
    }


def reached_by(names):
    functions = {name: getattr(torch.cuda, name) for name in names}
    return {name for name, each in functions.items() if reaches(each) or reaches(each, 0)}


@pytest.fixture
def cuda_that_stops(monkeypatch):
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random):
        monkeypatch.setattr(module, "_lazy_init", reach)
    # Seeds wait here for the initialisation, and should not outlive the test.
    monkeypatch.setattr(torch.cuda, "_lazy_seed_tracker", type(torch.cuda._lazy_seed_tracker)())


def test_which_calls_initialise_cuda(cuda_that_stops):
    assert not reached_by(
        cuda_functions(Meaning.CUDA_HARMLESS) | cuda_functions(Meaning.CUDA_PROBE)
    )
    expected = {"init", "current_device", "synchronize", "get_device_name", "mem_get_info"}
    assert expected <= reached_by(cuda_functions(Meaning.CUDA_USE))


def test_which_calls_ask_the_driver_for_its_devices(cuda_that_stops, monkeypatch):
    monkeypatch.setattr(torch.cuda, "_is_compiled", lambda: True)
    monkeypatch.setattr(torch.cuda, "_device_count_nvml", lambda: 1)
    monkeypatch.setattr(torch.cuda, "_cached_device_count", None)
    monkeypatch.setattr(torch._C, "_cuda_getDeviceCount", reach, raising=False)
    probes = cuda_functions(Meaning.CUDA_PROBE)
    assert reached_by(probes | cuda_functions(Meaning.CUDA_HARMLESS)) == probes
    monkeypatch.setenv("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    assert not reached_by(probes)
