"""Dotted names: their one spelling, and what may be assumed of whole libraries."""

from __future__ import annotations

from ...settings.schema import RUNTIME

# Described by these tables, so never read from disk, even where the project holds a copy.
# A project's own `celery.py` or `gunicorn.py` is by custom a module that configures the library.
DESCRIBED = frozenset(
    {
        "torch",
        "torchvision",
        "numpy",
        "multiprocessing",
        "concurrent",
        "celery",
        "gunicorn",
        RUNTIME,
    }
)

# Importing any of these imports torch.
BRINGS_TORCH = frozenset({"torch", "torchvision", "torchaudio", "torchrl", "timm", RUNTIME})

# Their attributes are what the program defines: its flags, or what it keeps on its app.
HOLD_FLAGS = frozenset({"absl.flags.FLAGS", "flask.current_app"})

CONSTANTS = {"sys.version_info.major": 3, "six.PY2": False, "six.PY3": True}

_SPELLINGS = {
    "torch.multiprocessing": "multiprocessing",
    "multiprocessing.context": "multiprocessing",
    "multiprocessing.process": "multiprocessing",
    "multiprocessing.pool": "multiprocessing",
    "multiprocessing.connection": "multiprocessing",
    "multiprocessing.sharedctypes": "multiprocessing",
    "multiprocessing.spawn.spawn": "multiprocessing.spawn",
    "multiprocessing.spawn.start_processes": "multiprocessing.start_processes",
    "multiprocessing.dummy.Pool": "multiprocessing.ThreadPool",
    "multiprocessing.dummy.Process": "threading.Thread",
    "multiprocessing.dummy.Lock": "threading.Lock",
    "multiprocessing.dummy.Queue": "queue.Queue",
    "concurrent.futures.process": "concurrent.futures",
    "concurrent.futures.thread": "concurrent.futures",
    "torch.utils.data.dataloader": "torch.utils.data",
    "torch.utils.data.dataset": "torch.utils.data",
    "torch_geometric.loader.DataLoader": "torch.utils.data.DataLoader",
    "torch.utils.data.distributed": "torch.utils.data",
    "torch.utils.data.sampler": "torch.utils.data",
    "torch.distributed.distributed_c10d": "torch.distributed",
    "torch.distributed.nn.functional": "torch.distributed.nn",
    "torch.distributed._functional_collectives": "torch.distributed.nn",
    "torch.distributed.fsdp.fully_sharded_data_parallel": "torch.distributed.fsdp",
    "torch.distributed._composable.fsdp": "torch.distributed.fsdp",
    "lightning.utilities.rank_zero": "lightning.utilities",
    "lightning.utilities.distributed": "lightning.utilities",
    "torch.nn.modules": "torch.nn",
    "torch.nn.module": "torch.nn",
    "torch.nn.parameter": "torch.nn",
    "torch.nn.parallel": "torch.nn",
    "torch.nn.distributed": "torch.nn",
    "torch.optim.optimizer": "torch.optim",
    "torch.optim.adam": "torch.optim",
    "torch.optim.adamw": "torch.optim",
    "torch.optim.sgd": "torch.optim",
    "torch.optim.rmsprop": "torch.optim",
    "torch.autograd.grad_mode": "torch",
    "torch.autograd.no_grad": "torch.no_grad",
    "torch.cuda.memory": "torch.cuda",
    "torch.random.manual_seed": "torch.manual_seed",
    "tqdm.auto": "tqdm",
    "tqdm.notebook": "tqdm",
    "tqdm.autonotebook": "tqdm",
    "pytorch_lightning": "lightning",
    "lightning.pytorch": "lightning",
    "lightning_fabric": "lightning",
    "lightning.fabric": "lightning",
    "lightning.trainer": "lightning",
    "lightning.core": "lightning",
    "lightning.strategies.ddp": "lightning.strategies",
    "lightning.callbacks.Callback": "lightning.Callback",
    "joblib.parallel": "joblib",
    "multiprocess.pool": "multiprocess",
    "multiprocess.context": "multiprocess",
    "billiard.pool": "billiard",
    "pathos.multiprocessing.ProcessPool": "pathos.pools.ProcessPool",
    "transformers.trainer": "transformers",
    "transformers.training_args": "transformers",
    "accelerate.launchers": "accelerate",
    "gym.vector.async_vector_env": "gym.vector",
    "gymnasium.vector.async_vector_env": "gymnasium.vector",
    "stable_baselines3.common.vec_env.subproc_vec_env": "stable_baselines3.common.vec_env",
    "io.open": "builtins.open",
}

# Their calls wait on no other process, and what they return is plain data that pickles.
_PLAIN_LIBRARIES = frozenset(
    """
    abc argparse array base64 bisect builtins cmath collections copy csv dataclasses datetime
    decimal einops enum fractions functools gc glob hashlib heapq itertools json logging math numpy
    operator os pandas pathlib pickle platform pprint random re scipy shutil sklearn statistics
    string struct sys tempfile textwrap time timeit torch torchvision tqdm traceback typing uuid
    warnings yaml PIL albumentations cv2 matplotlib skimage
    """.split()
)

# Called at a module's top level, they set up the interpreter itself, so workers need them too.
_PROCESS_SET_UP = (
    "sys.path.",
    "sys.setrecursionlimit",
    "os.environ.",
    "os.putenv",
    "warnings.",
    "logging.basicConfig",
    "logging.getLogger",
    "matplotlib.use",
    "torch.set_",
    "torch.use_deterministic_algorithms",
    "torch.manual_seed",
    "numpy.random.seed",
    "numpy.set",
    "random.seed",
    "cv2.setNumThreads",
    "cv2.ocl.",
    "multiprocessing.set_sharing_strategy",
    "gym.register",
    "gym.envs.",
    "gymnasium.register",
    "gymnasium.envs.",
)

# They do no work worth guarding: their results are as good as constants.
_INERT = (
    *(f"builtins.{name}" for name in "int float str len range min max tuple set dict list".split()),
    "os.path.",
    "os.getenv",
    "os.environ.get",
    "pathlib.Path",
    "logging.getLogger",
    "collections.namedtuple",
    "typing.",
    "re.compile",
    "math.",
)

# What they set up, a forked worker inherits and the runtime's does not: memory that is shared
# behind torch's back, and settings of the process.
_LOST_BY_SPAWN = (
    "mmap.mmap",
    "numpy.memmap",
    "numpy.frombuffer",
    "numpy.ctypeslib.",
    "numpy.ndarray",
    "torch.frombuffer",
    "torch.from_file",
    "torch.set_default_device",
    "torch.set_default_tensor_type",
    "torch.distributed.init_process_group",
    "signal.signal",
    "os.chdir",
    "os.pipe",
    "os.open",
    "sys.argv.pop",
    "sys.argv.remove",
)

# Made under the main guard, they do not reach a worker that imports the program.
_SETTINGS = (
    "logging.basicConfig",
    "logging.config.",
    "matplotlib.use",
    "numpy.seterr",
    "cv2.setNumThreads",
    "torch.set_flush_denormal",
    "gym.register",
    "gym.envs.",
    "gymnasium.register",
    "gymnasium.envs.",
)
# Attributes of libraries that the runtime hands on to its workers.
_HANDED_ON = ("torch.backends.cudnn.", "torch.backends.mkldnn.enabled", "sys.argv", "sys.path")

# What plain libraries make that does not pickle, or comes back as something else.
_NOT_SENT_AS_IT_IS = (
    "builtins.object",
    "csv.",
    "cv2.Video",
    "hashlib.",
    "logging.FileHandler",
    "logging.StreamHandler",
    "numpy.memmap",
    "tempfile.NamedTemporaryFile",
    "tempfile.TemporaryDirectory",
    "tempfile.TemporaryFile",
    "tqdm.",
)

_IGNORE_ORDER = frozenset(
    f"builtins.{name}" for name in "sorted set frozenset sum any all min max".split()
)

# Pickle finds what they make by its name in the module.
_MAKE_CLASSES = ("collections.namedtuple", "typing.", "enum.", "dataclasses.make_dataclass")

# They leave their arguments as they are.
_ONLY_READ = ("builtins.print", "logging.", "pprint.", "torch.save", "os.", "matplotlib.", "time.")


def member(owner: str, name: str) -> str:
    """The one spelling of `owner.name`, given that of `owner`."""
    dotted = f"{owner}.{name}" if owner else name
    return _SPELLINGS.get(dotted, dotted)


def canonical(dotted: str) -> str:
    name = ""
    for part in dotted.split("."):
        name = member(name, part)
    return name


def is_harmless(name: str) -> bool:
    return name.partition(".")[0] in _PLAIN_LIBRARIES


def is_wrapper(name: str) -> bool:
    """Whether the class keeps its first argument as `env`."""
    return name.startswith(("gym.", "gymnasium.")) and name.endswith("Wrapper")


def sets_up_process(name: str) -> bool:
    return name.startswith(_PROCESS_SET_UP)


def is_inert(name: str) -> bool:
    return name.startswith(_INERT)


def only_reads(name: str) -> bool:
    return name.startswith(_ONLY_READ)


def is_lost_by_spawn(name: str) -> bool:
    return name.startswith(_LOST_BY_SPAWN)


def is_setting(name: str) -> bool:
    return name.startswith(_SETTINGS)


def is_handed_on(name: str) -> bool:
    return name.startswith(_HANDED_ON)


def is_not_sent_as_it_is(name: str) -> bool:
    return name.startswith(_NOT_SENT_AS_IT_IS)


def ignores_order(name: str) -> bool:
    return name in _IGNORE_ORDER


def is_vital(name: str) -> bool:
    """Whether a worker would import or compute something else without this call."""
    return name.startswith(("sys.path.", "torch.set_default_", *_MAKE_CLASSES))
