"""Calls that start processes and have no row. They are listed, and not followed.

The gate reads this, so it imports nothing of the analysis.
"""

from __future__ import annotations

import re

_BY_PACKAGE = {
    "aiomultiprocess": "Pool Process Worker",
    "colossalai": "launch launch_from_torch launch_from_slurm",
    "dask": "LocalCluster Client",
    "detectron2": "launch",
    "horovod": "init run",
    "ignite": "Parallel spawn",
    "litserve": "LitServer",
    "loky": "get_reusable_executor ProcessPoolExecutor",
    "mmcv": "init_dist",
    "mmengine": "init_dist Runner",
    "mpi4py": "MPIPoolExecutor",
    "mpire": "WorkerPool",
    "p_tqdm": "p_imap p_uimap",
    "parmap": "map starmap map_async starmap_async",
    "pebble": "process",
    "tianshou": "RayVectorEnv",
    "torch_xla": "spawn launch",
    "torchrl": "ParallelEnv MultiSyncDataCollector MultiaSyncDataCollector",
    "vllm": "LLM from_engine_args",
}
_OTHERS = frozenset(
    {
        "anyio.to_process.run_sync",
        "apscheduler.executors.pool.ProcessPoolExecutor",
        "baselines.common.vec_env.shmem_vec_env.ShmemVecEnv",
        "baselines.common.vec_env.subproc_vec_env.SubprocVecEnv",
        "joblib.externals.loky.ProcessPoolExecutor",
        "joblib.externals.loky.get_reusable_executor",
        "mmengine.runner.Runner.from_cfg",
        "multiprocessing.managers.BaseManager",
        "multiprocessing.managers.SyncManager",
        "os.forkpty",
        "pathos.pools.ParallelPool",
        "pqdm.processes.pqdm",
        "pty.fork",
        "ray.serve.run",
        "socketserver.ForkingTCPServer",
        "timm.data.create_loader",
        "timm.data.loader.create_loader",
        "torch.distributed.launcher.api.elastic_launch",
        "torch.distributed.launcher.elastic_launch",
        "torch.distributed.rpc.init_rpc",
        "tornado.process.fork_processes",
    }
)

WORKER_KEYWORDS = ("num_workers", "num_proc", "nprocs")
"""A library that is given one of these is taken to start processes."""
_SEARCHES = "sklearn.model_selection."
"""Its `n_jobs` are joblib's processes, which get the program's estimator. Others may be threads."""
KEYWORDS = (*WORKER_KEYWORDS, "n_jobs")
METHODS = ("start_multi_process_pool",)
"""These start processes, whatever they are called on."""
COUNT_THREADS = ("monai.data.CacheDataset", "monai.data.dataset.CacheDataset")
"""Their `num_workers` is no number of processes."""

_SIGNS = (
    *(each.rpartition(".")[2] for each in _OTHERS if not each.endswith((".fork", ".run"))),
    *KEYWORDS,
    *METHODS,
    "serve.run",
    "sys.executable",
)
# Each begins with a literal, which the regex engine can search for quickly.
_IMPORTS = [
    re.compile(f"{word} (?:{'|'.join([*_BY_PACKAGE, 'pty'])})".encode())
    for word in ("import", "from")
]


def may_be_named_in(data: bytes) -> bool:
    return any(sign.encode() in data for sign in _SIGNS) or any(
        each.search(data) for each in _IMPORTS
    )


def starts_processes(name: str) -> bool:
    package, last = name.partition(".")[0], name.rpartition(".")[2]
    return name in _OTHERS or name in METHODS or last in _BY_PACKAGE.get(package, "").split()


def keywords_of(name: str) -> tuple[str, ...]:
    """Those with which a library's call is asked for processes."""
    return ("n_jobs",) if name.startswith(_SEARCHES) else WORKER_KEYWORDS
