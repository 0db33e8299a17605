"""What happens when a spawned worker imports the program again."""

import pytest

from .pieces import CONTEXT, GRADIENT, PLAIN_START


@pytest.mark.parametrize("top", ["import sim\nsim.connect()", "name = input()"])
def test_unknown_or_blocking_call_at_import_is_unsafe(poisoned, top):
    made = poisoned("mp.Process(target=gradient).start()", top)
    made.assert_unsafe("TMP101", "make the call")


def test_runtime_that_would_load_torch_before_its_settings_is_unsafe(program):
    made = program(
        """
        import multiprocessing, os
        def main():
            os.environ["OMP_NUM_THREADS"] = "1"
            import torch
            work = lambda: torch.ones(1, requires_grad=True).sum().backward()
            work()
            multiprocessing.Process(target=work).start()
        if __name__ == "__main__":
            main()
        """,
        raw=True,
    )
    made.assert_unsafe("TMP101", "before the environment is set up")


HANDLER = "dict(version=1, handlers=dict(f=dict(filename='train.log', mode='{}')))"


@pytest.mark.parametrize("call", ["fileConfig('log.ini')", f"dictConfig({HANDLER.format('w')})"])
def test_withheld_if_each_import_may_empty_a_log(poisoned, call):
    made = poisoned(PLAIN_START, f"import logging.config\nlogging.config.{call}")
    made.assert_withheld("TMP101", "would write the file")


def test_a_log_that_is_appended_to_may_be_set_up_again(poisoned):
    top = f"import logging.config\nlogging.config.dictConfig({HANDLER.format('a')})"
    assert CONTEXT in poisoned(PLAIN_START, top).fix()


def test_unsafe_if_a_decorator_registers_an_exit_handler(poisoned):
    scratch = "import atexit\n@atexit.register\ndef clean():\n    pass"
    poisoned(PLAIN_START, "import scratch", scratch=scratch).assert_unsafe("TMP101", "scratch.py")


@pytest.mark.parametrize(
    ("top", "main"),
    [
        ("RATE = float(sys.argv[1])", "sys.argv = sys.argv[:1]"),
        ("args = argparse.ArgumentParser().parse_args()", "sys.argv += ['--log']"),
        ("args = argparse.ArgumentParser().parse_args()\ndel sys.argv[1:]", ""),
        ("TOKEN = os.environ['TOKEN']", "del os.environ['TOKEN']"),
        ("args, rest = argparse.ArgumentParser().parse_known_args()\nsys.argv[1:] = rest", ""),
    ],
)
def test_unsafe_if_the_import_reads_arguments_that_are_then_changed(poisoned, top, main):
    made = poisoned(f"{main}\n{PLAIN_START}", f"import argparse, os, sys\n{top}")
    made.assert_unsafe("TMP101", "a worker's import would find")


STAMP = "import logging, os\nSTAMP = time.strftime('%X')\n"


@pytest.mark.parametrize(
    "top",
    [
        f"{STAMP}RUN = os.path.join('runs', STAMP)\nos.makedirs(RUN, exist_ok=True)",
        f"{STAMP}logging.basicConfig(filename=f'{{STAMP}}.log')",
        "import conf, os\nos.makedirs(conf.STAMP, exist_ok=True)",
    ],
)
def test_unsafe_if_the_import_makes_a_path_that_is_named_after_the_time(poisoned, top):
    poisoned(PLAIN_START, top, conf=f"import time\n{STAMP}").assert_unsafe("TMP101", "a new path")


def test_a_folder_of_a_fixed_name_may_be_made_beside_a_clock(poisoned):
    assert CONTEXT in poisoned(PLAIN_START, f"{STAMP}os.makedirs('runs', exist_ok=True)").fix()


@pytest.mark.parametrize(("seed", "is_fixed"), [("", False), (", random_state=0", True)])
def test_a_table_that_the_import_samples_has_to_be_seeded(poisoned, seed, is_fixed):
    top = f"import pandas\nROWS = pandas.read_csv('a').sample(frac=0.8{seed})\n"
    made = poisoned("mp.Process(target=work).start()", f"{top}def work():\n    gradient(ROWS)")
    assert (made.findings()[0].fix is not None) == is_fixed


def test_a_hydra_app_that_reads_at_import_needs_a_runtime_that_knows_the_folder(program):
    made = program(
        """
        import hydra
        LABELS = open("labels.txt").read()

        @hydra.main(version_base="1.1")
        def main(cfg):
            size = 2
            list(DataLoader(range(4), num_workers=1, collate_fn=lambda rows: rows * size))

        if __name__ == "__main__":
            main()
        """,
        torchmp_runtime_dir___init__="",
    )
    made.assert_unsafe("TMP202", "too old to carry the folder")


LATE_ROWS = """
import torch, config

class Rows(torch.utils.data.Dataset):
    def __getitem__(self, index, size={}):
        return size
"""


@pytest.mark.parametrize(
    ("change", "default", "is_safe"),
    [
        ("config.SIZE = 5", "config.SIZE", False),
        ("config.OPTIONS['size'] = 5", "config.OPTIONS['size']", False),
        ("config.SIZE = 5", "config.size()", False),
        ("config.OTHER = 5", "config.SIZE", True),
        ("config.size = 5", "1", True),
    ],
)
def test_unsafe_if_a_late_import_reads_what_the_parent_has_set(program, change, default, is_safe):
    made = program(
        f"""
        import config

        def main(scale):
            {change}
            from rows import Rows
            list(DataLoader(Rows(), num_workers=1, collate_fn=lambda rows: scale))

        if __name__ == "__main__":
            main(2)
        """,
        config="SIZE = 1\nOPTIONS = dict(size=1)\ndef size():\n    return SIZE",
        rows=LATE_ROWS.format(default),
    )
    if is_safe:
        assert CONTEXT in made.fix()
    else:
        made.assert_unsafe("TMP202", "import of")


@pytest.mark.parametrize(("back", "is_safe"), [("from train import RATE", False), ("", True)])
def test_a_worker_may_enter_a_cycle_of_imports_at_its_other_end(program, back, is_safe):
    launch = f"def launch():\n    gradient()\n    {PLAIN_START}"
    work = f"import torch, torch.multiprocessing as mp\n{back}\n{GRADIENT}{launch}"
    main = "if __name__ == '__main__':\n    from train import launch\n    launch()"
    made = program(main, train="RATE = 1\nfrom work import launch", work=work)
    assert made.has_safe_fix("TMP101") == is_safe


@pytest.mark.parametrize(("top", "is_safe"), [("", False), ("import torch", True)])
def test_the_runtime_may_load_torch_before_an_importers_settings(program, top, is_safe):
    main = f"""
        import os
        {top}
        from work import launch
        if __name__ == "__main__":
            os.environ["OMP_NUM_THREADS"] = "1"
            launch()
    """
    work = f"""
        import multiprocessing as mp
        def gradient():
            import torch
            torch.ones(1, requires_grad=True).backward()
        def launch():
            gradient()
            {PLAIN_START}
    """
    assert program(main, raw=True, work=work).has_safe_fix("TMP101") == is_safe
