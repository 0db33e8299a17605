"""Tests of the operating system, and the hosts on which code under them runs."""

from __future__ import annotations

from contextlib import suppress
from functools import cache

from ..settings.hosts import ALL_HOSTS, Hosts, Platform
from .path_conditions import COMPARISONS, Condition, Subject

_VALUES = {
    "sys.platform": ("linux", "darwin", "win32"),
    "os.name": ("posix", "posix", "nt"),
    "platform.system()": ("Linux", "Darwin", "Windows"),
    "platform.uname().system": ("Linux", "Darwin", "Windows"),
    "platform.system().lower()": ("linux", "darwin", "windows"),
}


class _PlatformName(Subject):
    __slots__ = ("values",)

    def __init__(self, linux: str, macos: str, windows: str, *, if_forking: str = "") -> None:
        super().__init__()
        named = {Platform.MACOS: macos, Platform.WINDOWS: windows}
        self.values = {
            host: (host.forks_by_default and if_forking) or named.get(host.platform, linux)
            for host in ALL_HOSTS
        }


DEFAULT_START_METHOD = _PlatformName("forkserver", "spawn", "spawn", if_forking="fork")


@cache
def subject_for(name: str) -> Subject:
    """What stands for the value of a library's name, in every program."""
    return _PlatformName(*_VALUES[name]) if name in _VALUES else Subject()


def names_platform(name: str) -> bool:
    return name in _VALUES


def about_platform(condition: Condition) -> Condition:
    return frozenset(
        predicate for predicate in condition if isinstance(predicate.subject, _PlatformName)
    )


def hosts_where(condition: Condition, hosts: Hosts) -> Hosts:
    """Those of the hosts on which the condition can hold."""
    for subject, op, operand, holds in condition:
        if isinstance(subject, _PlatformName):
            with suppress(TypeError):
                hosts = frozenset(
                    host
                    for host in hosts
                    if bool(COMPARISONS[op](subject.values[host], operand)) == holds
                )
    return hosts
