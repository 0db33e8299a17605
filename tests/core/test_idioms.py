"""Correct idioms that look like faults, each beside the fault that it resembles."""

import json
import textwrap

import pytest

import torchmp_lint

AUGMENTED = """
import numpy as np, torchvision
from torch.utils.data import ConcatDataset, Subset, get_worker_info, random_split

class Noisy(Dataset):
    def __init__(self):
        self.rng = np.random.default_rng(0)
    def __getitem__(self, index):
        return self.rng.random()  {mark}
    __call__ = __getitem__

def reseed(number):
    data = get_worker_info().dataset
    if isinstance(data, Subset):
        data = data.dataset
    for each in {reached}:
        each.rng = np.random.default_rng(number)

if __name__ == "__main__":
    list(DataLoader({dataset}, num_workers=2, worker_init_fn=reseed))
"""


@pytest.mark.parametrize("is_reseeded", [True, False])
@pytest.mark.parametrize(
    ("dataset", "reached"),
    [
        ("Subset(Noisy(), [0])", "[data]"),
        ("random_split(Noisy(), [1, 1])[0]", "[data]"),
        ("ConcatDataset([Noisy(), Noisy()])", "data.datasets"),
        ("ConcatDataset(Noisy() for _ in range(2))", "data.datasets"),
        (
            "torchvision.datasets.MNIST('.', transform=torchvision.transforms.Compose([Noisy()]))",
            "data.transform.transforms",
        ),
    ],
)
def test_worker_reaches_what_a_dataset_wraps(program, dataset, reached, is_reseeded):
    reached, mark = (reached, "") if is_reseeded else ("()", "# expect: TMP503")
    program(AUGMENTED.format(dataset=dataset, reached=reached, mark=mark)).assert_as_marked()


def test_change_through_a_subset_misses_persistent_workers(program):
    program("""
        class Crops(Dataset):
            def __getitem__(self, index):
                return self.size

        if __name__ == "__main__":
            part = torch.utils.data.Subset(Crops(), [0])
            loader = DataLoader(part, num_workers=2, persistent_workers=True)
            for epoch in range(3):
                loader.dataset.dataset.size = epoch  # expect: TMP505
                list(loader)
    """).assert_as_marked()


@pytest.mark.parametrize(
    "line", ["self.rng.shuffle(rows)", "rows = self.rng.random(8)  # expect: TMP503"]
)
def test_workers_shuffle_a_stream_alike_to_split_it(program, line):
    program(f"""
        import numpy as np

        class Stream(torch.utils.data.IterableDataset):
            def __init__(self):
                self.rng = np.random.default_rng(0)
            def __iter__(self):
                rows, worker = list(range(8)), torch.utils.data.get_worker_info()
                {line}
                yield from rows[worker.id :: worker.num_workers]

        if __name__ == "__main__":
            list(DataLoader(Stream(), num_workers=2))
    """).assert_as_marked()


def test_generator_that_is_remade_in_each_process(program):
    program("""
        import os, random

        class Noisy(Dataset):
            def __init__(self):
                self.pid, self.rng = os.getpid(), random.Random(0)
            def __getitem__(self, index):
                if self.pid != os.getpid():
                    self.pid, self.rng = os.getpid(), random.Random(os.getpid())
                return self.rng.random()

        if __name__ == "__main__":
            list(DataLoader(Noisy(), num_workers=2))
    """).assert_as_marked()


@pytest.mark.parametrize(
    ("source", "mark"), [("io.BytesIO(data)", ""), ("'a.zip'", "# expect: TMP504")]
)
def test_archive_in_memory_has_no_shared_position(program, source, mark):
    program(f"""
        import io, zipfile

        class Packed(Dataset):
            def __init__(self, data):
                self.archive = zipfile.ZipFile({source})  {mark}
            def __getitem__(self, index):
                return self.archive.read(str(index))

        list(DataLoader(Packed(b""), num_workers=2, multiprocessing_context="fork"))
    """).assert_as_marked()


@pytest.mark.parametrize("test", ["torch.is_tensor(value)", "isinstance(value, torch.Tensor)"])
@pytest.mark.parametrize(("result", "mark"), [("value.item()", ""), ("value", "# expect: TMP402")])
def test_test_of_a_type_sorts_values(program, test, result, mark):
    program(f"""
        def plain(value):
            if {test}:
                return {result}
            return value

        def work(out):
            row = {{"loss": nn.Linear(2, 1)(torch.ones(2)), "step": 1}}
            out.put({{key: plain(value) for key, value in row.items()}})  {mark}

        if __name__ == "__main__":
            mp.Process(target=work, args=(mp.Queue(),)).start()
    """).assert_as_marked(select=["TMP402"])


COUNTED = """
import argparse, dataclasses, pydantic, yaml

class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        yield 1

@dataclasses.dataclass
class Record:
    n: int = 1

class Model(pydantic.BaseModel):
    n: int = pydantic.Field(1, ge=0)

class Outer(pydantic.BaseModel):
    data: Model

def wrap(section):
    made = argparse.Namespace()
    for key, value in section.items():
        setattr(made, key, wrap(value) if isinstance(value, dict) else value)
    return made

if __name__ == "__main__":
    raw = yaml.safe_load(open("a.yaml"))
    list(DataLoader(Stream(), num_workers={}))
"""


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize(
    "expression",
    [
        "wrap(raw).data.n",
        "Model(**raw['data']).n",
        "Model(**raw['data']).model_dump()['n']",
        "Outer.model_validate(raw).data.n",
        "dataclasses.replace(Record(), **raw['data']).n",
        "dataclasses.asdict(Record(**raw['data']))['n']",
    ],
)
def test_configured_count_passes_through_records(program, expression, count):
    made = program(COUNTED.format(expression))
    (made.folder / "a.yaml").write_text(f"data:\n  n: {count}")
    found = [(each.code, "when num_workers" in each.message) for each in made.findings()]
    assert found == [("TMP502", False)] * bool(count)


@pytest.mark.parametrize(("count", "codes"), [("null", []), ("2", ["TMP102"])])
def test_configured_null_maps_in_the_process(program, count, codes):
    made = program("""
        import datasets, json

        if __name__ == "__main__":
            scale, count = torch.ones(1).cuda(), json.load(open("a.json"))["n"]
            datasets.load_dataset("a").map(lambda row: torch.ones(1).cuda(), num_proc=count)
    """)
    (made.folder / "a.json").write_text(f'{{"n": {count}}}')
    assert [each.code for each in made.findings()] == codes


TRAINING = """
import argparse, itertools, shutil, numpy, pandas, transformers

data = torch.utils.data.TensorDataset(torch.ones(8, 2))
sampler = DistributedSampler(data, shuffle=False)
model = DDP(nn.Linear(2, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=1)

def mean(value):
    total = torch.tensor(value)
    dist.all_reduce(total)
    return total

for (rows,) in DataLoader(data, sampler=sampler):
    loss = model(rows).sum()
    loss.backward()
{}
    optimizer.step()
"""


def training(job, lines):
    return job(TRAINING.format(textwrap.indent(lines, "    ")))


@pytest.mark.parametrize(
    "lines",
    [
        "hooks = [print]\nif rank == 0: hooks.append(len)\nfor hook in hooks: hook('')",
        "kept = {}\nif rank == 0: kept['a'] = 1\nfor key, value in kept.items(): print(value)",
        "class Log: pass\nlog = Log()\nif rank == 0: log.file = 1\n"
        "file = getattr(log, 'file', None)\nprint(file)",
        "if rank == 0: nn.utils.clip_grad_norm_(model.parameters(), float('inf'))",
        "if rank == 0: nn.utils.clip_grad_norm_(model.parameters(), torch.inf)",
        "if rank == 0: os.makedirs('a', exist_ok=True)\n"
        "os.makedirs('a/b', exist_ok=True)\ntorch.save(1, f'a/{rank}')",
    ],
)
def test_what_one_rank_does_alone(job, lines):
    training(job, lines).assert_as_marked()


@pytest.mark.parametrize("is_stored", [True, False])
@pytest.mark.parametrize(
    ("own", "store", "test"),
    [
        ("{'a': loss.item()}", "for k in sorted(os.listdir()): own[k] = mean(1)", "own['a']"),
        (
            "{'a': loss.item()}",
            "box = [own]; dist.broadcast_object_list(box); own.update(box[0])",
            "own['a']",
        ),
        ("argparse.Namespace(a=loss.item())", "setattr(own, input(), mean(1))", "own.a"),
        (
            "argparse.Namespace(a=loss.item())",
            "box = [0]; dist.broadcast_object_list(box); vars(own).update(box[0])",
            "own.a",
        ),
        ("loss.detach()", "own.copy_(mean(1))", "own"),
        ("loss.detach()", "own[...] = mean(1)", "own"),
    ],
)
def test_result_of_a_collective_replaces_a_rank_s_own(job, own, store, test, is_stored):
    store, mark = (store, "") if is_stored else ("", "# expect: TMP603")
    training(job, f"own = {own}\n{store}\nif {test} < 1: break  {mark}").assert_as_marked()


@pytest.mark.parametrize("is_ordered", [True, False])
@pytest.mark.parametrize(
    ("write", "read"),
    [
        ("numpy.savez('a.npz', a=1)", "numpy.load('a.npz')"),
        ("shutil.copy('b', 'a')", "open('a')"),
        ("pandas.DataFrame().to_csv('a')", "pandas.read_csv('a')"),
        (
            "transformers.AutoModel.from_pretrained('b').save_pretrained('a')",
            "transformers.AutoModel.from_pretrained('a')",
        ),
        (
            "transformers.AutoTokenizer.from_pretrained('b').save_pretrained('a')",
            "transformers.AutoTokenizer.from_pretrained('a')",
        ),
    ],
)
def test_files_that_libraries_write(job, write, read, is_ordered):
    wait, mark = ("dist.barrier()", "") if is_ordered else ("", "# expect: TMP610")
    training(job, f"if rank == 0: {write}\n{wait}\n{read}  {mark}").assert_as_marked()


@pytest.mark.parametrize(
    ("batches", "skip"),
    [
        ("loader", "if step % dist.get_world_size() != rank: continue"),
        ("itertools.islice(loader, rank, None, dist.get_world_size())", ""),
    ],
)
def test_ranks_take_the_batches_in_turn(job, batches, skip):
    job(f"""
        import itertools

        model = DDP(nn.Linear(2, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=1)
        loader = DataLoader(torch.utils.data.TensorDataset(torch.ones(8, 2)))
        for step, (rows,) in enumerate({batches}):
            {skip}
            model(rows).sum().backward()
            optimizer.step()
    """).assert_as_marked()


LIGHTNING = """
import lightning

class Module(lightning.LightningModule):
    def training_step(self, batch, index):
        if self.trainer.strategy.reduce_boolean_decision(batch.sum() < 1):
            self.trainer.save_checkpoint("a")
    def test_step(self, batch, index):
        self.log("a", batch, sync_dist=True)

trainer = lightning.Trainer(devices=2, strategy="ddp")
trainer.fit(Module(), DataLoader([1]))
if trainer.is_global_zero:
    {}.test(Module(), DataLoader([1]))
"""


@pytest.mark.parametrize(
    ("tester", "codes"), [("lightning.Trainer(devices=1)", set()), ("trainer", {"TMP601"})]
)
def test_first_rank_tests_with_a_trainer_of_its_own(program, tester, codes):
    assert {each.code for each in program(LIGHTNING.format(tester)).findings()} == codes


def test_partial_state_knows_the_rank(program):
    program("""
        from accelerate import PartialState

        state = PartialState()
        state.wait_for_everyone()
        if state.is_main_process:
            state.wait_for_everyone()  # expect: TMP601
    """).assert_as_marked()


@pytest.mark.parametrize(
    "remedy",
    [": load()", ": net = nn.Linear(2, 2)", ": raise ValueError  # expect: TMP203"],
)
def test_worker_sets_up_what_it_finds_missing(program, remedy):
    program(f"""
        net = None

        def load():
            global net
            net = nn.Linear(2, 2)

        def work(rank):
            global net
            if net is None{remedy}
            net(torch.ones(2))

        if __name__ == "__main__":
            load()
            mp.spawn(work)
    """).assert_as_marked()


@pytest.mark.parametrize(
    ("always", "once"), [("", "data.size = 1"), ("data.size = epoch  # expect: TMP505", "")]
)
def test_loader_is_rebuilt_with_the_change(program, always, once):
    program(f"""
        class Crops(Dataset):
            def __getitem__(self, index):
                return self.size

        if __name__ == "__main__":
            data = Crops()
            loader = DataLoader(data, num_workers=2, persistent_workers=True)
            for epoch in range(9):
                {always}
                if epoch == 3:
                    {once}
                    loader = DataLoader(data, num_workers=2, persistent_workers=True)
                list(loader)
    """).assert_as_marked()


@pytest.mark.parametrize(
    "loop",
    [
        "for n, each in enumerate(rows): rows[n] = {}",
        "for n in range(len(rows)): each = rows[n]; rows[n] = {}",
    ],
)
@pytest.mark.parametrize(("new", "mark"), [("each.detach()", ""), ("each * 2", "# expect: TMP402")])
def test_list_is_detached_in_place(program, loop, new, mark):
    program(f"""
        def work(out):
            rows = [nn.Linear(2, 1)(torch.ones(2)) for _ in range(3)]
            {loop.format(new)}
            out.put(rows)  {mark}

        if __name__ == "__main__":
            mp.Process(target=work, args=(mp.Queue(),)).start()
    """).assert_as_marked(select=["TMP402"])


def test_function_that_is_awaited_in_a_thread(program):
    program("""
        import asyncio

        async def work():
            await asyncio.to_thread(lambda: torch.ones(1).cuda())

        torch.ones(1).cuda()
        mp.get_context("fork").Process(target=lambda: asyncio.run(work())).start()  # expect: TMP102
    """).assert_as_marked()


def test_a_number_of_a_range_is_not_none(program):
    program("""
        def make(index=None):
            if index is None:
                with mp.Pool(2) as pool:
                    return pool.map(make, range(9))
            return index

        if __name__ == "__main__":
            make()
    """).assert_as_marked()


@pytest.mark.parametrize(("share", "is_accident"), [("share_memory_", False), ("sum", True)])
def test_tensors_stay_shared_when_a_branch_both_chooses_and_shares_them(
    program, share, is_accident
):
    made = program(f"""
        def task(buffer):
            return buffer.add_(1).sum().item()

        if __name__ == "__main__":
            n = int(input())
            small, large, other = torch.ones(n), torch.ones(2 * n), torch.ones(3 * n)
            if input():
                buffer = small if input() else large
                buffer.{share}()
            else:
                buffer = other
                buffer.{share}()
            mp.Pool(2).map(task, [buffer, buffer])
    """)
    assert bool(made.findings(select=["TMP307"])) == is_accident


@pytest.mark.parametrize(
    ("base", "hook", "codes"),
    [
        ("Dataset", "__getitem__", ["TMP202"]),
        ("IterableDataset", "__iter__", ["TMP202", "TMP502"]),
    ],
)
def test_a_star_import_brings_the_classes_of_datasets(program, base, hook, codes):
    script = f"""
        from torch.utils.data import *

        class Rows({base}):
            def __init__(self):
                self.scale = lambda row: row

            def {hook}(self, *index):
                return iter([1, 2])

        if __name__ == "__main__":
            sum(DataLoader(Rows(), num_workers=2))
    """
    assert [each.code for each in program(script, raw=True).findings()] == codes


@pytest.mark.parametrize(
    ("given", "found"),
    [
        ("torchvision.transforms.ToTensor()", []),
        ("transformers.AutoImageProcessor.from_pretrained('a')", []),
        ("None", ["TMP202"]),
        ("elsewhere.pick()", ["TMP202"]),
    ],
)
@pytest.mark.parametrize("chosen", ["given or same", "same if given is None else given"])
def test_a_librarys_transform_needs_no_fallback(program, given, chosen, found):
    made = program(f"""
        import elsewhere, torchvision, transformers

        if __name__ == "__main__":
            given, same = {given}, lambda rows: rows
            list(DataLoader([1], num_workers=2, collate_fn={chosen}))
        """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(
    ("held", "release", "found"),
    [
        ("h5py.File('a')", "pass", ["TMP202"]),
        ("h5py.File('a')", "delattr(self, 'held')", []),
        ("h5py.File('a')", "if isinstance(self.held, h5py.File): self.held = None", []),
        ("{'a': open('a')}", "self.held.clear()", []),
    ],
)
def test_each_way_to_let_go_of_a_file(program, held, release, found):
    made = program(f"""
        import h5py

        class Rows(Dataset):
            def __init__(self):
                self.held = {held}
                {release}

        if __name__ == "__main__":
            list(DataLoader(Rows(), num_workers=2))
        """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(("test", "found"), [("==", []), ("!=", ["TMP207"])])
def test_no_worker_is_named_as_the_main_process(program, test, found):
    made = program(f"""
        def work(item):
            count = 2 if mp.current_process().name {test} "MainProcess" else 0
            list(DataLoader([1], num_workers=count))

        if __name__ == "__main__":
            mp.Pool(2).map(work, [1])
        """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(("seeding", "found"), [("set_seed(rank)", []), ("pass", ["TMP203"])])
def test_accelerate_seeds_a_worker(program, seeding, found):
    made = program(f"""
        from accelerate.utils import set_seed

        def work(rank):
            {seeding}
            print(torch.randn(1))

        if __name__ == "__main__":
            torch.manual_seed(0)
            mp.spawn(work)
        """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("while True:\n    if self.rows[i]: return self.rows[i]\n    i = DRAW", []),
        ("try: return self.rows[i]\nexcept OSError: return self.rows[DRAW]", []),
        ("while True:\n    i = DRAW\n    if self.rows[i]: return self.rows[i]", ["TMP503"]),
    ],
)
def test_workers_may_pick_the_same_replacement_for_a_bad_sample(program, body, found):
    lines = body.replace("DRAW", "self.rng.randrange(9)").replace("\n", "\n" + " " * 16)
    made = program(f"""
        import random

        class Rows(Dataset):
            def __init__(self):
                self.rows, self.rng = torch.load("rows.pt"), random.Random(0)

            def __getitem__(self, i):
                {lines}

        if __name__ == "__main__":
            list(DataLoader(Rows(), num_workers=2))
        """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(
    ("before", "each", "found"),
    [
        ("", "np.random.seed(number)", []),
        ("os.register_at_fork(after_in_child=np.random.seed)", "", []),
        ("", "np.random.seed()", []),
        ("", "np.random.seed(0)", ["TMP503"]),
        ("seed = int(input())", "np.random.seed(seed)", ["TMP503"]),
        ("os.register_at_fork(after_in_parent=np.random.seed)", "", ["TMP503"]),
    ],
)
def test_a_parent_may_see_to_the_seed_of_each_fork(program, before, each, found):
    made = program(f"""
        import os, numpy as np
        {before}
        for number in range(4):
            {each}
            mp.get_context("fork").Process(target=lambda: print(np.random.rand())).start()
    """)
    assert [each.code for each in made.findings()] == found


def test_a_hook_for_forks_would_not_run_in_a_spawned_worker(program):
    program("""
        import os
        os.register_at_fork(after_in_child=lambda: print("forked"))
        if __name__ == "__main__":
            size = 2
            mp.Process(target=lambda: size).start()
    """).assert_unsafe("TMP202", "main.py:10")


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("yield self.table.sample(8).values", []),
        ("for n in torch.utils.data.RandomSampler(self.table): yield n", []),
        ("yield self.table.head(8).values", ["TMP502"]),
        ("yield self.table.resample('D').mean()", ["TMP502"]),
        ("for row in [[1], [2]]: yield torch.nn.functional.grid_sample(row, 1)", ["TMP502"]),
    ],
)
def test_an_endless_stream_that_a_library_samples_needs_no_split(program, body, found):
    made = program(f"""
        import pandas
        class Rows(torch.utils.data.IterableDataset):
            table = pandas.read_csv("rows.csv")
            def __iter__(self):
                while True:
                    {body}
        if __name__ == "__main__":
            next(iter(DataLoader(Rows(), num_workers=2)))
    """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(("test", "found"), [("is_initialized", []), ("is_available", ["TMP501"])])
def test_cuda_is_not_initialised_in_a_forked_worker(program, test, found):
    made = program(f"""
        def collate(rows):
            if torch.cuda.{test}():
                torch.cuda.synchronize()
        if __name__ == "__main__":
            torch.zeros(1).cuda()
            next(iter(DataLoader([1], num_workers=2, collate_fn=collate)))
    """)
    assert [each.code for each in made.findings()] == found


def test_torch_denies_that_cuda_is_initialised_after_a_fork(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.cuda, "_initialized", True)
    assert torch.cuda.is_initialized()
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: True)
    assert not torch.cuda.is_initialized()


@pytest.mark.parametrize(("test", "found"), [("not callable", []), ("callable", ["TMP202"])])
def test_code_may_be_filtered_out_of_a_payload(program, test, found):
    made = program(f"""
        if __name__ == "__main__":
            given = {{"rate": 0.1, "schedule": lambda step: 1.0}}
            mp.spawn(print, args=({{k: v for k, v in given.items() if {test}(v)}},))
    """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(
    ("state", "found"),
    [("{'n': self.n}", []), ("[self.net]", ["TMP401"]), ("vars(self)", ["TMP401"])],
)
def test_a_state_holds_only_the_attributes_that_it_names(program, state, found):
    made = program(f"""
        class Job:
            def __init__(self):
                self.net, self.n = nn.Linear(3, 3).cuda(), 2
            def __getstate__(self):
                return {state}
        if __name__ == "__main__":
            mp.spawn(print, args=(Job(),))
    """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(
    ("run", "found"), [("train()", []), ("notebook_launcher(train)", ["TMP601"])]
)
def test_a_notebook_has_ranks_only_through_a_launcher(program, run, found):
    made = program("", raw=True)
    code = f"""
from accelerate import Accelerator, notebook_launcher
def train():
    accelerator = Accelerator()
    if accelerator.is_main_process:
        accelerator.wait_for_everyone()
{run}
"""
    cell = {"cell_type": "code", "source": code, "metadata": {}, "outputs": []}
    notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    (made.folder / "demo.ipynb").write_text(json.dumps(notebook))
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(
    ("made", "mark"),
    [
        ("super().__new__(cls)", "# expect: TMP202"),
        ("super().__new__(cls.__subclasses__()[0])", "# expect: TMP202"),
        ("object.__new__(Plain)", ""),
        ("[1]", ""),
    ],
)
def test_a_class_gives_what_its_own_new_returns(program, made, mark):
    program(f"""
        class Plain:
            pass

        class Rows:
            def __new__(cls):
                return {made}

            def __init__(self):
                self.transform = lambda row: row

        if __name__ == "__main__":
            list(DataLoader(Rows(), num_workers=2))  {mark}
    """).assert_as_marked()


@pytest.mark.parametrize(
    "chosen",
    [
        "getattr(sys.modules[__name__], args.name.title().replace('_', ''))",
        "getattr(__import__('data'), ''.join(each.title() for each in args.name.split('_')))",
        "getattr(data, '%sRows' % args.name.partition('_')[0].capitalize())",
        "[getattr(data, each) for each in args.names][0]",
        "[getattr(data, each) for each in args.listed.split(',')][0]",
    ],
)
@pytest.mark.parametrize(("kept", "found"), [("lambda row: row", ["TMP202"]), ("None", [])])
def test_a_class_is_found_by_a_name_that_is_worked_out(program, chosen, kept, found):
    data = f"class SmallRows:\n    def __init__(self):\n        self.transform = {kept}\n"
    main = f"""
        import argparse, sys
        import data
        from data import SmallRows

        if __name__ == "__main__":
            parser = argparse.ArgumentParser()
            parser.add_argument("--name", default="small_rows")
            parser.add_argument("--names", nargs="+", default=["SmallRows"])
            parser.add_argument("--listed", default="SmallRows,SmallRows")
            args = parser.parse_args()
            list(DataLoader({chosen}(), num_workers=2))
    """
    assert [each.code for each in program(main, data=data).findings()] == found


def test_a_notebooks_function_that_no_worker_can_load_has_one_finding(tmp_path):
    code = (
        "import multiprocessing\nscale = 2\ndef work(n):\n"
        "    return (lambda: n * scale)()\nmultiprocessing.Pool(2).map(work, range(4))"
    )
    cell = {"cell_type": "code", "source": code}
    (tmp_path / "main.ipynb").write_text(json.dumps({"cells": [cell], "nbformat": 4}))
    assert [each.code for each in torchmp_lint.check(tmp_path, isolated=True)] == ["TMP202"]


@pytest.mark.parametrize(
    ("entry", "mark"),
    [
        ("torch.from_numpy(numpy.ones(4)).to(device=wave.device)", ""),
        ("SHARED.to(wave.device)", ""),
        ("None", "# expect: TMP501"),
    ],
)
def test_a_worker_that_fills_a_cache_by_device_takes_its_own_entry(program, entry, mark):
    program(f"""
        import numpy

        WINDOWS, SHARED = {{}}, torch.ones(4)

        def spectrum(wave):
            key = str(wave.dtype) + str(wave.device)
            if key not in WINDOWS:
                WINDOWS[key] = {entry}
            return torch.matmul(WINDOWS[key], wave)

        class Waves(Dataset):
            def __getitem__(self, index):
                return spectrum(torch.ones(4))

        if __name__ == "__main__":
            spectrum(torch.ones(4))
            spectrum(torch.zeros(4))
            WINDOWS[input()] = torch.ones(4).cuda()
            list(DataLoader(Waves(), num_workers=2))  {mark}
    """).assert_as_marked()


@pytest.mark.parametrize(
    ("outer", "cure"),
    [
        ("mp.Pool().map(work, [1])", "use a ProcessPoolExecutor outside"),
        ("mp.Process(target=work, daemon=True).start()", "use `daemon=False` outside"),
    ],
)
def test_the_cure_for_a_daemon_is_one_that_its_launcher_has(program, outer, cure):
    (finding,) = program(f"""
        def work(*_):
            list(DataLoader([1], num_workers=1))

        if __name__ == "__main__":
            {outer}
    """).findings()
    assert finding.help.startswith(cure)


@pytest.mark.parametrize(("call", "found"), [("step(0)", ["TMP101"]), ("reset()", [])])
def test_a_reward_wrapper_calls_its_hook_only_in_a_step(program, call, found):
    made = program(f"""
        import gymnasium

        def gradient():
            torch.ones(1, requires_grad=True).sum().backward()

        class Shaped(gymnasium.RewardWrapper):
            def reward(self, value):
                gradient()

        if __name__ == "__main__":
            Shaped(gymnasium.make("CartPole-v1")).{call}
            mp.Process(target=gradient).start()
    """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(("test", "mark"), [("!=", ""), ("==", "# expect: TMP202")])
def test_a_setting_is_the_same_in_lower_case(program, test, mark):
    program(f"""
        import os

        def collator(name):
            return (lambda rows: rows) if name.strip().lower() == "radar" else None

        if __name__ == "__main__":
            name = os.getenv("DATA", "radar")
            collate = collator(name)
            if name {test} "radar":
                list(DataLoader([1], num_workers=2, collate_fn=collate))  {mark}
    """).assert_as_marked()


def test_a_trace_does_not_claim_that_a_library_starts_the_workers_where_it_gets_the_loader(program):
    (finding,) = program("""
        import elsewhere

        if __name__ == "__main__":
            elsewhere.Trainer(DataLoader([1], num_workers=2, collate_fn=lambda rows: rows))
    """).findings()
    assert finding.trace[-1].note == "gets the loader, whose first pass pickles it, and fails"


@pytest.mark.parametrize(
    ("decorator", "body", "given"),
    [
        ("attrs.define", "file: object = attrs.field(factory=lambda: open('a'))", ""),
        ("attrs.frozen", "file: object = attrs.Factory(lambda: open('a'))", ""),
        ("attr.s", "file = attr.ib(default=attr.Factory(lambda: open('a')))", ""),
        ("attrs.define", "file: object = attrs.field(converter=open)", "'a'"),
        ("attrs.define", "_file: object", "file=open('a')"),
        ("attr.s", "def __attrs_post_init__(self): self.file = open('a')", ""),
    ],
)
def test_a_class_of_attrs_gets_its_fields(program, decorator, body, given):
    program(f"""
        import attr, attrs

        @{decorator}
        class Source:
            {body}

        if __name__ == "__main__":
            mp.spawn(print, args=(Source({given}),))  # expect: TMP202
    """).assert_as_marked()


def test_async_with_enters_the_programs_own_manager(program):
    program("""
        import asyncio, concurrent.futures

        class Service:
            async def __aenter__(self):
                self.pool = concurrent.futures.ProcessPoolExecutor()
                return self
            async def __aexit__(self, *_):
                self.pool.shutdown()

        async def main():
            async with Service() as service:
                service.pool.submit(lambda: 1)  # expect: TMP202

        if __name__ == "__main__":
            asyncio.run(main())
    """).assert_as_marked()


@pytest.mark.parametrize(
    ("decorator", "body", "found"),
    [
        ("", "value.item()", ["TMP402"]),
        ("@plain.register", "value.item()", []),
        ("@plain.register(torch.Tensor)", "value.item()", []),
        ("@plain.register(torch.Tensor)", "value.item() * SCALE", ["TMP203"]),
    ],
)
def test_singledispatch_may_call_what_is_registered(program, decorator, body, found):
    made = program(f"""
        import functools

        @functools.singledispatch
        def plain(value):
            return value

        {decorator}
        def _(value: torch.Tensor):
            return {body}

        def task(index):
            return plain(nn.Linear(4, 1)(torch.ones(4)))

        if __name__ == "__main__":
            SCALE = 2
            mp.Pool(2).map(task, [1])
    """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(
    ("decorator", "fields", "given"),
    [
        ("attr.s", "sent = attr.ib(init=False, default=None); out = attr.ib()", "open('a')"),
        ("dataclasses.dataclass", "out: object; _out: object = None", "out=open('a')"),
        ("attr.s", "sent = attr.ib(open('a'), alias='given')", "given=None"),
    ],
)
def test_a_field_takes_only_its_own_argument(program, decorator, fields, given):
    sent = "_out" if "_out" in fields else "sent"
    program(f"""
        import attr, dataclasses

        @{decorator}
        class Job:
            {fields}

        if __name__ == "__main__":
            mp.spawn(print, args=(Job({given}).{sent},))
    """).assert_as_marked()


@pytest.mark.parametrize(
    ("array", "found"),
    [
        ("numpy.zeros(100_000)", ["TMP404"]),
        ("numpy.ones((ROWS, 100), 'f8')", ["TMP404"]),
        ("numpy.ones((ROWS, 10))", ["TMP404"]),
        ("numpy.ones((ROWS, 10), dtype='f4')", []),
        ("numpy.zeros(ROWS)", []),
        ("numpy.full(3, 100_000)", []),
    ],
)
def test_one_large_array_fills_a_queues_pipe(program, array, found):
    made = program(f"""
        import numpy
        ROWS = 1000

        def work(results):
            results.put({array})

        if __name__ == "__main__":
            results = mp.Queue()
            worker = mp.Process(target=work, args=(results,))
            worker.start()
            worker.join()
            results.get()
    """)
    assert [each.code for each in made.findings()] == found
