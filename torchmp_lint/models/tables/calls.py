"""What calling a library function means. Each member lists the names that have its meaning."""

from __future__ import annotations

import re
from enum import Enum
from functools import cache, lru_cache

from .collectives import FUNCTIONAL, IN_PLACE, ZERO_OPTIMIZER
from .torch_api import LAYERS, OPTIMIZER_STATE, SHARED_ALLOCATORS


def _in(module: str, names: str) -> str:
    return " ".join(f"{module}.{name}" for name in names.split()) + " "


_YAML_LOADS = "load safe_load full_load unsafe_load"


class Meaning(Enum):
    # Processes and threads. What starts processes is in `launchers`.
    AT_FORK = "os.register_at_fork"
    WAIT_FOR_FORK = "os.wait os.waitpid"
    WAIT_FOR_TASKS = "concurrent.futures.wait concurrent.futures.as_completed"
    THREAD = "threading.Thread"
    THREAD_POOL = "concurrent.futures.ThreadPoolExecutor multiprocessing.ThreadPool"
    IN_THREAD = (
        "asyncio.to_thread anyio.to_thread.run_sync "
        "fastapi.concurrency.run_in_threadpool starlette.concurrency.run_in_threadpool"
    )
    GET_CONTEXT = "multiprocessing.get_context"
    GET_OWN_CONTEXT = "multiprocess.get_context billiard.get_context"
    SET_OWN_START_METHOD = (
        "multiprocess.set_start_method multiprocess._force_start_method billiard.set_start_method"
    )
    SET_START_METHOD = "multiprocessing.set_start_method"
    GET_START_METHOD = "multiprocessing.get_start_method"
    CURRENT_PROCESS = (
        _in("multiprocessing", "current_process parent_process") + "multiprocess.current_process"
    )
    EXIT = "sys.exit os._exit builtins.exit builtins.quit"

    # Libraries that start processes. A meaning here takes the place of a row's form.
    LIBRARY_OBJECT = (
        "ray.train.ScalingConfig ray.air.ScalingConfig ray.air.config.ScalingConfig "
        "lightning.tuner.Tuner lightning.tuner.tuning.Tuner "
        "joblib.Parallel lightning.Fabric lightning.cli.LightningCLI "
        "celery.Celery gunicorn.app.base.BaseApplication "
        "ray.tune.Tuner ray.train.torch.TorchTrainer "
        "flask.Flask flask.Blueprint fastapi.FastAPI fastapi.APIRouter "
        "starlette.applications.Starlette flask_restful.Api flask_restx.Api "
        + _in("transformers", "Trainer Seq2SeqTrainer TrainingArguments Seq2SeqTrainingArguments")
        + _in("trl", "SFTTrainer SFTConfig DPOTrainer DPOConfig RewardTrainer RewardConfig")
    )
    """Otherwise unknown, but for the methods that `registry.member` gives it."""
    JOBLIB_CONFIG = "joblib.parallel_config joblib.parallel_backend"
    DELAYED = "joblib.delayed"
    DELAYED_CALL = "joblib.delayed.__call__"
    PANDARALLEL = "pandarallel.pandarallel.initialize"
    GATHER = "asyncio.gather"
    GRAPH_DATASET = "torch_geometric.datasets.*"
    HF_DATASET = _in(
        "datasets",
        """load_dataset load_from_disk Dataset.from_dict Dataset.from_list Dataset.from_pandas
        Dataset.from_csv Dataset.from_json Dataset.from_parquet Dataset.from_text Dataset.from_file
        Dataset.from_generator Dataset.load_from_disk DatasetDict DatasetDict.load_from_disk
        concatenate_datasets interleave_datasets""",
    )
    WRITE_ROWS = "datasets.DatasetBuilder.download_and_prepare.__call__"
    """Stands for what each worker does while a dataset is built."""
    READY_DATA_MODULE = "lightning.LightningDataModule.from_datasets"
    MAP_DATASET = "datasets.Dataset.map datasets.Dataset.filter"
    STRATEGY = (
        _in(
            "lightning.strategies",
            """DDPStrategy FSDPStrategy DeepSpeedStrategy ModelParallelStrategy SingleDeviceStrategy
            DDPSpawnStrategy DDPShardedStrategy""",
        )
        + _in("lightning.plugins", "DDPPlugin DDPSpawnPlugin DDPShardedPlugin DeepSpeedPlugin")
        + "ray.train.lightning.RayDDPStrategy"
    )
    VECTOR_ENV = (
        "gymnasium.vector.AsyncVectorEnv gym.vector.AsyncVectorEnv "
        "stable_baselines3.common.vec_env.SubprocVecEnv "
        "tianshou.env.SubprocVectorEnv tianshou.env.ShmemVectorEnv"
    )
    MAKE_VECTOR_ENV = "gymnasium.make_vec gym.vector.make " + _in(
        "stable_baselines3.common.env_util", "make_vec_env make_atari_env"
    )
    WRAP_ENV = "stable_baselines3.common.env_util.make_vec_env._init"
    REGISTER_ENV = "gymnasium.register gym.register"
    MAKE_ENV = "gymnasium.make gym.make gymnasium.make_vec.create_single_env"
    UVICORN = "uvicorn.run"
    DJANGO_SETUP = "django.setup"
    DJANGO_APP = "django.core.wsgi.get_wsgi_application django.core.asgi.get_asgi_application"
    DJANGO_URL = _in("django.urls", "path re_path include") + _in("django.conf.urls", "url include")
    CELERY_REGISTER = "celery.shared_task " + _in(
        "celery.signals",
        """celeryd_init.connect worker_init.connect celeryd_after_setup.connect
        worker_process_init.connect task_prerun.connect""",
    )
    RAY_REMOTE = "ray.remote"
    RAY_GET = "ray.get"
    RAY_PUT = "ray.put"
    RAY_TUNE = "ray.tune.run"
    RAY_TRIAL = "ray.tune.Trainable.train"
    RAY_RANK = "ray.train.torch.TorchTrainer.train_loop_per_worker"
    RAY_CONTEXT = "ray.train.get_context"
    RAY_REPORT = "ray.train.report"
    RAY_WITH_PARAMETERS = "ray.tune.with_parameters"
    RAY_WITH_RESOURCES = "ray.tune.with_resources"

    # Talking between them
    LOCK = _in("multiprocessing", "Lock RLock Semaphore BoundedSemaphore Condition")
    FILE_LOCK = "filelock.FileLock fasteners.InterProcessLock"
    THREAD_LOCK = _in("threading", "Lock RLock Semaphore Condition Event Barrier")
    QUEUE = _in("multiprocessing", "Queue SimpleQueue JoinableQueue")
    COPYING_QUEUE = "".join(
        _in(each, "Queue SimpleQueue JoinableQueue") for each in ("multiprocess", "billiard")
    )
    THREAD_QUEUE = _in("queue", "Queue LifoQueue PriorityQueue SimpleQueue")
    PIPE = "multiprocessing.Pipe"
    SIGNAL = "multiprocessing.Event multiprocessing.Barrier"
    SHARED_VALUE = _in("multiprocessing", "Value Array RawValue RawArray")
    SHARING_STRATEGY = "multiprocessing.set_sharing_strategy"
    BLOCK = "builtins.input multiprocessing.wait os.system sys.stdin.*"
    SLEEP = "time.sleep"

    # Ranks. What makes a process one is in `launchers`.
    RANK_QUERY = _in("torch.distributed", "get_rank get_world_size is_initialized is_available")
    COLLECTIVE = _in("torch.distributed", " ".join(IN_PLACE))
    FUNCTIONAL_COLLECTIVE = _in("torch.distributed.nn", " ".join(FUNCTIONAL))
    SHARDED_CHECKPOINT = _in("torch.distributed.checkpoint", "save load")
    FULL_STATE = _in("torch.distributed.checkpoint.state_dict", "get_model_state_dict")
    STATE_OPTIONS = "torch.distributed.checkpoint.state_dict.StateDictOptions"
    ACCELERATE_COLLECTIVE = _in(
        "accelerate.utils", "gather gather_object broadcast broadcast_object_list wait_for_everyone"
    )
    OTHER_COMMUNICATION = "torch.distributed.*"
    REPLICA = "torch.nn.DistributedDataParallel torch.distributed.fsdp.FullyShardedDataParallel"
    FULLY_SHARD = "torch.distributed.fsdp.fully_shard"
    SAMPLER = "torch.utils.data.DistributedSampler"
    BATCH_SAMPLER = "torch.utils.data.BatchSampler"
    METRIC = "torchmetrics.*"
    FIRST_RANK_ONLY = "lightning.utilities.rank_zero_only"

    # The runtime
    RUNTIME_CONTEXT = "torchmp_runtime.get_context"
    RUNTIME_LOCK = "torchmp_runtime.reading torchmp_runtime.writing"
    SHARE_CUDA = "torchmp_runtime.share_cuda"

    # Models and training
    LAYER = _in("torch.nn", " ".join(LAYERS)) + "torch.nn.Module"
    MODULE_LIST = _in("torch.nn", "Sequential ModuleList ModuleDict ParameterList ParameterDict")
    MODEL_WRAPPER = (
        _in("torch.nn", "DataParallel utils.weight_norm utils.spectral_norm")
        + "torch.nn.utils.parametrizations.spectral_norm "
        + "torch.nn.SyncBatchNorm.convert_sync_batchnorm "
        + "torch.compile torch.jit.script torch.jit.trace"
    )
    READY_MODEL = (
        "torchvision.models.* timm.create_model torch.hub.load torch.jit.load "
        "transformers.pipeline " + _in("sentence_transformers", "SentenceTransformer CrossEncoder")
    )
    ADAPTED_MODEL = "peft.get_peft_model peft.PeftModel.from_pretrained"
    QUANTIZE = "torch.quantization.quantize_dynamic torch.ao.quantization.quantize_dynamic"
    PARAMETER = "torch.nn.Parameter"
    OPTIMIZER = _in("torch.optim", " ".join(OPTIMIZER_STATE)) + ZERO_OPTIMIZER
    SCHEDULER = "torch.optim.lr_scheduler.*"
    AUTOGRAD = _in("torch.autograd", "backward grad gradcheck functional.*")
    GRAD_MODE = _in("torch", "no_grad inference_mode enable_grad set_grad_enabled")
    CLIP_GRADIENTS = _in("torch.nn.utils", "clip_grad_norm_ clip_grad_norm clip_grad_value_")
    REBIND_PARAMETERS = "torch.nn.utils.vector_to_parameters"
    SAVE = "torch.save pickle.dump pickle.dumps cloudpickle.dumps numpy.save numpy.savez"
    LOAD = "torch.load"
    DEEP_COPY = "copy.deepcopy"
    SHALLOW_COPY = "copy.copy"

    # Tensors
    FILLED_TENSOR = _in("torch", "zeros ones full empty rand randn randint")
    NEW_TENSOR = _in(
        "torch",
        """tensor as_tensor from_numpy arange linspace eye randperm Tensor FloatTensor LongTensor
        zeros_like ones_like empty_like full_like rand_like randn_like""",
    )
    SAME_TENSOR = "torch.autograd.Variable"
    WRITE_FIRST = "torch.nn.init.* torch._foreach_add_ torch._foreach_mul_ torch._foreach_copy_"
    CONVOLUTION = _in(
        "torch.nn.functional", "conv1d conv2d conv3d conv_transpose1d conv_transpose2d"
    )
    APPLY = "torch.autograd.Function.apply"
    TENSOR_FUNCTION = "torch.*"
    TENSOR_QUERY = _in("torch", "equal allclose distributions.* utils.* amp.*")
    TENSOR_METADATA = (
        _in("torch", "is_tensor is_floating_point is_complex numel Size typename") + "builtins.id"
    )

    # Devices and threads
    DEVICE = "torch.device"
    CUDA_PROBE = "torch.cuda.is_available torch.accelerator.is_available"
    CUDA_HARMLESS = _in(
        "torch.cuda",
        """device_count is_initialized empty_cache manual_seed manual_seed_all seed seed_all amp.*
        nvtx.* get_arch_list memory_stats memory_stats_as_nested_dict host_memory_stats
        memory_allocated max_memory_allocated memory_reserved max_memory_reserved memory_cached
        max_memory_cached host_memory_stats_as_nested_dict get_allocator_backend Event""",
    ) + _in(
        "torch.accelerator",
        """device_count empty_cache memory_stats memory_allocated max_memory_allocated
        memory_reserved max_memory_reserved""",
    )
    CUDA_USE = "torch.cuda.* torch.accelerator.*"
    CURRENT_ACCELERATOR = "torch.accelerator.current_accelerator"
    DEFAULT_DEVICE = "torch.set_default_device torch.set_default_tensor_type"
    SET_THREADS = "torch.set_num_threads"

    # Data loading
    DATASET_WRAPPER = _in(
        "torch.utils.data", "TensorDataset Subset ConcatDataset ChainDataset random_split"
    )
    WEB_PIPELINE = _in("webdataset", "WebDataset DataPipeline map map_dict map_tuple select")
    WORKER_INFO = "torch.utils.data.get_worker_info"
    ASKS_WORKER = "webdataset.utils.pytorch_worker_info webdataset.split_by_worker"
    TRANSFORM_CHAIN = _in("torchvision.transforms", "Compose Lambda v2.Compose v2.Lambda")
    TRAINER = "lightning.Trainer lightning.Trainer.from_argparse_args"
    TRAINER_FLAGS = "lightning.Trainer.add_argparse_args"

    # Randomness, time and files
    SEED = "torch.manual_seed torch.seed torch.set_rng_state numpy.random.seed random.seed"
    SEED_ALL = (
        "lightning.seed_everything transformers.set_seed accelerate.utils.set_seed "
        "stable_baselines3.common.utils.set_random_seed"
    )
    GENERATOR = "torch.Generator random.Random " + _in(
        "numpy.random", "default_rng RandomState Generator"
    )
    DRAW = "numpy.random.* random.* " + _in("torch", "normal bernoulli multinomial poisson")
    CLOCK = (
        _in("time", "time time_ns perf_counter monotonic strftime localtime ctime")
        + _in("datetime", "datetime.now datetime.utcnow datetime.today date.today")
        + _in("pandas.Timestamp", "now utcnow today")
        + "os.getpid os.urandom uuid.* secrets.* tempfile.*"
    )
    OPEN = (
        "builtins.open h5py.File zipfile.ZipFile tarfile.open gzip.open numpy.load lmdb.open "
        "tarfile.TarFile gzip.GzipFile bz2.open bz2.BZ2File lzma.open lzma.LZMAFile codecs.open "
        "cv2.VideoCapture decord.VideoReader av.open"
    )
    WRITE_FILES = (
        _in("os", "remove unlink rename replace rmdir mkdir makedirs")
        + _in("shutil", "rmtree copy copy2 copyfile copytree move")
        + _in("logging", "basicConfig FileHandler config.dictConfig config.fileConfig")
        + "cv2.imwrite matplotlib.pyplot.savefig torchvision.utils.save_image "
        + "numpy.savetxt torch.utils.tensorboard.* tensorboardX.SummaryWriter wandb.init"
    )

    # Flags
    PARSER = "argparse.ArgumentParser"
    CLICK_OPTION = "click.option"
    ABSL_FLAG = _in("absl.flags", "DEFINE_integer DEFINE_string DEFINE_bool DEFINE_enum")
    GET_ENVIRONMENT = "os.getenv os.environ.get"
    SET_ENVIRONMENT = "os.environ.setdefault os.environ.update"
    CPU_COUNT = "os.cpu_count multiprocessing.cpu_count"
    PLATFORM = (
        "platform.system platform.uname platform.system().lower sys.platform.startswith "
        "platform.system().startswith platform.system().lower().startswith"
    )
    EXTEND_PATH = "sys.path.append sys.path.insert sys.path.extend"
    PATH_FUNCTION = (
        _in("os.path", "join dirname abspath realpath normpath expanduser expandvars")
        + "os.fspath pathlib.Path builtins.str hydra.utils.to_absolute_path"
    )
    PACKAGE_FOLDER = "importlib.resources.files importlib_resources.files"
    PATH_PARTS = _in("os.path", "basename split splitext")
    WORKING_FOLDER = "os.getcwd pathlib.Path.cwd hydra.utils.get_original_cwd"

    # Commands
    RUN_MAIN = "absl.app.run typer.run"
    CLICK_COMMAND = "click.command click.group"
    CLICK_PASS = "click.pass_context click.pass_obj"
    COMMAND_GROUP = "click.Group typer.Typer"
    TYPER_OPTION = "typer.Option typer.Argument"
    FIRE = "fire.Fire"
    TYRO = "tyro.cli"
    DATACLASS_PARSER = (
        "transformers.HfArgumentParser transformers.hf_argparser.HfArgumentParser "
        "trl.TrlParser trl.commands.cli_utils.TrlParser"
    )

    # Configuration files
    READ_YAML = _in("yaml", _YAML_LOADS) + _in("ruamel.yaml", _YAML_LOADS)
    YAML_READER = "ruamel.yaml.YAML"
    READ_JSON = "json.load json.loads"
    READ_TOML = "tomllib.load tomllib.loads tomli.load tomli.loads toml.load toml.loads"
    ATTRIBUTE_DICT = (
        _in("munch", "Munch munchify Munch.fromDict DefaultMunch.fromDict")
        + "dotmap.DotMap "
        + "easydict.EasyDict addict.Dict box.Box attrdict.AttrDict ml_collections.ConfigDict"
    )
    YACS_NODE = "yacs.config.CfgNode"
    OMEGACONF_LOAD = "omegaconf.OmegaConf.load"
    OMEGACONF_CREATE = _in("omegaconf", "OmegaConf.create OmegaConf.structured DictConfig")
    OMEGACONF_OVERRIDES = _in("omegaconf.OmegaConf", "from_cli from_dotlist")
    OMEGACONF_MERGE = _in("omegaconf.OmegaConf", "merge unsafe_merge")
    OMEGACONF_UPDATE = "omegaconf.OmegaConf.update"
    OMEGACONF_SELECT = "omegaconf.OmegaConf.select"
    OMEGACONF_EXPORT = _in("omegaconf.OmegaConf", "to_container to_object")
    OMEGACONF_REFERENCE = "omegaconf.II omegaconf.SI"
    HYDRA_MAIN = "hydra.main"
    HYDRA_INITIALIZE = _in("hydra", "initialize initialize_config_dir experimental.initialize")
    HYDRA_COMPOSE = "hydra.compose hydra.experimental.compose"
    HYDRA_STORE = "hydra.core.config_store.ConfigStore.instance"
    HYDRA_INSTANTIATE = "hydra.utils.instantiate hydra.utils.call"
    HYDRA_LOCATE = _in("hydra.utils", "get_class get_method get_object")

    # The language
    SUPER = "builtins.super"
    NEW = "builtins.object.__new__"
    EVAL = "builtins.eval"
    GETATTR = "builtins.getattr"
    SETATTR = "builtins.setattr builtins.object.__setattr__"
    DELATTR = "builtins.delattr"
    CALLABLE = "builtins.callable"
    HASATTR = "builtins.hasattr"
    ISINSTANCE = "builtins.isinstance"
    TYPE = "builtins.type"
    VARS = "builtins.vars builtins.globals"
    LEN = "builtins.len"
    NUMBER = _in("builtins", "int float bool min max abs round")
    RANGE = "builtins.range tqdm.trange"
    SEQUENCE = _in("builtins", "list tuple set sorted reversed frozenset") + "collections.deque"
    MAPPING = "builtins.dict collections.OrderedDict collections.defaultdict"
    NAMESPACE = "types.SimpleNamespace argparse.Namespace"
    NAMED_TUPLE = "collections.namedtuple"
    ITER = "builtins.iter itertools.cycle itertools.islice"
    NEXT = "builtins.next"
    ENUMERATE = "builtins.enumerate"
    ZIP = "builtins.zip itertools.zip_longest itertools.product"
    CHAIN = "itertools.chain"
    REPEAT = "itertools.repeat"
    MAP = "builtins.map"
    FILTER = "builtins.filter"
    REDUCE = _in("builtins", "sum any all")
    PARTIAL = "functools.partial"
    FIRST_ARGUMENT = (
        "tqdm.tqdm tqdm.tqdm_notebook rich.progress.track contextlib.closing asyncio.run"
    )
    CAST = "typing.cast typing_extensions.cast"
    METHOD_KIND = (
        _in("builtins", "staticmethod classmethod property")
        + "functools.cached_property functools.singledispatch contextlib.contextmanager"
    )
    CACHE = "functools.cache functools.lru_cache"
    WRAPS = "functools.wraps"
    UPDATE_WRAPPER = "functools.update_wrapper"
    DATACLASS = (
        "dataclasses.dataclass pydantic.dataclasses.dataclass "
        + _in("attr", "s attrs dataclass define frozen mutable")
        + _in("attrs", "define frozen mutable")
    )
    FIELD = "dataclasses.field pydantic.Field attr.ib attr.field attrs.field"
    FACTORY = "attr.Factory attrs.Factory"
    FIELDS_AS_DICT = "dataclasses.asdict"
    REPLACE_FIELDS = "dataclasses.replace"
    NULL_CONTEXT = "contextlib.nullcontext contextlib.suppress omegaconf.open_dict"
    IMPORT_MODULE = "importlib.import_module builtins.__import__"


PERMUTATIONS = frozenset({"shuffle", "permutation", "randperm"})
SELECTIONS = PERMUTATIONS | {"choice"}

_MEANINGS = {name: meaning for meaning in Meaning for name in meaning.value.split()}


# They launch, synchronise or share, or decide what a launch or a worker does.
_ESSENTIAL = (
    Meaning.GET_CONTEXT,
    Meaning.SET_START_METHOD,
    Meaning.SHARING_STRATEGY,
    Meaning.LOCK,
    Meaning.FILE_LOCK,
    Meaning.QUEUE,
    Meaning.PIPE,
    Meaning.SIGNAL,
    Meaning.SHARED_VALUE,
    Meaning.RUNTIME_LOCK,
    Meaning.SHARE_CUDA,
    Meaning.SET_THREADS,
    Meaning.WORKER_INFO,
    Meaning.SEED,
)
_ESSENTIAL_NAMES = frozenset(
    {"share_memory", "share_memory_", "backward", "instantiate", *SHARED_ALLOCATORS}
    | {name.rpartition(".")[2] for each in _ESSENTIAL for name in each.value.split()}
)

# `AutoModel.from_pretrained`, `BertForMaskedLM` and the like, but not TensorFlow's or Flax's.
_TRANSFORMER = re.compile(
    r"transformers\.(?:[a-z0-9_]+\.)*(?!TF[A-Z]|Flax|DataCollator|\w*PreTrainedModel$)"
    r"[A-Z]\w*(?:Model(?:With\w+)?|For[A-Z]\w+)(?:\.from_pretrained|\.from_config)?"
)


@lru_cache(maxsize=1024)
def essential_calls(code: str) -> frozenset[str]:
    """The last names of the calls that a function in this file is always followed for."""
    # Many projects have a `set_seed` of their own, which is judged by what it calls.
    seeders = (name.partition(".") for name in Meaning.SEED_ALL.value.split())
    return _ESSENTIAL_NAMES | {name for package, _, name in seeders if package in code}


def is_listed(name: str) -> bool:
    return name in _MEANINGS


@cache
def meaning_of(name: str) -> Meaning | None:
    """The meaning of the name itself, or else of the longest `prefix.*` that it matches."""
    if name in _MEANINGS:
        return _MEANINGS[name]
    module, _, last = name.rpartition(".")
    if module == "torch.nn" and last[:1].isupper():
        return Meaning.LAYER
    if _TRANSFORMER.fullmatch(name):
        return Meaning.READY_MODEL
    while module:
        if meaning := _MEANINGS.get(f"{module}.*"):
            return meaning
        module = module.rpartition(".")[0]
    return None


ONLY_OBSERVE = ("wandb.watch",)
"""These add hooks to a model, and never call it."""

# On a value of unknown type, these may wait for another process, and those do not.
BLOCKING_METHODS = frozenset({"get", "join", "wait", "recv", "acquire", "result", "is_alive"})
LOGGING_METHODS = frozenset({"debug", "info", "warning", "error", "exception", "add_scalar"})
HARMLESS_METHODS = LOGGING_METHODS | frozenset(
    """
    append extend format items keys values split strip startswith endswith replace lower upper
    astype add_scalars set_postfix set_description
    """.split()
)
# And these change it.
CHANGING_METHODS = frozenset({"update", "append", "extend", "merge_from_file", "merge_from_list"})
# These write files, on a path, a table or an image.
FILE_WRITING_METHODS = frozenset(
    "write_text write_bytes touch unlink rmdir to_csv to_json to_pickle tofile save savefig".split()
)
