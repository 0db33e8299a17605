"""The kinds of machine that a program may run on, as far as its processes can tell them apart."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

FORKSERVER_FROM = (3, 14)
"""The Python version from which Linux no longer forks by default."""


class Platform(Enum):
    LINUX = "linux"
    MACOS = "macos"
    WINDOWS = "windows"
    # These two are Linux, but cannot send CUDA tensors between processes.
    WSL = "wsl"
    JETSON = "jetson"

    @property
    def is_linux(self) -> bool:
        return self not in (Platform.MACOS, Platform.WINDOWS)


class Host(NamedTuple):
    platform: Platform
    forks_by_default: bool


Hosts = frozenset[Host]

ALL_HOSTS: Hosts = frozenset(Host(each, forks) for each in Platform for forks in (True, False))
LINUX_HOSTS: Hosts = frozenset(host for host in ALL_HOSTS if host.platform.is_linux)


def host_with(platform: Platform, version: tuple[int, int], start_method: str) -> Host:
    """`start_method` is the setting, which overrides the platform's own default."""
    if start_method != "any":
        return Host(platform, start_method == "fork")
    return Host(platform, platform.is_linux and version < FORKSERVER_FROM)
