"""The built-in launchers. The gate reads them, so this imports nothing of the analysis."""

from __future__ import annotations

from dataclasses import replace

from ...settings.launchers import Form, Launcher, Start
from .library_launchers import DATA_LOADER, LIBRARY_LAUNCHERS

_SPAWN = Launcher(
    "multiprocessing.spawn",
    Form.CALL,
    "fn, args, nprocs=1, join=True, daemon=False",
    target="fn",
    args="args",
    workers="nprocs",
    start=Start.SPAWN,
    daemon="daemon",
    rank=True,
    join="join",
)
_EXECUTOR = Launcher(
    "concurrent.futures.ProcessPoolExecutor",
    Form.EXECUTOR,
    "max_workers, mp_context, initializer, initargs, *, max_tasks_per_child",
    initializer="initializer",
    initargs="initargs",
    workers="max_workers",
    context="mp_context",
)

# `torch.multiprocessing` is spelt `multiprocessing` here: see `names.canonical`.
LAUNCHERS = (
    Launcher(
        "multiprocessing.Process",
        Form.PROCESS,
        "group, target, name, args, kwargs, *, daemon",
        target="target",
        args="args",
        kwargs="kwargs",
        daemon="daemon",
    ),
    Launcher(
        "multiprocessing.Pool",
        Form.POOL,
        "processes, initializer, initargs, maxtasksperchild, context",
        initializer="initializer",
        initargs="initargs",
        workers="processes",
        context="context",
        daemon=True,
    ),
    Launcher("multiprocessing.Manager", Form.MANAGER),
    _SPAWN,
    replace(
        _SPAWN,
        call="multiprocessing.start_processes",
        signature=f"{_SPAWN.signature}, start_method='spawn'",
        context="start_method",
    ),
    _EXECUTOR,
    # The runtime's context has one too.
    replace(_EXECUTOR, call="multiprocessing.ProcessPoolExecutor"),
    Launcher(
        "torch.distributed.init_process_group",
        Form.GROUP,
        "backend, init_method, timeout, world_size, rank",
    ),
    Launcher("torch.distributed.device_mesh.init_device_mesh", Form.GROUP),
    Launcher("torch.distributed.init_device_mesh", Form.GROUP),
    Launcher("deepspeed.init_distributed", Form.GROUP),
    Launcher("deepspeed.initialize", Form.GROUP),
    Launcher("accelerate.Accelerator", Form.GROUP),
    Launcher("accelerate.PartialState", Form.GROUP),
    Launcher("os.fork", Form.FORK, start=Start.FORK),
    DATA_LOADER,
    *LIBRARY_LAUNCHERS,
)
