"""Dotted names: their one spelling, and what may be assumed of whole libraries."""

from __future__ import annotations

import re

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
HOLD_FLAGS = frozenset({"absl.flags.FLAGS", "flask.current_app", "django.conf.settings"})

DEPENDS = "fastapi.Depends"

# The first call makes one of the default context, and so fixes the start method.
MAKE_A_LOCK = frozenset({"tqdm.tqdm", "tqdm.trange"})

# What stands for any member of a module, where a setting chooses one by its name.
TYPICAL_MEMBERS = {
    "torchvision.datasets": "VisionDataset",
    "torchvision.models": "any_architecture",
}

CONSTANTS = {
    "sys.version_info.major": 3,
    "numpy.__name__": "numpy",
    "os.curdir": ".",
    "os.pardir": "..",
    "six.PY2": False,
    "six.PY3": True,
    "gymnasium.VectorizeMode.ASYNC": "async",
}

# They start their workers as torch's does, and take the same keywords for them.
LOADER_SUBCLASSES = (
    "torch_geometric.data.DataLoader",
    "torch_geometric.loader.DataLoader",
)

_TRL_KINDS = ("sft", "dpo", "reward")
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
    **dict.fromkeys(LOADER_SUBCLASSES, "torch.utils.data.DataLoader"),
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
    "torch.autograd.set_grad_enabled": "torch.set_grad_enabled",
    "torch.cuda.memory": "torch.cuda",
    "torch.random.manual_seed": "torch.manual_seed",
    "tqdm.auto": "tqdm",
    "tqdm.notebook": "tqdm",
    "tqdm.autonotebook": "tqdm",
    "pytorch_lightning": "lightning",
    "lightning.pytorch": "lightning",
    "lightning_fabric": "lightning",
    "lightning.fabric": "lightning",
    "lightning.utilities.cli": "lightning.cli",
    "lightning.trainer": "lightning",
    "lightning.core": "lightning",
    "lightning.datamodule": "lightning",
    "lightning.module": "lightning",
    "lightning.lightning": "lightning",
    "lightning.strategies.ddp": "lightning.strategies",
    "lightning.strategies.fsdp": "lightning.strategies",
    "lightning.strategies.deepspeed": "lightning.strategies",
    "lightning.plugins.training_type": "lightning.plugins",
    "lightning.plugins.ddp": "lightning.plugins",
    "ray.tune.tuner": "ray.tune",
    "ray.util.multiprocessing.pool": "ray.util.multiprocessing",
    "lightning.callbacks.Callback": "lightning.Callback",
    "joblib.parallel": "joblib",
    "sklearn.utils.parallel": "joblib",
    "sklearn.externals.joblib": "joblib",
    "pathos.helpers.mp": "multiprocess",
    "gym.envs.register": "gym.register",
    "gym.envs.registration": "gym",
    "gymnasium.envs.register": "gymnasium.register",
    "gymnasium.envs.registration": "gymnasium",
    "multiprocess.pool": "multiprocess",
    "multiprocess.context": "multiprocess",
    "billiard.pool": "billiard",
    "pebble.pool.ProcessPool": "pebble.ProcessPool",
    "pathos.multiprocessing.ProcessPool": "pathos.pools.ProcessPool",
    "datasets.load": "datasets",
    "datasets.arrow_dataset": "datasets",
    "transformers.trainer": "transformers",
    "transformers.trainer_seq2seq": "transformers",
    "transformers.training_args": "transformers",
    "transformers.training_args_seq2seq": "transformers",
    "trl.trainer": "trl",
    **{f"trl.{kind}_{part}": "trl" for kind in _TRL_KINDS for part in ("trainer", "config")},
    "accelerate.launchers": "accelerate",
    "accelerate.state": "accelerate",
    "gym.vector.async_vector_env": "gym.vector",
    "gymnasium.vector.async_vector_env": "gymnasium.vector",
    "stable_baselines3.common.vec_env.subproc_vec_env": "stable_baselines3.common.vec_env",
    "tianshou.env.venvs": "tianshou.env",
    "monai.data.dataloader": "monai.data",
    "webdataset.compat": "webdataset",
    "webdataset.pipeline": "webdataset",
    "omegaconf.omegaconf": "omegaconf",
    "omegaconf.dictconfig": "omegaconf",
    "ruamel_yaml": "ruamel.yaml",
    "oyaml": "yaml",
    "configargparse.ArgumentParser": "argparse.ArgumentParser",
    "configargparse.ArgParser": "argparse.ArgumentParser",
    "io.open": "builtins.open",
}

# Findings take what they return for plain data. Fixes go by `call_effects` instead.
_PLAIN_LIBRARIES = frozenset(
    """
    abc argparse array base64 bisect builtins cmath collections copy csv dataclasses datetime
    decimal einops enum fractions functools gc glob hashlib heapq itertools json logging math numpy
    operator os pandas pathlib pickle platform pprint random re scipy shutil sklearn statistics
    string struct sys tempfile textwrap time timeit torch torchvision tqdm traceback typing uuid
    warnings yaml PIL albumentations cv2 matplotlib skimage
    """.split()
)

_NO_LAYER = re.compile(r"(?i)tokeni[sz]|processor\b|\wFeatureExtractor\.|config\b|^spacy\.|^nltk\.")

_SETTING = re.compile(
    r"^(?:n|num)_|(?:^|_)(?:names?|cfg|dtype|size|dim|path|id|length|classes|rate)$"
)

_PREPROCESSOR = re.compile(
    r"(?:(?:torchvision|torchaudio|monai)\.transforms|albumentations)\.(?:\w+\.)*[A-Z]\w*"
    r"|timm\.data\.(?:\w+\.)?create_transform"
    r"|transformers\.\w*(?:Tokenizer|Processor|Extractor)(?:Fast)?\.from_pretrained"
)

_MAKES_A_VALUE = re.compile(
    r"(?:\w+\.)+(?:[A-Z]+[a-z]\w*|from_pretrained)"
    r"|numpy\.(?:array|asarray|zeros|ones|empty|full|arange|linspace|stack|concatenate)"
)

_FOR_SAMPLES = re.compile(r"(?i)tokeni[sz]|process(?:or|_|$)|transforms?(?:_|$)|collat")

KNOW_THE_RANK = ("torch.distributed.", "accelerate.")
_SET_UP_TOGETHER = (KNOW_THE_RANK, ("hydra.",))

_IGNORE_ORDER = frozenset(
    f"builtins.{name}" for name in "sorted set frozenset sum any all min max".split()
)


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


def ignores_order(name: str) -> bool:
    return name in _IGNORE_ORDER


def may_make_layer(name: str) -> bool:
    """False for what models keep beside their layers, and what stays on the CPU when they move."""
    return not _NO_LAYER.search(name)


def may_name_layer(attribute: str) -> bool:
    """False for the names under which a model keeps what prepares its samples, on the CPU."""
    return not _FOR_SAMPLES.search(attribute)


def names_setting(attribute: str) -> bool:
    """Whether a member of a library's model is a number, a name or a table, and no layer."""
    return bool(_SETTING.search(attribute))


def gives_a_value(name: str) -> bool:
    """Whether calling it never returns None."""
    return bool(_MAKES_A_VALUE.fullmatch(name))


def makes_preprocessor(name: str) -> bool:
    return bool(_PREPROCESSOR.fullmatch(name))


def needs_setting_up(name: str) -> tuple[str, ...]:
    """Its family of libraries, if they answer by what this very process has told them before."""
    return next((each for each in _SET_UP_TOGETHER if name.startswith(each)), ())
