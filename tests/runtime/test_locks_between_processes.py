"""The locks' guarantees between real processes."""

import os
import re
import sys
import tempfile

import pytest

pytestmark = pytest.mark.executes

# macOS's lockf also exists on Linux, so its path runs here for real.
MACOS = {"LOCKS": "LockfHandle", "STRATEGY": "file_system"}
everywhere = pytest.mark.parametrize("env", [{}, MACOS], ids=["native", "lockf"])


@pytest.mark.parametrize("method", ["fork", "spawn", "fast"])
def test_no_update_is_lost_and_no_read_is_torn(scenario, method):
    scenario("locking.contention", method, 10_000)


@pytest.mark.parametrize("env", [{"STRATEGY": "file_system"}, MACOS], ids=["native", "lockf"])
def test_contention_under_the_file_system_strategy(scenario, env):
    scenario("locking.contention", "fork", 1000, **env)


@everywhere
def test_threads_exclude_each_other(scenario, env):
    scenario("locking.threads", **env)


@pytest.mark.parametrize(
    ("method", "strategy"),
    [("fork", "file_descriptor"), ("forkserver", "file_system"), ("runtime", "file_descriptor")],
)
def test_pool_tasks_find_the_same_lock(scenario, method, strategy):
    scenario("locking.pool", method, STRATEGY=strategy)


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is built on Linux's locks")
@pytest.mark.parametrize("name", ["threads", "waiting_writer"])
def test_the_windows_path_on_a_stand_in_for_kernel32(scenario, name):
    scenario(f"locking.{name}", LOCKS="WindowsHandle", STRATEGY="file_system")


@pytest.mark.parametrize(("env", "kills"), [({}, 100), (MACOS, 20)], ids=["native", "lockf"])
def test_killed_holders_leave_nobody_stuck(scenario, env, kills):
    scenario("locking.killed_holders", kills, **env)


@everywhere
def test_a_forked_child_neither_owns_nor_prolongs_a_lock(scenario, env):
    scenario("locking.killed_holder_with_a_child", **env)


@everywhere
def test_readers_do_not_overtake_a_waiting_writer(scenario, env):
    scenario("locking.waiting_writer", **env)


def test_objects_in_opposite_orders_do_not_deadlock(scenario):
    scenario("locking.opposite_orders")


@everywhere
def test_a_caught_interrupt_leaves_nothing_held(scenario, env):
    scenario("locking.interrupted", **env)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who holds a lock")
@everywhere
def test_a_long_wait_is_reported_once_with_its_holder_and_its_line(scenario, env):
    printed = scenario("locking.long_wait", **env)
    holder = re.search(r"holder (\d+)", printed)[1]
    assert printed.count("has waited") == 1
    assert f"for writing(), behind a process (pid {holder}, reading)." in printed
    assert "The report names this line" in printed


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's locks are merged")
def test_scattered_tensors_take_a_bounded_number_of_system_locks(scenario):
    scenario("locking.scattered", STRATEGY="file_system")


def test_descriptors_and_memory_stay_flat(scenario):
    scenario("locking.flat")


def test_deepcopy_save_and_compile_still_work(scenario):
    scenario("locking.model_is_untouched")


@pytest.mark.parametrize("who", ["parent", "fork"])
def test_nothing_is_left_after_a_normal_exit(scenario, tmp_path, who):
    scenario("locking.tidy", who, LOCK_FOLDER=str(tmp_path))
    assert not list(tmp_path.iterdir())


@everywhere
def test_processes_that_arrive_together_agree_on_one_file(scenario, tmp_path, env):
    scenario("locking.first_to_arrive", LOCK_FOLDER=str(tmp_path), **env)


def test_a_second_lock_file_is_never_used(scenario, tmp_path):
    scenario("locking.stale_listing", LOCK_FOLDER=str(tmp_path))


def test_a_removed_lock_file_is_replaced(scenario, tmp_path):
    scenario("locking.cleaned_away", LOCK_FOLDER=str(tmp_path))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a process as a second user")
def test_another_user_cannot_take_or_replace_the_file(scenario):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o1777)
        scenario("locking.another_user", LOCK_FOLDER=folder)
