"""Models of library code. Importing a module here registers its handlers."""

from . import (
    channels,
    collections,
    devices,
    flags,
    loaders,
    models,
    optimizers,
    outside,
    pools,
    processes,
    reflection,
    start_methods,
    tensors,
    unknown,
)

__all__ = [
    "channels",
    "collections",
    "devices",
    "flags",
    "loaders",
    "models",
    "optimizers",
    "outside",
    "pools",
    "processes",
    "reflection",
    "start_methods",
    "tensors",
    "unknown",
]
