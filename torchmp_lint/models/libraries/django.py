"""Django, as far as it decides what a server imports before it forks, and what a worker calls."""

from __future__ import annotations

from ...interpreter.heap import entries, sequence
from ...interpreter.invocation import Invocation
from ...interpreter.machine import Machine
from ...timeline.facts import EnvironmentVariable, LibraryGlobal
from ...timeline.values import NONE, TRUE, Class, Scope, Value, known, objects
from ..registry import function
from ..tables.calls import Meaning
from .servers import imported

_IS_SET_UP = LibraryGlobal("django.apps.ready")


def settings(m: Machine) -> Value:
    return imported(m, known(m.setting(EnvironmentVariable("DJANGO_SETTINGS_MODULE"))))


@function(Meaning.DJANGO_SETUP)
def set_up(m: Machine, call: Invocation | None = None) -> None:
    """Each installed app's configuration and models are imported, and its `ready` is called."""
    if m.setting(_IS_SET_UP) is not None:
        return
    m.configure(_IS_SET_UP, TRUE)
    for module in objects(settings(m)):
        for key, value in module.attrs.items():
            if str(key).isupper():
                m.configure(LibraryGlobal(f"django.conf.settings.{key}"), value)
    configs: list[Class] = []
    for listed in objects(m.attribute(settings(m), "INSTALLED_APPS")):
        for _, name in entries(m, listed):
            package = str(known(name)).partition(".apps.")[0]
            if m.index.graph.may_be_local(package):
                for module in objects(imported(m, f"{package}.apps")):
                    classes = (each for each in module.attrs.values() if isinstance(each, Class))
                    configs += [each for each in classes if each.find("ready")]
                imported(m, f"{package}.models")
    for config in configs:
        m.call_method(m.call(config), "ready")


@function(Meaning.DJANGO_APP)
def _application(m: Machine, call: Invocation) -> Value:
    set_up(m)
    app = m.data()
    app.maker = "django"
    return app


def views(m: Machine) -> Value:
    """The URLs, and so the views, are imported at a worker's first request."""
    return _patterns(m, m.attribute(settings(m), "ROOT_URLCONF"))


def _patterns(m: Machine, source: Value) -> Value:
    module = imported(m, known(source)) if isinstance(known(source), str) else source
    return module.attrs.get("urlpatterns", NONE) if isinstance(module, Scope) else module


@function(Meaning.DJANGO_URL)
def _url(m: Machine, call: Invocation) -> Value:
    """A pattern is a list of its views."""
    if call.last_name == "include":
        return _patterns(m, call.get(0, "arg") or NONE)
    return sequence(m, [call.get(1, "view") or NONE])
