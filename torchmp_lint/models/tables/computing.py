"""The library calls and methods that are known only to compute: none waits for another process."""

from __future__ import annotations

from .torch_api import LAYERS, STATELESS_LAYERS, TENSOR_METHODS


def _in(module: str, names: str) -> tuple[str, ...]:
    return tuple(f"{module}.{name}" for name in names.split())


# Every function directly in one of these.
_MODULES = frozenset(
    """
    torch torch.autograd torch.autograd.functional torch.amp torch.cuda torch.cuda.amp torch.fft
    torch.linalg torch.nn torch.nn.functional torch.nn.init torch.nn.utils torch.nn.utils.rnn
    torch.nn.utils.clip_grad torch.optim torch.random torch.sparse torch.special torch.Tensor
    torch.utils.checkpoint numpy numpy.fft numpy.linalg numpy.random bisect cmath collections copy
    einops functools heapq itertools json logging math operator os.path random re statistics typing
    warnings scipy.signal scipy.special scipy.stats datetime datetime.datetime
    absl.logging
    """.split()
)
_PACKAGES = (
    "torch.distributions.",
    "torch.optim.lr_scheduler.",
    "torchvision.transforms.",
    "sklearn.metrics.",
)
_FUNCTIONS = frozenset(
    (
        *_in(
            "builtins",
            """abs all any bool callable chr dict divmod enumerate filter float format frozenset
            getattr hasattr hash id int isinstance issubclass iter len list map max min next open
            ord pow print range repr reversed round set setattr slice sorted str sum super tuple
            type vars zip""",
        ),
        *_in("time", "time time_ns perf_counter monotonic strftime gmtime localtime"),
        *_in("os", "getpid getenv environ.get makedirs mkdir rename replace"),
        *_in("sys", "exit stdout.write stdout.flush stderr.write stderr.flush"),
        *_in("contextlib", "nullcontext suppress"),
        *_in("pickle", "dump dumps"),
        "multiprocessing.current_process",
        "pathlib.Path",
        "timeit.default_timer",
    )
)
# They never end, or compile and run what they are given.
_EXCEPTIONS = frozenset({"itertools.count", "itertools.cycle", "torch.compile"})

_OF_TENSORS = """
    abs add addcdiv addcmul addmm amax amin argmax backward bmm byte ceil clamp clamp_max
    clamp_min clip conj copy_ cos cpu cuda cumprod cumsum data_ptr diag div dot element_size fill_
    flip floor half index_add index_copy index_fill index_select is_contiguous lerp log10 log1p log2
    log_softmax logsumexp masked_fill masked_scatter masked_select matmul median mm mul mv
    ndimension neg nelement new new_empty new_full new_ones new_tensor new_zeros norm normal_ prod
    reciprocal relu repeat repeat_interleave requires_grad_ reshape_as resize_ retain_grad roll
    round rsqrt scatter scatter_add select sigmoid sign sin softmax sort split square std sub tanh
    to topk tril triu type type_as unfold uniform_ unique var where zero_
"""
_OF_ARRAYS = "astype copy ravel swapaxes"
_OF_MODELS = """
    buffers children eval flatten_parameters load_state_dict modules named_buffers named_children
    named_modules named_parameters parameters state_dict train zero_grad
"""
_OF_DISTRIBUTIONS = "entropy log_prob rsample"
_OF_BUILTINS = """
    append appendleft clear count endswith extend format index insert items keys lower replace
    reverse setdefault startswith strip upper values
"""
_OF_LOGGERS = "debug info warning error"
_OF_AUTOGRAD = "save_for_backward"

METHODS = TENSOR_METHODS | frozenset(
    f"""{_OF_TENSORS} {_OF_ARRAYS} {_OF_MODELS} {_OF_DISTRIBUTIONS} {_OF_BUILTINS} {_OF_LOGGERS}
    {_OF_AUTOGRAD}""".split()
)

# What these make only computes, whichever method is called.
_MAKERS = (
    *_PACKAGES,
    *_in("torch", "amp. cuda.amp."),
    *_in("builtins", "dict list set str"),
    "numpy.",
    "collections.",
    "datetime.",
    "logging.getLogger",
    "re.",
)
_MODEL_MAKERS = ("torch.", "torchvision.", "timm.", "transformers.")

# They write to a tensor that they are given, though their names do not end in an underscore.
_WRITE_ARGUMENTS = frozenset(
    (
        *_in("torch.nn.functional", "batch_norm instance_norm"),
        *_in("torch", "batch_norm instance_norm"),
    )
)


def only_computes(function: str) -> bool:
    module, _, name = function.rpartition(".")
    is_exception = module == "builtins" and name.endswith(("Error", "Exception"))
    is_listed = module in _MODULES or function in _FUNCTIONS or function.startswith(_PACKAGES)
    return (is_listed or is_exception) and function not in _EXCEPTIONS


def method_only_computes(name: str, maker: str = "") -> bool:
    """For a receiver of which nothing is known but, perhaps, the call that made it."""
    return name in METHODS or name.removesuffix("_") in METHODS or makes_computer(maker)


def makes_computer(maker: str) -> bool:
    return maker.startswith(_MAKERS)


def makes_known_model(maker: str) -> bool:
    return maker.startswith(_MODEL_MAKERS)


def is_known_layer(maker: str) -> bool:
    library, _, name = maker.rpartition(".")
    return library == "torch.nn" and (name in LAYERS or name in STATELESS_LAYERS)


def writes_arguments(function: str, keywords: set[str | None]) -> bool:
    return function in _WRITE_ARGUMENTS or ("embedding" in function and "max_norm" in keywords)


def prints(name: str) -> bool:
    """By the name of a function or of a method."""
    return name.startswith(("builtins.print", "logging.", "warnings.", "sys.std")) or (
        name in _OF_LOGGERS.split() or name in ("log", "exception", "critical")
    )
