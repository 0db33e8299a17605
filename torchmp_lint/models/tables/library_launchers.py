"""The launchers of other libraries. Where a call has several rows, the first is its default."""

from __future__ import annotations

from dataclasses import replace

from ...settings.launchers import Form, Launcher, Pickler, Start

_RETURN_IT = "return the result from the task, and keep it: {} sends copies, even of shared memory."
_SPAWN_BY_DEFAULT = 'call `multiprocessing.set_start_method("spawn")` under the main guard.'
_PROBE_LATE = "Even `torch.cuda.is_available()` must wait for the worker."
_PASS_IT = "pass it as an argument: {}'s workers import the module afresh."


def _against_fork(cure: str, place: str) -> dict[str, str]:
    """One thread helps only against the hang of the thread pool."""
    return {
        "TMP1": cure,
        "TMP104": f"{cure} To keep fork, call `torch.set_num_threads(1)` {place}.",
    }


DATA_LOADER = Launcher(
    "torch.utils.data.DataLoader",
    Form.LOADER,
    "dataset, batch_size, shuffle, sampler, batch_sampler, num_workers, collate_fn, pin_memory,"
    " drop_last, timeout, worker_init_fn, multiprocessing_context, generator, *,"
    " persistent_workers",
    target="dataset",
    initializer="worker_init_fn",
    workers="num_workers",
    context="multiprocessing_context",
    daemon=True,
)
"""torch's own, which the loaders of other libraries vary."""

JOBLIB = Launcher(
    "joblib.Parallel",
    Form.EXECUTOR,
    "n_jobs, backend, *, prefer, require, initializer, initargs",
    initializer="initializer",
    initargs="initargs",
    workers="n_jobs",
    runs="the function of each `delayed` call",
    start=Start.FRESH,
    pickler=Pickler.CLOUDPICKLE,
    serial=True,
    signs=("joblib", "sklearn"),
    help={
        "TMP202": 'make it in the task, or use threads: `backend="threading"`.',
        "TMP203": _PASS_IT.format("joblib"),
        "TMP303": f'{_RETURN_IT.format("joblib")} `backend="threading"` uses threads instead.',
        "TMP503": "give each `delayed` call a seed of its own, and make the generator there.",
    },
)
JOBLIB_MULTIPROCESSING = replace(
    JOBLIB,
    when='backend="multiprocessing"',
    start=Start.DEFAULT,
    pickler=Pickler.PICKLE,
    daemon=True,
    help={
        **JOBLIB.help,
        "TMP1": 'drop `backend="multiprocessing"`: the default backend does not fork.',
        "TMP202": 'drop `backend="multiprocessing"` to send functions by value; '
        "make anything else in the task.",
        "TMP207": "start no processes inside the task.",
    },
)

_PROCESS_MAP = Launcher(
    "tqdm.contrib.concurrent.process_map",
    Form.MAP,
    "fn, *iterables, max_workers, mp_context",
    target="fn",
    items="iterables",
    workers="max_workers",
    context="mp_context",
    help={
        "TMP1": _SPAWN_BY_DEFAULT,
        "TMP205": f"drop `mp_context`, and {_SPAWN_BY_DEFAULT} tqdm makes its lock by the default.",
        "TMP202": "define functions at the top level of a module; make anything else in the task.",
    },
)

_SPAWN_MULTIPROCESS = (
    'call `multiprocess.set_start_method("spawn")` under the main guard; '
    "that of `multiprocessing` or torch does not reach this library."
)
_MULTIPROCESS_POOL = Launcher(
    "multiprocess.Pool",
    Form.POOL,
    "processes, initializer, initargs",
    initializer="initializer",
    initargs="initargs",
    workers="processes",
    start=Start.FORK,
    default_of="multiprocess",
    pickler=Pickler.DILL,
    help={"TMP1": _SPAWN_MULTIPROCESS, "TMP303": _RETURN_IT.format("dill")},
)
_MULTIPROCESS_PROCESS = Launcher(
    "multiprocess.Process",
    Form.PROCESS,
    "group, target, name, args, kwargs",
    target="target",
    args="args",
    kwargs="kwargs",
    start=Start.FORK,
    default_of="multiprocess",
    pickler=Pickler.DILL,
    help={"TMP1": _SPAWN_MULTIPROCESS},
)
PATHOS = replace(
    _MULTIPROCESS_POOL,
    call="pathos.pools.ProcessPool",
    signature="nodes, *, initializer, initargs, context",
    workers="nodes",
    context="context",
    zips=True,
)
_P_MAP = Launcher(
    "p_tqdm.p_map",
    Form.MAP,
    "function, *iterables, num_cpus",
    target="function",
    items="iterables",
    workers="num_cpus",
    start=Start.FORK,
    default_of="multiprocess",
    pickler=Pickler.DILL,
    help=_MULTIPROCESS_POOL.help,
)
_BILLIARD_POOL = replace(
    _MULTIPROCESS_POOL,
    call="billiard.Pool",
    default_of="billiard",
    pickler=Pickler.PICKLE,
    daemon=True,
    help={
        "TMP1": 'make the pool from `billiard.get_context("spawn")`.',
        "TMP202": "define functions at the top level of a module; make anything else in the task.",
        "TMP207": "start no processes inside the task, or start them with billiard too.",
        "TMP303": _RETURN_IT.format("billiard"),
    },
)

PEBBLE = Launcher(
    "pebble.ProcessPool",
    Form.EXECUTOR,
    "max_workers, max_tasks, initializer, initargs, context",
    initializer="initializer",
    initargs="initargs",
    workers="max_workers",
    context="context",
    help={
        "TMP1": 'pass `context=multiprocessing.get_context("spawn")`.',
        "TMP202": _PROCESS_MAP.help["TMP202"],
    },
)
_SUBMITIT = Launcher(
    "submitit.AutoExecutor",
    Form.EXECUTOR,
    start=Start.FRESH,
    pickler=Pickler.CLOUDPICKLE,
    help={
        "TMP202": "make it in the job.",
        "TMP203": _PASS_IT.format("submitit"),
        "TMP303": _RETURN_IT.format("submitit"),
        "TMP503": "give each job a seed of its own, and make the generator there.",
    },
)

PANDARALLEL = tuple(
    Launcher(
        f"pandarallel.{name}",
        Form.EXECUTOR,
        "func",
        when="as a method of pandas' tables",
        target="func",
        start=Start.FORK,
        pickler=Pickler.DILL,
        daemon=True,
        signs=(name,),
        help={
            "TMP1": "run the model in the parent, on batches of rows: pandarallel always forks.",
            "TMP207": "use `apply`, or start no processes inside the function.",
            "TMP303": _RETURN_IT.format("dill"),
            "TMP503": "seed from the row that the function is given.",
        },
    )
    for name in ("parallel_apply", "parallel_map", "parallel_applymap")
)

_DATASETS_MAP = Launcher(
    "datasets.Dataset.map",
    Form.EXECUTOR,
    "function, *, fn_kwargs, num_proc",
    target="function",
    kwargs="fn_kwargs",
    workers="num_proc",
    start=Start.FORK,
    default_of="multiprocess",
    pickler=Pickler.DILL,
    signs=("num_proc",),
    help={
        "TMP1": f"drop `num_proc`, or {_SPAWN_MULTIPROCESS}",
        "TMP303": "drop `num_proc`: each worker gets a copy of the function and all that it holds.",
        "TMP503": "pass `with_indices=True`, and seed from the index.",
    },
)
_FROM_GENERATOR = replace(
    _DATASETS_MAP,
    call="datasets.Dataset.from_generator",
    signature="generator, *, gen_kwargs, num_proc",
    when="with a list of several shards",
    target="generator",
    kwargs="gen_kwargs",
    serial=True,
    help={**_DATASETS_MAP.help, "TMP503": "seed from the shard that the generator is given."},
)
_LOAD_DATASET = replace(
    _FROM_GENERATOR,
    call="datasets.load_dataset",
    signature="path, *, num_proc",
    when="with several files",
    target="",
    kwargs="",
    runs="the library's own readers",
)
_TRANSFORMERS_TRAINER = Launcher(
    "transformers.Trainer",
    Form.LOADER,
    "train_dataset, collate_fn, persistent_workers, dataloader_num_workers,"
    " dataloader_multiprocessing_context",
    target="train_dataset",
    runs="the datasets and `data_collator`, in `train`, `evaluate` and `predict`",
    workers="dataloader_num_workers",
    context="dataloader_multiprocessing_context",
    daemon=True,
    help={
        "TMP202": "define the dataset and `data_collator` at the top level of a module, "
        "with nothing open in them, or set `dataloader_num_workers=0`.",
        "TMP501": "keep the dataset and `data_collator` on the CPU; the Trainer moves each batch.",
        "TMP505": "drop `dataloader_persistent_workers`, or keep the value in shared memory.",
        "TMP507": "set `dataloader_persistent_workers=True`, or fill it before `train`.",
    },
)
HF_TRAINERS = tuple(
    replace(_TRANSFORMERS_TRAINER, call=call)
    for call in """
    transformers.Trainer transformers.Seq2SeqTrainer trl.SFTTrainer trl.DPOTrainer trl.RewardTrainer
    """.split()
)

WEB_LOADER = replace(
    DATA_LOADER,
    call="webdataset.WebLoader",
    signature="dataset, batch_size, *, num_workers, collate_fn, pin_memory, worker_init_fn,"
    " multiprocessing_context, persistent_workers",
    runs="the stages of the pipeline that it is given",
)

FROM_DATASETS = Launcher(
    "lightning.LightningDataModule.from_datasets",
    Form.LOADER,
    "train_dataset, val_dataset, test_dataset, predict_dataset, batch_size, num_workers",
    target="train_dataset",
    runs="the dataset of each stage",
    workers="num_workers",
    daemon=True,
)

_NOTEBOOK_LAUNCHER = Launcher(
    "accelerate.notebook_launcher",
    Form.CALL,
    "function, args, num_processes",
    target="function",
    args="args",
    workers="num_processes",
    start=Start.FORK,
    serial=True,
    ranks=True,
    help={
        "TMP1": "move all use of CUDA and autograd into the launched function, "
        "or run a script with `accelerate launch`.",
        "TMP303": "save the weights in the launched function, and load them after it returns.",
    },
)

DDP = Launcher(
    "lightning.Trainer",
    Form.CALL,
    "devices",
    when='strategy="ddp"',
    runs="the hooks of the module, the data module and the callbacks",
    workers="devices",
    start=Start.RERUN,
    pickler=Pickler.PICKLE,
    ranks=True,
    help={
        "TMP1": "touch neither CUDA nor autograd before the launch, "
        'or run a script with `strategy="ddp"`.',
        "TMP202": 'make it in a hook such as `setup`, or use `strategy="ddp"`, '
        "which pickles nothing.",
        "TMP203": 'keep it on the module that is launched, or use `strategy="ddp"`, '
        "which runs the whole script on every rank.",
        "TMP303": "save the weights with `fabric.save`, and load them after `launch` returns.",
    },
)
DDP_SPAWN = replace(
    DDP, when='strategy="ddp_spawn"', start=Start.SPAWN, pickler=Pickler.MULTIPROCESSING
)
DDP_FORK = replace(DDP_SPAWN, when='strategy="ddp_fork" or "ddp_notebook"', start=Start.FORK)
STRATEGIES = (DDP, DDP_SPAWN, DDP_FORK)

_ENVIRONMENT = "what makes each environment, and its `reset` and `step`"
_IN_ENVIRONMENT = {
    "TMP202": "make it inside the function that makes the environment.",
    "TMP203": "set it or register it in the function that makes the environment, or at import.",
    "TMP503": "draw from the environment's own `np_random`, which `reset(seed=...)` seeds.",
}
ASYNC_VECTOR_ENV = Launcher(
    "gymnasium.vector.AsyncVectorEnv",
    Form.CALL,
    "env_fns, shared_memory, copy, context, daemon=True",
    target="env_fns",
    runs=_ENVIRONMENT,
    context="context",
    pickler=Pickler.CLOUDPICKLE,
    daemon="daemon",
    help={
        **_IN_ENVIRONMENT,
        **_against_fork(
            'pass `context="spawn"`, which `make_vec` takes in `vector_kwargs`.',
            "in the function that makes each one",
        ),
        "TMP207": "pass `daemon=False`, or start no processes inside the environment.",
    },
)
_MAKE_VEC = replace(
    ASYNC_VECTOR_ENV,
    call="gymnasium.make_vec",
    signature="id, num_envs=1, vectorization_mode=None, vector_kwargs=None, wrappers=None",
    when='vectorization_mode="async"',
    target="id",
    workers="num_envs",
    context="",
    daemon=True,
)
SUBPROC_VEC_ENV = Launcher(
    "stable_baselines3.common.vec_env.SubprocVecEnv",
    Form.CALL,
    "env_fns, start_method",
    target="env_fns",
    runs=_ENVIRONMENT,
    start=Start.FORKSERVER,
    context="start_method",
    pickler=Pickler.CLOUDPICKLE,
    daemon=True,
    help={
        **_IN_ENVIRONMENT,
        "TMP1": 'drop `start_method="fork"`: the default does not fork the parent.',
        "TMP207": "use `DummyVecEnv`, or start no processes inside the environment.",
    },
)
_MAKE_VEC_ENV = replace(
    SUBPROC_VEC_ENV,
    call="stable_baselines3.common.env_util.make_vec_env",
    signature="env_id, n_envs=1, *, wrapper_class, env_kwargs, vec_env_cls, vec_env_kwargs",
    when="vec_env_cls=SubprocVecEnv",
    target="env_id",
    workers="n_envs",
    context="",
)
TIANSHOU_ENVS = Launcher(
    "tianshou.env.SubprocVectorEnv",
    Form.CALL,
    "env_fns, *, context",
    target="env_fns",
    runs=_ENVIRONMENT,
    context="context",
    pickler=Pickler.CLOUDPICKLE,
    daemon=True,
    help={
        **_IN_ENVIRONMENT,
        **_against_fork(
            _SPAWN_BY_DEFAULT,
            "in the function that makes each environment",
        ),
        "TMP207": "use `DummyVectorEnv`, or start no processes inside the environment.",
    },
)
TIANSHOU_SHARED_ENVS = replace(
    TIANSHOU_ENVS, call="tianshou.env.ShmemVectorEnv", signature="env_fns", context=""
)

RAY = Launcher(
    "ray.remote",
    Form.EXECUTOR,
    runs="tasks, and the methods of actors",
    start=Start.FRESH,
    pickler=Pickler.CLOUDPICKLE,
    help={
        "TMP202": "make it in the task, or in the actor's `__init__`.",
        "TMP203": _PASS_IT.format("Ray"),
        "TMP303": _RETURN_IT.format("Ray"),
        "TMP503": "give each `remote` call a seed of its own, and make the generator there.",
    },
)

RAY_TUNER = replace(
    RAY,
    call="ray.tune.Tuner",
    signature="trainable, *, param_space",
    target="trainable",
    args="param_space",
    runs="a trial: the function, or `setup` and `step` of the class",
)
_RAY_TUNE = replace(
    RAY_TUNER,
    call="ray.tune.run",
    signature="run_or_experiment, *, config",
    target="run_or_experiment",
    args="config",
)
RAY_TRAINER = replace(
    RAY,
    call="ray.train.torch.TorchTrainer",
    signature="train_loop_per_worker, *, train_loop_config, scaling_config",
    target="train_loop_per_worker",
    args="train_loop_config",
    runs="`train_loop_per_worker`",
    ranks=True,
)
_RAY_POOL = replace(
    RAY,
    call="ray.util.multiprocessing.Pool",
    form=Form.POOL,
    signature="processes, initializer, initargs",
    initializer="initializer",
    initargs="initargs",
    workers="processes",
    runs="",
)

GUNICORN = Launcher(
    "gunicorn.wsgi_app",
    Form.CALL,
    when="from a command line or a configuration file",
    runs="`post_fork`, `post_worker_init`, the app's import unless it is preloaded, and handlers",
    workers="workers",
    start=Start.FORK,
    pickler=Pickler.PICKLE,
    signs=("wsgi_app",),
    starts_from=r"^(?:wsgi_app|preload_app) *[:=]",
    makes_app=r"^\w+(?:: *\w+)? *= *(?:\w+\.)?(?:Flask|FastAPI|Starlette|get_\w+gi_application)\(",
    apps=(
        *"Flask( FastAPI( Starlette( sgi_application( start_response".split(),
        # The handlers of these are not known, so their servers are listed.
        *"falcon.A falcon.asgi Bottle( Quart( Sanic( Litestar( Dash( web.Application(".split(),
    ),
    serves=True,
    help={
        **_against_fork(
            "load the model in each worker: drop `--preload`, set `preload_app = False`, or "
            "load it in `post_fork`.",
            "there",
        ),
        "TMP102": "load the model in each worker: drop `--preload`, or load it in `post_fork`. "
        f"{_PROBE_LATE}",
        "TMP105": "make it in a `post_fork` hook, or set `preload_app = False`.",
        "TMP503": "seed the generator in a `post_fork` hook, as `torch.seed()` does.",
        "TMP504": "open the file in a `post_fork` hook, or set `preload_app = False`.",
    },
)
GUNICORN_APPLICATION = replace(
    GUNICORN, call="gunicorn.app.base.BaseApplication", when="", signs=(), starts_from=""
)
UVICORN = Launcher(
    "uvicorn.run",
    Form.CALL,
    "app, *, workers, reload, factory",
    target="app",
    when="or a command line",
    runs="the app's import, its start-up and handlers",
    workers="workers",
    start=Start.SPAWN,
    serial=True,
    serves=True,
    help={"TMP203": "set it up in the app's `lifespan`, which runs in each worker."},
)
_LOAD_IN_CELERY = (
    "load the model at a task's first call or in a receiver of `worker_process_init` (which has "
    '4 seconds by default), or set `worker_pool = "solo"` or `"threads"`.'
)
CELERY = Launcher(
    "celery.Celery",
    Form.CALL,
    when="with the prefork pool",
    runs="`worker_process_init`, `task_prerun`, `before_start` and tasks",
    workers="worker_concurrency",
    start=Start.FORK,
    pickler=Pickler.PICKLE,
    daemon=True,
    serves=True,
    starts_from=r"^(?:(?:@|\w+ *= *)(?:[\w.]+\.task|(?:celery\.)?shared_task)\b"
    r"|\S.*\.register_task\()",
    makes_app=r"^\w+(?:: *\w+)? *= *(?:celery\.)?Celery\(",
    help={
        "TMP1": _LOAD_IN_CELERY,
        "TMP102": f"{_LOAD_IN_CELERY} {_PROBE_LATE}",
        "TMP207": 'start no processes in the task, or set `worker_pool = "solo"` or `"threads"`.',
        "TMP503": "seed the generator in a receiver of `worker_process_init`.",
        "TMP504": "open the file in a receiver of `worker_process_init`.",
    },
)

LIBRARY_LAUNCHERS = (
    JOBLIB,
    JOBLIB_MULTIPROCESSING,
    _PROCESS_MAP,
    _MULTIPROCESS_PROCESS,
    _MULTIPROCESS_POOL,
    PATHOS,
    replace(PATHOS, call="pathos.multiprocessing.ProcessingPool"),
    replace(_MULTIPROCESS_POOL, call="pathos.multiprocessing.Pool"),
    _P_MAP,
    replace(_P_MAP, call="p_tqdm.p_umap"),
    _BILLIARD_POOL,
    Launcher(
        "billiard.Process",
        Form.PROCESS,
        "group, target, name, args, kwargs, daemon",
        target="target",
        args="args",
        kwargs="kwargs",
        start=Start.PLATFORM,
        default_of="billiard",
        pickler=Pickler.PICKLE,
        help={"TMP1": 'make the process from `billiard.get_context("spawn")`.'},
    ),
    PEBBLE,
    _SUBMITIT,
    replace(_SUBMITIT, call="submitit.LocalExecutor"),
    replace(_SUBMITIT, call="submitit.SlurmExecutor"),
    *PANDARALLEL,
    _DATASETS_MAP,
    replace(_DATASETS_MAP, call="datasets.Dataset.filter"),
    _FROM_GENERATOR,
    _LOAD_DATASET,
    *HF_TRAINERS,
    WEB_LOADER,
    replace(DATA_LOADER, call="torchdata.stateful_dataloader.StatefulDataLoader"),
    replace(
        DATA_LOADER,
        call="monai.data.DataLoader",
        signature="dataset, num_workers=0, *, batch_size, shuffle, sampler, batch_sampler,"
        " collate_fn, pin_memory, worker_init_fn, multiprocessing_context, persistent_workers",
    ),
    _NOTEBOOK_LAUNCHER,
    replace(
        _NOTEBOOK_LAUNCHER,
        call="accelerate.debug_launcher",
        signature="function, args, num_processes=2",
        serial=False,
    ),
    *STRATEGIES,
    replace(DDP, call="lightning.cli.LightningCLI", when="with the strategy of its Trainer"),
    FROM_DATASETS,
    *(replace(each, call="lightning.Fabric", runs="what `launch` is given") for each in STRATEGIES),
    ASYNC_VECTOR_ENV,
    _MAKE_VEC,
    replace(
        ASYNC_VECTOR_ENV,
        call="gym.vector.AsyncVectorEnv",
        signature="env_fns, observation_space, action_space, shared_memory, copy, context,"
        " daemon=True",
    ),
    replace(
        _MAKE_VEC,
        call="gym.vector.make",
        signature="id, num_envs=1, asynchronous=True",
        when="asynchronous=True",
        signs=("vector.make",),
    ),
    SUBPROC_VEC_ENV,
    _MAKE_VEC_ENV,
    replace(
        _MAKE_VEC_ENV,
        call="stable_baselines3.common.env_util.make_atari_env",
        signature="env_id, n_envs=1, *, env_kwargs, vec_env_cls, vec_env_kwargs",
    ),
    TIANSHOU_ENVS,
    TIANSHOU_SHARED_ENVS,
    GUNICORN,
    replace(GUNICORN, call="gunicorn.preload_app", signs=("preload_app",)),
    GUNICORN_APPLICATION,
    UVICORN,
    CELERY,
    replace(CELERY, call="celery.shared_task"),
    RAY,
    _RAY_TUNE,
    RAY_TUNER,
    RAY_TRAINER,
    _RAY_POOL,
)
