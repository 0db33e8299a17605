"""What a worker inherits beside its arguments: settings, output and globals."""

import re

import pytest

pytestmark = pytest.mark.executes


def test_every_backend_flag_that_torch_exposes(scenario):
    scenario("settings.backend_flags")


def test_modes_options_filters_and_deleted_variables(scenario):
    assert "RuntimeWarning" not in scenario("settings.process_state")


def test_workers_are_named_as_forked_ones(scenario):
    scenario("settings.process_names")


def test_a_global_generator_among_the_arguments_is_the_workers_own(scenario):
    scenario("inheritance.global_generators_as_arguments")


@pytest.mark.parametrize("method", ["runtime", "fast"])
def test_the_import_runs_in_the_folder_that_the_parent_has_left(scenario, method):
    scenario("inheritance.import_runs_in_the_first_folder", method)


def test_redirected_output_and_logging(scenario):
    assert "swallowed" not in scenario("settings.output")


def test_a_setting_that_cannot_be_pickled_stops_no_other(scenario):
    scenario("settings.cannot_be_carried")


def test_cuda_is_seeded_only_as_the_program_seeded_it(scenario):
    scenario("settings.cuda_seeds_without_a_gpu")


@pytest.mark.parametrize("method", ["runtime", "fast"])
def test_globals_that_the_parent_changed(scenario, method):
    assert "RuntimeWarning" not in scenario("variables.changed", method)


def test_pruned_hooked_and_sparse_models_that_the_parent_changed(scenario):
    assert re.findall(
        r"RuntimeWarning: the tensors of (\S+)|cannot", scenario("models.changed")
    ) == ["__main__.cache"]


def test_a_closure_that_is_no_hook_does_its_set_up_again(scenario):
    scenario("models.set_up_once")


def test_a_model_that_cannot_travel_warns_only_a_worker_that_uses_it_after_a_change(scenario):
    printed = scenario("models.left_behind")
    assert printed.count("the tensors of __main__.locked have changed") == 1


def test_named_tuples_of_libraries_and_arrays_of_objects(scenario):
    scenario("variables.records_of_libraries")


def test_handlers_that_the_parent_has_removed(scenario):
    scenario("settings.removed_handlers")


def test_shared_globals_stay_shared_and_one_with_the_arguments(scenario):
    scenario("variables.sharing")


def test_what_is_not_plain_data_keeps_the_imports_value_and_its_aliases(scenario):
    assert "RuntimeWarning" not in scenario("variables.left_to_the_import")


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        ("too_large", "__main__.LARGE is too large"),
        ("too_many_parts", "__main__.LARGE is too large"),
        ("too_deep", "cannot send the globals"),
        ("cannot_be_loaded", "cannot load the globals"),
    ],
)
def test_a_global_that_cannot_travel_warns_once_and_the_worker_starts(scenario, name, warning):
    assert scenario(f"variables.{name}").count(warning) == 1


def test_guarded_imports_stay_out_and_lambda_tasks_bring_new_values(scenario):
    scenario("variables.guarded_names")


def test_match_objects_travel(scenario):
    scenario("variables.matches")


INSTALLED = """
import torchmp_runtime, library
stage = "imported"

def report():
    print(stage, library.stage)

def main():
    global stage
    stage = library.stage = "running"
    torchmp_runtime.get_context().Process(target=report).start()
"""


def test_an_installed_program_is_carried_and_a_library_is_not(python, tmp_path):
    (tmp_path / "target/library-1.dist-info").mkdir(parents=True)
    (tmp_path / "target/library.py").write_text("stage = 'imported'")
    (tmp_path / "target/app.py").write_text(INSTALLED)
    command = "import sys; sys.path.append('target'); import app; app.main()"
    assert python("-c", command) == "running imported\n"


GUARDED_IMPORT = """
import torchmp_runtime

if __name__ == "__main__":
    import plotting
    with torchmp_runtime.get_context().Pool(1) as pool:
        print(pool.apply(abs, (-1,)))
"""


def test_a_module_that_only_the_guarded_code_imports_stays_out(python, tmp_path):
    (tmp_path / "plotting.py").write_text("class Style: pass\nstyle = Style()\nprint('imported')")
    (tmp_path / "train.py").write_text(GUARDED_IMPORT)
    assert python("train.py") == "imported\n1\n"


MOVES_EARLY = """
import os
import torchmp_runtime

if __name__ == "__main__":
    os.chdir("data")

with open("words.txt") as file:
    print("read", file.read(), flush=True)

if __name__ == "__main__":
    worker = torchmp_runtime.get_context().Process(target=int)
    worker.start()
    worker.join()
"""


def test_the_import_stays_in_the_folder_that_a_guard_has_chosen_for_it(python, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/words.txt").write_text("these")
    (tmp_path / "main.py").write_text(MOVES_EARLY)
    assert python("main.py").count("read these") == 2


DECORATED = """
import contextlib, functools, threading, torch, torchmp_runtime

FIRST, SECOND, THIRD, FOURTH = [], [], [], []

@torch.no_grad()
def first():
    return FIRST

@functools.singledispatch
def second(_):
    return SECOND

@contextlib.contextmanager
def third():
    yield THIRD

NOT_CARRIED = [threading.Lock(), lambda: FOURTH]

def work():
    with third() as found:
        print(first() + second(0) + found + NOT_CARRIED[1]())

if __name__ == "__main__":
    for number, each in enumerate([FIRST, SECOND, THIRD, FOURTH]):
        each.append(number)
    worker = torchmp_runtime.get_context().Process(target=work)
    worker.start()
    worker.join()
"""


def test_a_global_that_a_wrapped_function_only_looks_up_is_carried(python, tmp_path):
    (tmp_path / "main.py").write_text(DECORATED)
    assert "[0, 1, 2, 3]" in python("main.py")
