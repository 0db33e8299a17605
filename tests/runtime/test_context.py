"""The context: fork's meaning, spawn's safety."""

import multiprocessing
import sys

import pytest

import torchmp_runtime

pytestmark = pytest.mark.executes
both = pytest.mark.parametrize("method", ["runtime", "fast"])
linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the forkserver")


@pytest.mark.parametrize("method", ["fork", "fast"])
def test_arguments_mean_what_they_mean_under_fork(scenario, method):
    scenario("arguments.as_under_fork", method)


def test_backward_into_the_parents_graph_raises(scenario):
    scenario("arguments.graph_stays_behind")


def test_a_patched_method_that_cannot_travel_is_dropped_with_a_warning(scenario):
    assert "without its patch" in scenario("arguments.patch_that_cannot_travel")


def test_an_unpicklable_argument_is_named(scenario):
    scenario("arguments.unpicklable")


def test_locks_and_proxies_outlive_the_parents_reference(scenario):
    printed = scenario("arguments.parent_lets_go")
    assert "used the lock 7" in printed
    assert "used the lock None" in printed


def test_a_worker_inherits_generators_and_settings(scenario):
    scenario("inheritance.state", "fast")


def test_a_thread_count_set_after_the_imports_is_for_the_workers(scenario):
    scenario("inheritance.threads_from_the_environment", "runtime")


def test_the_default_start_method_stays_unset(scenario):
    scenario("inheritance.default_stays_unset", "runtime", "fast")


@both
def test_pools_and_executors(scenario, method):
    scenario("launches.pools", method)


@both
def test_data_loader(scenario, method):
    scenario("launches.loader", method)


def test_a_workers_own_loader_still_forks(scenario):
    scenario("launches.nested_loader")


def test_process_subclasses(scenario):
    scenario("launches.subclasses")


def test_locks_queues_pipes_values_and_managers(scenario):
    scenario("launches.primitives")


def test_definitions_travel_by_name_if_importable_and_else_by_value(scenario):
    scenario("launches.definitions")


def test_workers_start_clean_after_parallel_work_and_backward(scenario):
    scenario("launches.after_parallel_work")


def test_the_executor_refuses_another_context():
    with pytest.raises(ValueError, match="drop mp_context"):
        torchmp_runtime.get_context().ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


@linux
def test_fast_has_its_own_server_that_never_imports_the_script(scenario):
    scenario("fast.private_server")


@linux
def test_fast_notices_a_new_environment_or_stdout(scenario):
    scenario("fast.changed_surroundings")


@linux
def test_fast_workers_get_the_current_limits(scenario):
    scenario("fast.changed_limits")


@linux
def test_fast_works_under_a_long_tmpdir(scenario, tmp_path):
    folder = tmp_path / ("long" * 30)
    folder.mkdir()
    scenario("fast.long_temporary_folder", TMPDIR=str(folder))


@linux
def test_fast_workers_outlive_a_killed_server(scenario):
    scenario("fast.killed_server")


@linux
def test_fast_sends_600_shared_tensors(scenario):
    assert "received 300" in scenario("fast.many_tensors")


@linux
def test_fast_works_in_a_forked_child(scenario):
    scenario("fast.from_a_forked_child")


@pytest.mark.parametrize("reason", ["api", "darwin"])
def test_fast_falls_back_to_spawn(scenario, reason):
    scenario("fast.without_a_forkserver", reason)


def test_a_main_module_that_has_been_reset_starts_workers(python):
    code = """
import torchmp_runtime
del __spec__
worker = torchmp_runtime.get_context().Process(target=print, args=("started",))
worker.start()
worker.join()
"""
    assert "started" in python("-c", code)
