"""What library calls do to the process. A call that is not listed may do anything.

`module.*` stands for every name under a module, and `.method` for a method of a library's object.
The longest match wins, and a harmless module's setters are not harmless.
A variable of a library is listed for what assigning to it does.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

from ...timeline.effects import Effect
from ...timeline.facts import Reach
from .calls import Meaning
from .torch_api import OPERATIONS


class Product(Enum):
    """What a call returns."""

    CONSTANT = auto()
    """Data that takes no work to make."""
    DATA = auto()
    """Pickling gives an equal value."""
    CLASS = auto()
    """Pickle finds it by its name in the module."""
    HANDLE = auto()
    """Pickling may refuse it, or give something else."""


@dataclass(frozen=True)
class Behaviour:
    effect: Effect = Effect.NONE
    product: Product = Product.DATA
    reach: Reach = Reach.FORK
    """For a call that configures, which workers get the setting."""
    keeps_arguments: bool = False
    """Whether it leaves its arguments as they are, and returns no view of them."""
    may_wait: bool = False
    """Whether it, or what it returns, can block, go on without end or run any other code."""


def _in(module: str, names: str) -> str:
    return "".join(f"{module}.{name} " for name in names.split())


def _modelled(*meanings: Meaning) -> str:
    return "".join(f"{each.value} " for each in meanings)


_CONSTANTS = (
    _in("builtins", "int float bool str len range min max tuple set frozenset dict list abs round")
    + _in("os.path", "join dirname basename abspath realpath normpath relpath split splitext")
    + _in("os.path", "expanduser expandvars isabs commonpath commonprefix")
    + "os.getenv os.environ.get os.getcwd os.cpu_count os.fspath multiprocessing.cpu_count "
    + "pathlib.Path pathlib.PurePath logging.getLogger re.compile math.* torch.device "
)
_QUERIES = (
    _in("builtins", "all any ascii bin bytes callable chr complex divmod format hasattr hex")
    + _in("builtins", "isinstance issubclass oct ord pow repr sorted sum type dir hash")
    + _in("copy", "deepcopy")
    + _in("json", "dumps loads")
    + _in("omegaconf.OmegaConf", "to_container to_yaml")
    + _in("numpy", "array copy mean std var sum min max amin amax median prod argmax argmin")
    + _in("numpy", "concatenate stack vstack hstack unique shape size allclose array_equal")
    + "pickle.dumps pprint.pformat statistics.* torch.tensor torch.cat torch.stack "
)
_COMPUTATIONS = (
    _in("builtins", "bytearray classmethod delattr enumerate filter getattr iter map next property")
    + _in("builtins", "reversed setattr slice staticmethod super vars zip exit quit")
    + _in("builtins", "dict.* str.* int.* bytes.* list.* set.* object.* float.*")
    + _in("os", "environ.copy environ.items environ.keys uname getuid sched_getaffinity")
    + _in("sys", "exit getsizeof getrecursionlimit platform.* version.* argv.index argv.count")
    + _in("sys", "stdout.flush stderr.flush stdout.isatty stderr.isatty exc_info")
    + _in("collections", "Counter OrderedDict OrderedDict.* defaultdict deque ChainMap")
    + _in("contextlib", "contextmanager closing nullcontext suppress")
    + _in("functools", "partial reduce wraps cache lru_cache cached_property total_ordering")
    + "functools.update_wrapper "
    + _in("dataclasses", "dataclass field fields asdict astuple replace is_dataclass")
    + _in("datetime", "timedelta datetime date datetime.strptime datetime.fromtimestamp")
    + _in("re", "sub subn split findall escape match search fullmatch")
    + _in("struct", "pack unpack calcsize")
    + _in("gc", "collect")
    + _in("io", "StringIO BytesIO")
    + "json.dump yaml.dump yaml.safe_dump "
    + _in("logging", "Formatter getLevelName")
    + _in("traceback", "format_exc")
    + _in("inspect", "isclass isfunction ismethod signature getfullargspec getmembers")
    + _in("argparse", "Namespace ArgumentTypeError")
    + "abc.* array.array ast.literal_eval base64.* bisect.* cmath.* copy.copy decimal.Decimal "
    + "enum.auto enum.unique fnmatch.* fractions.* heapq.* operator.* platform.* string.* "
    + "textwrap.* types.SimpleNamespace unicodedata.* "
    + _in(
        "numpy",
        """abs absolute add all any append arange arccos arcsin arctan arctan2 argsort argwhere
        around array_split asarray ascontiguousarray atleast_1d atleast_2d average bincount bool_
        broadcast_to ceil clip column_stack convolve corrcoef cos count_nonzero cov cross cumprod
        cumsum deg2rad delete diag diff digitize divide dot dstack dtype einsum empty empty_like
        equal exp expand_dims eye fill_diagonal finfo flatnonzero flip fliplr flipud float16 float32
        float64 floor fromiter full full_like histogram identity iinfo insert int8 int16 int32 int64
        interp intersect1d isclose isfinite isin isinf isnan isscalar linspace log log10 log1p log2
        logical_and logical_not logical_or logspace matmul maximum meshgrid minimum mod moveaxis
        multiply nan_to_num nanmax nanmean nanmin ndim nonzero ones ones_like outer pad percentile
        power quantile rad2deg ravel repeat reshape rint roll rot90 round searchsorted setdiff1d
        sign sin sort split sqrt square squeeze subtract swapaxes take tan tanh tile trace transpose
        tril triu uint8 uint16 uint32 uint64 unravel_index where zeros zeros_like linalg.* fft.*
        testing.*""",
    )
    + _in("torch", " ".join(sorted(OPERATIONS)))
    + _in(
        "torch",
        """apply ByteTensor BoolTensor DoubleTensor IntTensor HalfTensor Tensor.* sparse.*
        utils.checkpoint.* get_default_dtype get_num_threads get_rng_state
        initial_seed is_grad_enabled linalg.* fft.* special.* testing.* nn.functional.* nn.init.*
        nn.utils.* nn.Module.* optim.* distributions.* autograd.Function.* amp.GradScaler
        cuda.amp.GradScaler backends.mps.is_available backends.cudnn.is_available
        backends.cudnn.version __version__.*""",
    )
    + _in(
        "torch.cuda",
        """device_count is_initialized empty_cache synchronize current_device get_device_name
        get_device_properties get_device_capability memory_allocated max_memory_allocated
        memory_reserved is_bf16_supported FloatTensor LongTensor ByteTensor""",
    )
    + _in("torchvision", "transforms.* ops.* utils.make_grid")
    + _in("pandas", "DataFrame DataFrame.* Series concat merge to_datetime get_dummies isna")
    + _in("scipy", "signal.* special.* linalg.* spatial.* ndimage.* sparse.* interpolate.*")
    + _in("sklearn", "metrics.* preprocessing.*")
    + _in("cv2", "resize cvtColor flip warpAffine GaussianBlur copyMakeBorder")
    + "einops.* albumentations.* PIL.Image.fromarray PIL.Image.new skimage.transform.* "
    + "gym.spaces.* gymnasium.spaces.* "
    # The models of these record what they do, in events of their own.
    + _modelled(
        *(Meaning.FILLED_TENSOR, Meaning.NEW_TENSOR, Meaning.SAME_TENSOR, Meaning.WRITE_FIRST),
        *(Meaning.TENSOR_METADATA, Meaning.AUTOGRAD, Meaning.GRAD_MODE, Meaning.CUDA_PROBE),
        *(Meaning.SEED, Meaning.SEED_ALL, Meaning.GENERATOR, Meaning.DRAW, Meaning.EXIT),
        *(Meaning.GET_CONTEXT, Meaning.GET_START_METHOD, Meaning.SET_START_METHOD),
        *(Meaning.RUNTIME_CONTEXT, Meaning.SHARE_CUDA, Meaning.DATACLASS, Meaning.CLICK_OPTION),
    )
    + _in("multiprocessing", "current_process freeze_support active_children")
    + _in("time", "time time_ns perf_counter monotonic strftime localtime ctime")
    + _in("datetime", "datetime.now datetime.utcnow datetime.today date.today")
    + "os.getpid os.urandom uuid.* secrets.* click.command click.argument "
    + _in("", " ".join(sorted(OPERATIONS)))
    + _in("", "astype copy ravel swapaxes entropy log_prob rsample save_for_backward")
    + _in(
        "",
        """buffers children eval flatten_parameters load_state_dict modules named_buffers
        named_children named_modules named_parameters parameters state_dict train zero_grad""",
    )
    + _in(
        "",
        """append appendleft clear count endswith extend format index insert lower replace reverse
        setdefault startswith strip upper""",
    )
)
# The models of most of these record the wait, in an event of its own.
_WAITS = (
    _modelled(
        *(Meaning.SLEEP, Meaning.WAIT_FOR_TASKS, Meaning.WAIT_FOR_FORK, Meaning.MODEL_WRAPPER),
        *(Meaning.THREAD, Meaning.THREAD_POOL, Meaning.THREAD_LOCK, Meaning.THREAD_QUEUE),
        *(Meaning.LOCK, Meaning.QUEUE, Meaning.PIPE, Meaning.SIGNAL, Meaning.SHARED_VALUE),
        *(Meaning.RUNTIME_LOCK, Meaning.FILE_LOCK),
    )
    + "multiprocessing.wait multiprocessing.Process.* threading.Thread.* builtins.input "
    + "json.load pickle.load pickle.loads yaml.load yaml.safe_load yaml.full_load itertools.count "
    + "importlib.import_module typer.run fire.Fire torch.utils.data.* torchvision.models.* "
)
_HANDLES = (
    _in("builtins", "object memoryview")
    + _in("re", "finditer")
    + "argparse.ArgumentParser csv.* hashlib.* itertools.* struct.Struct types.MappingProxyType "
    + "weakref.* torch.Generator logging.StreamHandler logging.NullHandler random.SystemRandom "
    + ".keys .values .items .iterrows .itertuples .groupby .finditer .getbuffer "
)
_STREAMS = (
    "itertools.cycle tqdm.* rich.progress.track "
    + _in("gym", "make wrappers.* Wrapper.* ObservationWrapper.* RewardWrapper.* Env.*")
    + _in("gymnasium", "make wrappers.* Wrapper.* ObservationWrapper.* RewardWrapper.* Env.*")
)
_READS = (
    _in("builtins", "open")
    + _in("os", "listdir stat access")
    + _in("os.path", "exists lexists isfile isdir islink getsize getmtime")
    + _in("numpy", "load loadtxt genfromtxt fromfile")
    + _in("pandas", "read_csv read_json read_parquet read_pickle read_table read_excel")
    + "glob.glob torch.load torchvision.datasets.* torchvision.io.* cv2.imread scipy.io.loadmat "
    + "skimage.io.imread gzip.open h5py.File zipfile.ZipFile tarfile.open "
    + ".exists .is_file .is_dir .read_text .read_bytes .stat "
)
_LAZY_READS = "glob.iglob os.walk os.scandir PIL.Image.open .glob .rglob .iterdir "
_WRITES = (
    _in("os", "remove unlink rename replace rmdir mkdir makedirs symlink chmod")
    + _in("shutil", "rmtree copy copy2 copyfile copytree move")
    + _in("numpy", "save savez savez_compressed savetxt")
    + "torch.save pickle.dump cv2.imwrite torchvision.utils.save_image logging.FileHandler "
    + "tempfile.mkdtemp .mkdir "
)
_OPEN_WRITES = (
    _in("tempfile", "NamedTemporaryFile TemporaryDirectory TemporaryFile")
    + "torch.utils.tensorboard.* tensorboardX.SummaryWriter "
)
_PRINTS = (
    _in("logging", "debug info warning warn error exception critical log")
    + "builtins.print pprint.pprint sys.stdout.write sys.stderr.write warnings.warn "
    + "traceback.print_exc tqdm.tqdm.write .debug .info .warning .error .exception .critical "
)
# docs/runtime.md says what the runtime carries.
_CARRIED = (
    _in(
        "torch",
        """set_num_threads set_default_dtype set_default_device set_flush_denormal set_printoptions
        set_rng_state set_float32_matmul_precision use_deterministic_algorithms autocast
        amp.autocast cuda.amp.autocast cpu.amp.autocast autograd.set_detect_anomaly
        autograd.detect_anomaly set_anomaly_enabled serialization.add_safe_globals
        serialization.safe_globals cuda.manual_seed cuda.manual_seed_all""",
    )
    + _in("torch.backends", "cudnn.* mkldnn.enabled mkldnn.flags cuda.matmul.* quantized.engine")
    + _in("torch.backends.cuda", "enable_flash_sdp enable_math_sdp enable_mem_efficient_sdp")
    + _in("numpy", "set_printoptions printoptions seterr errstate")
    + _in("warnings", "filterwarnings simplefilter catch_warnings resetwarnings")
    + _in("logging", "basicConfig disable root.setLevel")
    + _in("contextlib", "redirect_stdout redirect_stderr")
    + _in("sys", "argv stdout stderr setrecursionlimit")
    + _in("gc", "disable enable")
    + "multiprocessing.set_sharing_strategy locale.setlocale socket.setdefaulttimeout "
    + "tempfile.tempdir .setLevel .addHandler .setFormatter "
)
_INHERITED = (
    _in("os", "environ environ.setdefault environ.update environ.pop umask")
    + "sys.path sys.path.* resource.setrlimit os.sched_setaffinity "
)
_REPEATED = (
    _in("torch", "set_default_tensor_type set_num_interop_threads cuda.set_device")
    + _in("cv2", "setNumThreads ocl.setUseOpenCL")
    + _in("gym", "register envs.register envs.registration.register logger.*")
    + _in("gymnasium", "register register_envs envs.register envs.registration.register logger.*")
    + "absl.flags.* signal.signal faulthandler.enable copyreg.pickle tqdm.tqdm.pandas "
    + "os.putenv logging.captureWarnings torch.utils.data._utils.collate.default_collate_fn_map.* "
    + _in("omegaconf.OmegaConf", "register_new_resolver register_resolver")
    + "".join(
        _in(f"yaml{owner}", "add_constructor add_multi_constructor add_implicit_resolver")
        for owner in ("", ".Loader", ".SafeLoader", ".FullLoader")
    )
)
_PRIVATE = (
    _in("logging", "config.* addLevelName setLoggerClass root.*")
    + "matplotlib.* seaborn.* setproctitle.* .addFilter .removeHandler "
    + "csv.field_size_limit torch.distributions.Distribution.set_default_validate_args "
)
_FORKED = (
    _in("numpy", "memmap frombuffer ndarray ctypeslib.*")
    + _in("torch", "frombuffer from_file")
    + _in("os", "chdir pipe open nice")
    + "mmap.mmap sys.argv.* "
)

_ROWS = {
    _COMPUTATIONS: Behaviour(),
    _CONSTANTS: Behaviour(product=Product.CONSTANT, keeps_arguments=True),
    _QUERIES: Behaviour(keeps_arguments=True),
    "collections.namedtuple typing.* enum.* dataclasses.make_dataclass": Behaviour(
        product=Product.CLASS
    ),
    _HANDLES: Behaviour(product=Product.HANDLE),
    _WAITS: Behaviour(may_wait=True),
    _STREAMS: Behaviour(product=Product.HANDLE, may_wait=True),
    _READS: Behaviour(Effect.READ_FILE, keeps_arguments=True),
    _LAZY_READS: Behaviour(Effect.READ_FILE, Product.HANDLE, keeps_arguments=True),
    _WRITES: Behaviour(Effect.WRITE_FILE, keeps_arguments=True),
    _OPEN_WRITES: Behaviour(Effect.WRITE_FILE, Product.HANDLE, keeps_arguments=True),
    _PRINTS: Behaviour(Effect.PRINT, keeps_arguments=True),
    "sklearn.model_selection.* sklearn.utils.shuffle torch.utils.data.random_split": Behaviour(
        Effect.DRAW
    ),
    # Those of a table or a dataset draw from NumPy's generator. Another receiver's may do more.
    ".sample .shuffle .train_test_split": Behaviour(Effect.DRAW, may_wait=True),
    "timeit.default_timer time.process_time time.gmtime os.getppid": Behaviour(Effect.VARY),
    "builtins.eval builtins.exec builtins.globals": Behaviour(Effect.READ_GLOBAL, may_wait=True),
    "signal.alarm signal.setitimer threading.Timer os.kill": Behaviour(Effect.SYNCHRONISE),
    _INHERITED: Behaviour(Effect.CONFIGURE, reach=Reach.SPAWN, keeps_arguments=True),
    _CARRIED: Behaviour(Effect.CONFIGURE, Product.HANDLE, Reach.RUNTIME, keeps_arguments=True),
    _REPEATED: Behaviour(Effect.CONFIGURE, reach=Reach.IMPORT),
    _PRIVATE: Behaviour(
        Effect.CONFIGURE, Product.HANDLE, Reach.LIBRARY, keeps_arguments=True, may_wait=True
    ),
    _FORKED: Behaviour(Effect.CONFIGURE, Product.HANDLE, Reach.FORK, may_wait=True),
}
_BEHAVIOURS = {name: row for names, row in _ROWS.items() for name in names.split()}
_LIBRARIES = {name.partition(".")[0] for name in _BEHAVIOURS}
_SETTER = re.compile(r"\.[a-z]\w*\.(?:set_|seterr|(?:un)?register_|enable|disable)\w*$")
"""A function of a module, and no method, that is named for changing its library's state."""
_UNKNOWN = Behaviour(Effect.UNKNOWN, Product.HANDLE)
# What these make only computes, whichever method is called.
_SELF_CONTAINED = tuple(
    """torch.distributions. torch.optim.lr_scheduler. torch.amp. torch.cuda.amp. numpy. collections.
    torchvision.transforms. sklearn.metrics. datetime. re. logging.getLogger builtins.dict
    builtins.list builtins.set builtins.str""".split()
)


@cache
def behaviour_of(name: str) -> Behaviour:
    if name in _BEHAVIOURS:
        return _BEHAVIOURS[name]
    module, _, last = name.rpartition(".")
    is_exception = module == "builtins" and last[:1].isupper()
    is_layer = module == "torch.nn" and last[:1].isupper()
    if is_exception or is_layer:
        return Behaviour()
    while module:
        if found := _BEHAVIOURS.get(f"{module}.*"):
            is_setter = not found.effect and _SETTER.search(f".{name}")
            return _ROWS[_PRIVATE] if is_setter else found
        module = module.rpartition(".")[0]
    return _UNKNOWN


def is_known_library(package: str) -> bool:
    return package in _LIBRARIES


def behaviour_of_method(name: str) -> Behaviour:
    """A method that is not listed acts on its own object, whose maker answers for it."""
    return _BEHAVIOURS.get(f".{name}", Behaviour())


def behaviour_on_unknown(method: str) -> Behaviour:
    """For a receiver that no maker answers for, the method's name has to tell."""
    return _BEHAVIOURS.get(f".{method.removesuffix('_')}", _UNKNOWN)


def is_self_contained(maker: str) -> bool:
    return maker.startswith(_SELF_CONTAINED)
