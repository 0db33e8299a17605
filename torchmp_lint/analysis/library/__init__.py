"""Models of library code. Importing a module here registers its handlers."""

from . import (
    channels,
    collections,
    copies,
    devices,
    flags,
    iterators,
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
    "copies",
    "devices",
    "flags",
    "iterators",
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
