"""Calls that start processes and have no row. They are listed, and not followed.

The gate reads this, so it imports nothing of the analysis.
"""

from __future__ import annotations

import re

_BY_PACKAGE = {
    "dask": "LocalCluster Client",
    "detectron2": "launch",
    "horovod": "run",
    "ignite": "Parallel spawn",
    "loky": "get_reusable_executor ProcessPoolExecutor",
    "mpi4py": "MPIPoolExecutor",
    "mpire": "WorkerPool",
    "p_tqdm": "p_imap p_uimap",
    "parmap": "map starmap map_async starmap_async",
    "pebble": "process",
    "tianshou": "RayVectorEnv",
    "torch_xla": "spawn launch",
    "torchrl": "ParallelEnv MultiSyncDataCollector MultiaSyncDataCollector",
}
_OTHERS = frozenset(
    {
        "baselines.common.vec_env.shmem_vec_env.ShmemVecEnv",
        "baselines.common.vec_env.subproc_vec_env.SubprocVecEnv",
        "multiprocessing.managers.BaseManager",
        "multiprocessing.managers.SyncManager",
        "os.forkpty",
        "pty.fork",
        "timm.data.create_loader",
        "timm.data.loader.create_loader",
        "torch.distributed.launcher.api.elastic_launch",
        "torch.distributed.launcher.elastic_launch",
    }
)

WORKER_KEYWORDS = ("num_workers", "num_proc", "nprocs")
"""A library that is given one of these is taken to start processes."""
COUNT_THREADS = ("monai.data.CacheDataset", "monai.data.dataset.CacheDataset")
"""Their `num_workers` is no number of processes."""

_SIGNS = (
    *(each.rpartition(".")[2] for each in _OTHERS if not each.startswith("pty.")),
    *WORKER_KEYWORDS,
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
    return name in _OTHERS or last in _BY_PACKAGE.get(package, "").split()
