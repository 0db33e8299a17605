"""The processes that libraries start. `make test-libraries` runs such programs for real."""

import subprocess
import sys
import textwrap

import pytest

import torchmp_lint
from torchmp_lint.driver.indexing import gate_for
from torchmp_lint.settings.schema import Settings

CONVOLVE = """
net = nn.Conv2d(3, 8, 3).requires_grad_(False)

def score(*args, **kwargs):
    return net(torch.ones(1, 3, 8, 8)).sum().item()
"""
FILL = """
def fill(table, row):
    table[row] = 1.0
"""
IMPORTS = """
import asyncio, billiard, joblib, multiprocess, p_tqdm, pathos, pebble, ray, submitit
from concurrent.futures import ProcessPoolExecutor
from joblib import Parallel, delayed
from tqdm.contrib.concurrent import process_map
"""


def findings(program, top, guarded, **others):
    body = textwrap.indent(textwrap.dedent(guarded), "    ")
    return program(f'{IMPORTS}{top}\nif __name__ == "__main__":\n{body}\n', **others).findings()


def codes(program, top, guarded, **others):
    return [each.code for each in findings(program, top, guarded, **others)]


@pytest.mark.parametrize(
    ("launch", "cure"),
    [
        ('Parallel(2, "multiprocessing")(delayed(score)(n) for n in range(4))', "backend="),
        (
            'with joblib.parallel_config("multiprocessing", n_jobs=2):\n'
            "    Parallel()([delayed(score)()])",
            "backend=",
        ),
        ("process_map(score, range(4), max_workers=1)", "set_start_method"),
        ("multiprocess.Pool(2).map(score, range(4))", "multiprocess.set_start_method"),
        ("p_tqdm.p_map(score, range(4))", "multiprocess.set_start_method"),
        ("multiprocess.Process(target=score).start()", "multiprocess.set_start_method"),
        ("pathos.pools.ProcessPool(2).amap(score, [1], [2]).get()", "multiprocess.set_start"),
        ("pathos.multiprocessing.ProcessingPool(2).pipe(score)", "multiprocess.set_start"),
        ("billiard.Pool(2).apply(score)", "billiard.get_context"),
        ("pebble.ProcessPool(2).map(score, range(4), timeout=9).result()", "context="),
        ("pebble.ProcessPool(2).schedule(score, args=(1,))", "context="),
        ("rows.map(score, num_proc=1)", "num_proc"),
        ('mp.set_start_method("spawn")\nrows.filter(score, num_proc=2)', "num_proc"),
    ],
)
def test_a_library_that_forks_hangs_and_the_help_is_its_own(program, launch, cure):
    [finding] = findings(program, CONVOLVE, f"score()\n{launch}")
    assert finding.code == "TMP104" and cure in finding.help
    assert finding.fix is None


@pytest.mark.parametrize(
    "launch",
    [
        "Parallel(2)(delayed(score)(n) for n in range(4))",
        'Parallel(1, "multiprocessing")(delayed(score)(n) for n in range(4))',
        'Parallel(backend="multiprocessing")(delayed(score)(n) for n in range(4))',
        'with joblib.parallel_config("multiprocessing"):\n    pass\n'
        "Parallel(2)([delayed(score)()])",
        'mp.set_start_method("spawn"); process_map(score, range(4))',
        'multiprocess.get_context("spawn").Pool(2).map(score, range(4))',
        'multiprocess.set_start_method("spawn")\nrows.map(score, num_proc=2)',
        "rows.map(score, num_proc=None)",
        "rows.map(score)",
        "ray.get(ray.remote(score).remote())",
    ],
)
def test_a_library_that_does_not_fork_does_not_hang(program, launch):
    assert codes(program, CONVOLVE, f"score()\n{launch}") == []


@pytest.mark.parametrize(
    ("launch", "found"),
    [
        ("Parallel(n_jobs=-1)(delayed(fill)(table, n) for n in range(2))", ["TMP303"]),
        ("multiprocess.Pool(2).starmap(fill, [(table, n) for n in range(2)])", ["TMP303"]),
        ("pathos.pools.ProcessPool(2).map(fill, [table] * 2, range(2))", ["TMP303"]),
        ("ray.get([ray.remote(fill).remote(table, n) for n in range(2)])", ["TMP303"]),
        ("ray.get(ray.remote(fill).options(num_cpus=1).remote(ray.put(table), 0))", ["TMP303"]),
        ('Parallel(2, prefer="threads")(delayed(fill)(table, n) for n in range(2))', []),
        ('Parallel(2, require="sharedmem")(delayed(fill)(table, n) for n in range(2))', []),
        ("job = multiprocess.Process(target=fill, args=(table, 0))\njob.start()\njob.join()", []),
        ("process_map(fill, [table] * 2, range(2))", []),
    ],
)
def test_shared_memory_sent_by_value_is_a_copy(program, launch, found):
    guarded = f"table = torch.zeros(2).share_memory_()\n{launch}\nprint(table.sum())"
    assert codes(program, FILL, guarded) == found


def test_copies_neither_race_nor_refuse_a_graph(program):
    top = """
def trial(net):
    loss = net(torch.ones(2)).sum()
    loss.backward()
    torch.optim.SGD(net.parameters()).step()
    return loss
"""
    guarded = """
        net = nn.Linear(2, 1).share_memory()
        print(Parallel(2)(delayed(trial)(net) for _ in range(4)))
    """
    assert codes(program, top, guarded) == []


@pytest.mark.parametrize(
    ("launch", "found"),
    [
        ("Parallel(2)([delayed(lambda: 1)()])", []),
        ('Parallel(2, "multiprocessing")([delayed(lambda: 1)()])', ["TMP202"]),
        ("Parallel(2)([delayed(print)(threading.Lock())])", ["TMP202"]),
        ("Parallel(2)([delayed(print)(open('rows.txt'))])", []),
        ("Parallel(2)([delayed(print)(open('rows.txt', 'w'))])", ["TMP202"]),
        ("Parallel(2)([delayed(print)(open('rows.txt', 'rb'))])", ["TMP202"]),
        ("import h5py\nParallel(2)([delayed(print)(h5py.File('rows.h5'))])", ["TMP202"]),
        ("multiprocess.Pool(2).map(lambda row: row, range(2))", []),
        ("process_map(lambda row: row, range(2))", ["TMP202"]),
    ],
)
def test_each_pickler_refuses_its_own(program, launch, found):
    assert codes(program, "import threading", launch) == found


SETTINGS = """
LIMITS = {"top": 0}

def read():
    return LIMITS["top"]

def read_from(limits):
    return limits["top"]
"""


@pytest.mark.parametrize(
    ("target", "found"),
    [
        ("settings.read", ["TMP203"]),
        ("lambda: settings.LIMITS['top']", ["TMP203"]),
        ("lambda: LIMITS['top']", []),
        ("own", []),
    ],
)
@pytest.mark.parametrize("launch", ["Parallel(2)([delayed({})()])", "ray.remote({}).remote()"])
def test_a_fresh_worker_has_the_globals_of_the_script_only(program, launch, target, found):
    text = f"""{IMPORTS}
import settings
from settings import LIMITS

def own():
    return settings.read_from(LIMITS)

LIMITS["top"] = 3
{launch.format(target)}
"""
    assert [each.code for each in program(text, settings=SETTINGS).findings()] == found


def test_an_actor_keeps_what_its_constructor_made(program):
    top = """
import numpy as np

@ray.remote(num_cpus=1)
class Explorer:
    def __init__(self, given):
        self.given, self.own = given, np.random.default_rng()

    def act(self):
        print(self.own.random(), torch.rand(1))
        return self.given.random()  # expect: TMP503

generator = np.random.default_rng(0)
explorers = [Explorer.remote(generator) for _ in range(2)]
print(ray.get([each.act.remote() for each in explorers]))
"""
    program(IMPORTS + top).assert_as_marked()


@pytest.mark.parametrize(("executor", "found"), [("pool", ["TMP402"]), ("None", [])])
def test_the_event_loop_submits_to_the_executor_that_it_is_given(program, executor, found):
    top = f"""
def embed():
    return nn.Linear(2, 2)(torch.ones(2))

async def main(pool):
    loop = asyncio.get_running_loop()
    print(await asyncio.gather(*[loop.run_in_executor({executor}, embed) for _ in range(2)]))
"""
    assert codes(program, top, "asyncio.run(main(ProcessPoolExecutor(2)))") == found


@pytest.mark.parametrize(
    ("outer", "found"),
    [("billiard.Pool(2)", ["TMP207"]), ("multiprocess.Pool(2)", [])],
)
def test_only_a_daemon_that_the_standard_library_sees_may_have_no_children(program, outer, found):
    top = "def count():\n    return len(list(DataLoader(torch.ones(4), num_workers=1)))\n"
    assert codes(program, top, f"{outer}.apply(count)") == found


NOISY = """
import gymnasium as gym
import numpy as np
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

class Noisy(gym.Env):
    def step(self, action):
        return np.random.normal()
"""


@pytest.mark.parametrize(
    ("launch", "found"),
    [
        ("gym.vector.AsyncVectorEnv([Noisy for _ in range(2)])", ["TMP503"]),
        ("gym.vector.AsyncVectorEnv([lambda: Monitor(Noisy())] * 4)", ["TMP503"]),
        ("gym.vector.AsyncVectorEnv([Noisy])", []),
        ('gym.vector.AsyncVectorEnv([lambda: Noisy()] * 2, context="spawn")', []),
        ("SubprocVecEnv([lambda: Noisy(), lambda: Noisy()])", []),
        ('SubprocVecEnv([lambda: Noisy(), lambda: Noisy()], "fork")', ["TMP503"]),
        (
            "make_vec_env(Noisy, 2, vec_env_cls=SubprocVecEnv,"
            ' vec_env_kwargs={"start_method": "fork"})',
            ["TMP503"],
        ),
        ("make_vec_env(Noisy, 2, vec_env_cls=DummyVecEnv)", []),
    ],
)
def test_forked_environments_repeat_a_global_generator(program, launch, found):
    assert codes(program, NOISY, launch) == found


@pytest.mark.parametrize(
    ("options", "found"),
    [("dataloader_num_workers=2", ["TMP502"]), ("dataloader_num_workers=0", []), ("", [])],
)
@pytest.mark.parametrize("cls", ["Trainer", "Tuned"])
def test_the_trainer_of_transformers_does_not_shard_between_workers(program, cls, options, found):
    top = """
from transformers import Trainer, TrainingArguments

class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        yield from range(4)

class Tuned(Trainer):
    def __init__(self, **options):
        super().__init__(**options)
"""
    guarded = f'{cls}(args=TrainingArguments("out", {options}), train_dataset=Stream()).train()'
    assert codes(program, top, guarded) == found


@pytest.mark.parametrize(
    ("code", "calls"),
    [
        ("import numpy\nTrainer().run(map(remote, array))", set()),
        ("from datasets import load_dataset\nrows.map(clean)", set()),
        ("rows.map(clean, num_proc=2)", {"map"}),
        ("import pytorch_lightning as pl\npl.Trainer()", {"Trainer"}),
        ("import os, ray\n@ray.remote\ndef task(): ...", {"remote"}),
    ],
)
def test_a_common_word_is_a_launch_only_where_its_library_shows(code, calls):
    assert gate_for(Settings()).library_calls(code.encode()) == calls


TRIALS = """
from ray import tune
from ray.train.torch import TorchTrainer

def trial(config, extra=None):
    list(DataLoader([1], num_workers=config["workers"], collate_fn=lambda rows: rows))
"""
TRIAL_CLASS = """
class Trial(tune.Trainable):
    def setup(self, config, extra=None):
        self.config = config

    def step(self):
        trial(self.config)
"""


@pytest.mark.parametrize(
    "launch",
    [
        "tune.run(trial, config=SPACE)",
        "tune.run(tune.with_parameters(Trial, extra=1), config=SPACE)",
        "tune.Tuner(Trial, param_space=SPACE).fit()",
        "tune.Tuner(tune.with_resources(tune.with_parameters(trial), {}), param_space=SPACE).fit()",
        "TorchTrainer(trial, train_loop_config=SPACE).fit()",
        "tune.Tuner(TorchTrainer(trial, train_loop_config=SPACE)).fit()",
        "ray.util.multiprocessing.Pool(2).map(trial, [SPACE])",
    ],
)
@pytest.mark.parametrize(("workers", "found"), [("tune.choice([2, 4])", ["TMP202"]), ("0", [])])
def test_rays_workers_run_the_trial_with_its_configuration(program, launch, workers, found):
    top = TRIALS + TRIAL_CLASS * ("Trial" in launch)
    made = program(f"{IMPORTS}{top}\nSPACE = {{'workers': {workers}}}\n{launch}\n")
    report = torchmp_lint.check(made.folder, isolated=True)
    assert ([each.code for each in report.findings], report.unfollowed) == (found, ())


def test_a_training_loop_of_ray_may_take_no_configuration(program):
    assert codes(program, TRIALS, "TorchTrainer(lambda: trial({'workers': 2})).fit()") == ["TMP202"]


def test_what_a_trial_is_given_must_be_picklable(program):
    top = "import threading\nfrom ray import tune\ndef trial(config, lock): ..."
    launch = "tune.run(tune.with_parameters(trial, lock=threading.Lock()))"
    assert codes(program, top, launch) == ["TMP202"]


def test_one_job_by_default_is_a_near_miss(program):
    made = program(f"""{IMPORTS}{FILL}
import argparse, threading
parser = argparse.ArgumentParser()
parser.add_argument("--jobs", type=int, default=1)
Parallel(parser.parse_args().jobs)(delayed(fill)({{0: threading.Lock()}}, n) for n in range(2))
""")
    report = torchmp_lint.check(made.folder, isolated=True)
    [near_miss] = report.near_misses
    assert (report.findings, report.unfollowed, near_miss.code) == ((), (), "TMP202")
    assert near_miss.message.endswith("when n_jobs is above 1 (it defaults to 1)")


@pytest.mark.parametrize(("option", "found"), [("", []), ("dataloader_num_workers=2", ["TMP201"])])
def test_a_trainers_own_loader_has_the_workers_of_its_arguments(program, option, found):
    made = program(f"""
        import datasets, transformers

        class Own(transformers.Trainer):
            def get_train_dataloader(self):
                rows = self._remove_unused_columns(self.train_dataset.shard(2, 0))
                return DataLoader(rows, num_workers=self.args.dataloader_num_workers)

        rows = datasets.Dataset.load_from_disk("rows")
        Own(args=transformers.TrainingArguments({option}), train_dataset=rows).train()
        """)
    report = torchmp_lint.check(made.folder, isolated=True)
    assert ([each.code for each in report.findings], report.unfollowed) == (found, ())


@pytest.mark.parametrize(
    ("made", "found", "near_misses"),
    [
        ("Settings(dataloader_num_workers=2)", ["TMP502"], []),
        ("Settings()", [], []),
        (
            "transformers.HfArgumentParser(Settings).parse_args_into_dataclasses()[0]",
            [],
            ["TMP502"],
        ),
    ],
)
def test_a_dataclass_inherits_the_trainers_arguments(program, made, found, near_misses):
    made = program(f"""
        import dataclasses, transformers

        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self):
                yield from range(4)

        @dataclasses.dataclass
        class Settings(transformers.TrainingArguments):
            length: int = 512

        if __name__ == "__main__":
            transformers.Trainer(args={made}, train_dataset=Stream()).train()
        """)
    report = torchmp_lint.check(made.folder, isolated=True)
    assert [each.code for each in report.findings] == found
    assert [each.code for each in report.near_misses] == near_misses


@pytest.mark.parametrize(
    ("launch", "found"),
    [
        ('gym.vector.make("Pong", 2)', ["TMP201"]),
        ('gym.vector.make("Pong", 2, asynchronous=False)', []),
        ('gymnasium.make_vec("Pong", 2, gymnasium.VectorizeMode.ASYNC)', ["TMP201"]),
        ('gymnasium.make_vec("Pong", 2, gymnasium.VectorizeMode.SYNC)', []),
    ],
)
def test_each_way_to_ask_for_environments_in_processes(program, launch, found):
    assert [each.code for each in program(f"import gym, gymnasium\n{launch}").findings()] == found


@pytest.mark.parametrize(
    ("launch", "expected"),
    [
        ("pebble.ProcessPool().submit(fill, 60, {}, 0)", []),
        ("pebble.ProcessPool().submit(fill, {}, 0)", ["TMP206"]),
        ("pebble.ProcessPool().schedule(fill, ({},), dict(row=0), timeout=60)", []),
        ("pebble.ProcessPool().schedule(lambda: 1)", ["TMP202"]),
        ('submitit.AutoExecutor("jobs").submit(lambda: 1).result()', []),
        ('submitit.AutoExecutor("jobs").map_array(fill, [{}], [0])[0].result()', []),
        (
            "table = torch.zeros(2).share_memory_()\n"
            'jobs = submitit.AutoExecutor("jobs").map_array(fill, [table] * 2, range(2))\n'
            "[job.result() for job in jobs]\nprint(table)",
            ["TMP303"],
        ),
    ],
)
def test_pebble_and_submitit_take_tasks_in_their_own_ways(program, launch, expected):
    assert codes(program, FILL, launch) == expected


def test_a_stateful_loader_is_a_loader(program):
    top = """
from torchdata.stateful_dataloader import StatefulDataLoader

class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        yield 1

def load():
    return StatefulDataLoader(Stream(), num_workers=2)
"""
    assert codes(program, top, "list(load())") == ["TMP502"]


@pytest.mark.parametrize(("method", "expected"), [("reset", ["TMP503"]), ("set_random_state", [])])
def test_monais_loader_seeds_what_can_be_seeded(program, method, expected):
    top = f"""
import monai, numpy

class Crops(Dataset):
    rng = numpy.random.default_rng(0)
    def {method}(self, seed):
        self.rng = numpy.random.default_rng(seed)
    def __getitem__(self, index):
        return self.rng.random()
"""
    assert codes(program, top, "list(monai.data.DataLoader(Crops(), num_workers=2))") == expected


@pytest.mark.parametrize(
    "arguments",
    ['Arguments("out")', 'transformers.TrainingArguments("out").set_dataloader(num_workers=2)'],
)
def test_other_ways_to_give_a_trainer_workers(program, arguments):
    top = """
import dataclasses, transformers
from trl.trainer.sft_trainer import SFTTrainer

@dataclasses.dataclass
class Arguments(transformers.TrainingArguments):
    dataloader_num_workers: int = 2
"""
    made = f"SFTTrainer(args={arguments}, train_dataset=[1], data_collator=lambda rows: rows)"
    assert codes(program, top, f"{made}.train()") == ["TMP202"]


@pytest.mark.parametrize(
    "part", ["[:8]", ".shuffle()[8:]", "[torch.arange(8)]", ".index_select([1])"]
)
@pytest.mark.parametrize(("changed", "found"), [("whole", ["TMP202"]), ("whole[:2]", [])])
def test_a_part_of_a_dataset_of_graphs_is_a_copy_of_it(program, part, changed, found):
    made = program(f"""
        import torch_geometric

        class Graphs(torch_geometric.data.InMemoryDataset):
            def get(self, index): ...

        if __name__ == "__main__":
            whole = Graphs()
            {changed}.scale = lambda x: x
            list(torch_geometric.loader.DataLoader(whole{part}, num_workers=2))
    """)
    report = torchmp_lint.check(made.folder, isolated=True)
    assert ([each.code for each in report], report.unfollowed, report.guessed) == (found, (), ())


def test_a_ready_made_dataset_of_graphs_pickles_its_transform(program):
    program("""
        from torch_geometric.datasets import TUDataset

        if __name__ == "__main__":
            graphs = TUDataset("data", "MUTAG", transform=lambda graph: graph).shuffle()
            list(DataLoader(graphs[:8], num_workers=2))  # expect: TMP202
    """).assert_as_marked()


GRAPHS = """
    import library, torch_geometric

    class Graphs({bases}torch_geometric.data.InMemoryDataset):
        def __init__(self, transform=None, source=None):
            self.source = source
            super().__init__("data", transform)

        def process(self):
            self.source = None

    if __name__ == "__main__":
        whole = Graphs({given})
        bare = whole[:2]
        bare.transform = None
        for i in range(9):
            list(DataLoader({loaded}, num_workers=2))
"""


@pytest.mark.parametrize(
    ("bases", "given", "loaded", "found"),
    [
        ("", "lambda graph: graph", "whole", ["TMP202"]),
        ("", "lambda graph: graph", "bare", []),
        ("", "lambda graph: graph", "whole[i]", []),
        ("", "source=open('a')", "whole", []),
        ("library.Mixin, ", "lambda graph: graph", "whole", []),
    ],
)
def test_what_a_dataset_of_graphs_still_holds(program, bases, given, loaded, found):
    made = program(GRAPHS.format(bases=bases, given=given, loaded=loaded))
    assert [each.code for each in made.findings()] == found


RETURNING = """
import joblib, ray

def fit(model):
    model(torch.ones(2)).sum().backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    return model.state_dict()

model = nn.Linear(2, 1)
{}
print(model(torch.ones(2)))
"""


@pytest.mark.parametrize(("keeping", "found"), [("", ["TMP303"]), ("kept = ", [])])
@pytest.mark.parametrize(
    "launch",
    [
        "{}joblib.Parallel(2)(joblib.delayed(fit)(each) for each in [model])",
        "{}ray.get(ray.remote(fit).remote(model))",
    ],
)
def test_a_result_that_the_parent_drops_brings_no_weights_back(program, launch, keeping, found):
    made = program(RETURNING.format(launch.format(keeping)))
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(
    ("order", "found"),
    [("worker.join(); rows.get()", ["TMP404"]), ("rows.get(); worker.join()", [])],
)
@pytest.mark.parametrize("library", ["multiprocess", "billiard"])
def test_another_librarys_queue_fills_too_but_sends_copies(program, library, order, found):
    made = program(f"""
        import {library} as multiprocess

        def work(rows):
            for _ in range(100):
                rows.put(torch.ones(2, requires_grad=True).cuda() * 2)

        if __name__ == "__main__":
            rows = multiprocess.Queue()
            worker = multiprocess.Process(target=work, args=(rows,))
            worker.start()
            {order}
    """)
    assert [each.code for each in made.findings()] == found


def test_make_vec_runs_its_wrappers_in_the_workers(program):
    made = program("""
        import gymnasium

        def wrap(env):
            env.scale = torch.ones(1).cuda()
            return env

        if __name__ == "__main__":
            gymnasium.make_vec("Pong", 2, "async", wrappers=[wrap])
    """)
    assert [each.code for each in made.findings()] == ["TMP102"]


@pytest.mark.parametrize(
    "launch",
    [
        "task = ray.remote(fit).remote(model)\nray.get(task)\nray.remote(print).remote(task)",
        "mp.get_context('fork').Pool(2).apply_async(fit, [nn.Linear(2, 1)], {}, print).get()",
        "ray.get(ray.remote(fit).remote(model))\nprint(model(torch.ones(2)))\n"
        "model.load_state_dict(ray.get(ray.remote(fit).remote(model)))",
        "print(ray.get(ray.put(model)))",
    ],
)
def test_a_result_may_come_back_in_another_way(program, launch):
    assert "TMP303" not in [each.code for each in program(RETURNING.format(launch)).findings()]


@pytest.mark.parametrize(
    ("option", "is_near_miss"), [("", False), (", default=None", True), (", required=True", False)]
)
def test_a_num_proc_that_defaults_to_none_is_a_near_miss(program, option, is_near_miss):
    [finding] = program(f"""
        import argparse, datasets

        parser = argparse.ArgumentParser()
        parser.add_argument("--procs", type=int{option})
        torch.ones(1).cuda()
        rows = datasets.load_from_disk("rows")
        rows.map(lambda row: torch.ones(1).cuda(), num_proc=parser.parse_args().procs)
    """).findings(strict=True)
    assert finding.near_miss == finding.message.endswith("(it defaults to None)") == is_near_miss


@pytest.mark.parametrize(("device", "found"), [("cuda", ["TMP501"]), ("cpu", [])])
def test_a_datasets_format_may_put_its_rows_on_a_device(program, device, found):
    made = program(f"""
        import datasets

        if __name__ == "__main__":
            torch.ones(1).cuda()
            rows = datasets.load_from_disk("rows").with_format("torch", device="{device}")
            list(DataLoader(rows, num_workers=2))
    """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(("options", "codes"), [("", ["TMP203"]), ("initializer=rates.load", [])])
def test_joblib_runs_an_initializer(program, options, codes):
    made = program(
        f"""
        import joblib, rates

        if __name__ == "__main__":
            rates.load()
            joblib.Parallel(2, {options})(joblib.delayed(rates.scale)(n) for n in range(4))
        """,
        rates="""
        RATE = None
        def load():
            global RATE
            RATE = 2
        def scale(n):
            return n * RATE
        """,
    )
    assert [each.code for each in made.findings()] == codes


@pytest.mark.parametrize(
    ("before", "found"),
    [
        ("", ["TMP205"]),
        ('mp.set_start_method("spawn")', []),
        ("import tqdm; tqdm.tqdm.set_lock(spawn.RLock())", []),
    ],
)
def test_process_map_sends_a_lock_of_the_default_context(program, before, found):
    launch = f'spawn = mp.get_context("spawn")\n{before}\nprocess_map(abs, [1], mp_context=spawn)'
    assert codes(program, "", launch) == found


@pytest.mark.parametrize(
    ("outer", "found"), [("pathos.pools.ProcessPool", ["TMP207"]), ("mp.Pool", [])]
)
def test_multiprocess_minds_only_its_own_daemons(program, outer, found):
    inner = "def fan_out(n):\n    return multiprocess.Pool(2).map(abs, [n])"
    assert codes(program, inner, f"{outer}(2).map(fan_out, [1])") == found


REGISTERED = """
import gymnasium as gym
from stable_baselines3.common.vec_env import SubprocVecEnv

class Walk(gym.Env):
    def __init__(self):
        {made}

def register():
    gym.register("Walk-v0", entry_point=Walk)

def make():
    return gym.make("Walk-v0")
"""


@pytest.mark.parametrize(
    ("top", "launch", "found"),
    [
        ("", "register(); SubprocVecEnv([make] * 2)", ["TMP203"]),
        ("register()", "SubprocVecEnv([make] * 2)", []),
        ("", "register(); SubprocVecEnv([lambda: (register(), make())[1]] * 2)", []),
        ("", 'register(); SubprocVecEnv([make] * 2, "fork")', []),
        ("", 'register(); gym.make_vec("Walk-v0", 2, "async")', []),
    ],
)
def test_a_spawned_worker_lacks_what_the_guard_has_registered(program, top, launch, found):
    assert codes(program, REGISTERED.format(made="pass") + top, launch) == found


@pytest.mark.parametrize(
    "launch", ["gym.vector.AsyncVectorEnv([make] * 2)", 'gym.make_vec("Walk-v0", 2, "async")']
)
def test_the_parent_makes_a_registered_environment_too(program, launch):
    top = CONVOLVE + REGISTERED.format(made="score()") + "register()"
    assert codes(program, top, launch) == ["TMP104"]


def test_each_dataset_of_a_dictionary_is_evaluated(program):
    top = "import transformers as t\nclass Stream(torch.utils.data.IterableDataset):\n"
    top += "    def __iter__(self): yield 1"
    arguments = "args=t.TrainingArguments(dataloader_num_workers=2)"
    launch = f"t.Trainer({arguments}, eval_dataset=dict(a=Stream())).evaluate()"
    assert codes(program, top, launch) == ["TMP502"]


OFFLOAD = """
import functools
from concurrent.futures import ProcessPoolExecutor
from joblib import Parallel, delayed

def renamed(function):
    function.__qualname__ += ".__wrapped__"
    return function

def offloaded(function):
    @functools.wraps(function)
    def wrapper(*args):
        return {run}
    return wrapper

@offloaded
def work(n):
    return n
"""


@pytest.mark.parametrize(
    ("run", "launch", "found"),
    [
        ("ProcessPoolExecutor().submit(function, *args).result()", "work(1)", ["TMP202"]),
        ("Parallel(2)([delayed(function)(*args)])", "work(1)", []),
        (
            "ProcessPoolExecutor().submit(renamed(function), *args).result()",
            "work(1)",
            [],
        ),
        ("function(*args)", "ProcessPoolExecutor().submit(work, 1).result()", []),
    ],
)
def test_pickle_cannot_find_a_function_behind_its_wrapper(program, run, launch, found):
    made = program(f'{OFFLOAD.format(run=run)}\nif __name__ == "__main__":\n    {launch}')
    assert [each.code for each in made.findings()] == found
    ran = subprocess.run(
        [sys.executable, "main.py"], cwd=made.folder, capture_output=True, check=False
    )
    assert (b"not the same object" in ran.stderr, bool(ran.returncode)) == (bool(found),) * 2


def test_a_task_of_multiprocess_that_minds_its_flag_is_silent(program):
    inner = "def fan_out(n):\n    if not multiprocess.current_process().daemon:\n"
    inner += "        multiprocess.Pool(2).map(abs, [n])"
    assert codes(program, inner, "multiprocess.Pool(2).map(fan_out, [1])") == []


def test_a_factory_that_registers_once_does_so_in_each_worker(program):
    once = "\ndone = False\ndef factory():\n    global done\n    if not done:\n"
    once += "        register()\n        done = True\n    return make()"
    launch = 'import envs\nenvs.gym.vector.AsyncVectorEnv([envs.factory] * 2, context="spawn")'
    assert codes(program, "", launch, envs=REGISTERED.format(made="pass") + once) == []
