"""What becomes of a loader's batches and of its dataset's state, form by form."""

import subprocess
import sys
import textwrap

import pytest

ERROR, NEAR_MISS, SILENT = "error", "near miss", None


def verdict(program, text, code, **parts):
    text = textwrap.dedent(text)
    for name, part in parts.items():
        indent = next(line for line in text.split("\n") if f"<{name}>" in line).split("<")[0]
        text = text.replace(f"<{name}>", part.replace("\n", f"\n{indent}"))
    found = program(text).findings(strict=True)
    assert "TMP001" not in {each.code for each in found}
    return next((NEAR_MISS if e.near_miss else ERROR for e in found if e.code == code), SILENT)


KEEPS = """
    import collections, itertools, resource

    class Rows(Dataset):
        def __len__(self):
            return 4000
        def __getitem__(self, i):
            return torch.rand(4), i, "name"

    if __name__ == "__main__":
        kept, loader = [], DataLoader(Rows(), 2, num_workers=2)
        <body>
"""
EACH = "for x, y, name in loader:\n    "


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (EACH + "kept.append(y)", ERROR),
        (EACH + "kept.append((name, x.view(-1).data))", ERROR),
        (EACH + "kept.extend(x)", ERROR),
        (EACH + "for _, v in dict(p=x + 1, y=y).items(): kept.append(v.cpu())", ERROR),
        (EACH + "kept += [x]", ERROR),
        ("kept = {}\n" + EACH + "kept[name] = x", ERROR),
        ("for i, batch in enumerate(loader): kept.append(batch[0])", ERROR),
        ("torch.cat([y for _, y, _ in loader])", ERROR),
        ("it = iter(loader)\nfor _ in range(1500): kept.append(next(it))", ERROR),
        ("loader = DataLoader(Rows(), 8, num_workers=2)\n" + EACH + "kept.append(y)", SILENT),
        (
            "loader = DataLoader(Rows(), 8, num_workers=2)\nfor _ in range(3):\n"
            "    for batch in loader: kept.append(batch)",
            ERROR,
        ),
        ("loader = DataLoader(load(), num_workers=2)\n" + EACH + "kept.append(y.cpu())", NEAR_MISS),
        (EACH + "kept.append(y)\n    if len(kept) > 9: break", NEAR_MISS),
        ("for batch in itertools.islice(loader, 9): kept.append(batch)", NEAR_MISS),
        (EACH + "kept.append(name)", SILENT),
        (EACH + "kept.append(y.clone())", SILENT),
        (EACH + "kept.append(y + 0)", SILENT),
        (EACH + "kept.append(x[y > 0])", SILENT),
        (EACH + "kept.append(y.tolist())", SILENT),
        (EACH + "kept.extend(y.numpy())", SILENT),
        (EACH + "kept.append(y.cuda().cpu())", SILENT),
        (EACH + "kept.append(y.to(device_of_choice()).cpu())", SILENT),
        (EACH + "kept.append(y.to('cuda' if torch.cuda.is_available() else 'cpu'))", SILENT),
        (EACH + "if y.sum() < 9: kept.append(y)", SILENT),
        (EACH + "kept.append(y)\n    if len(kept) > 9: kept = []", SILENT),
        (EACH + "kept.append(y)\n    if len(kept) > 9: kept.pop(0)", SILENT),
        (EACH + "kept.append(y)\n    del kept[:-9]", SILENT),
        (EACH + "[].append(y)", SILENT),
        ("kept = collections.deque(maxlen=9)\n" + EACH + "kept.append(y)", SILENT),
        ("sum(y for _, y, _ in loader)", SILENT),
        ("mp.set_sharing_strategy('file_system')\nlist(loader)", SILENT),
        ("resource.setrlimit(resource.RLIMIT_NOFILE, (8192, 8192))\nlist(loader)", SILENT),
        ("list(DataLoader(Rows(), num_workers=2, pin_memory=True))", SILENT),
        ("list(DataLoader(Rows()))", SILENT),
    ],
)
def test_keeping_batches(program, body, expected):
    assert verdict(program, KEEPS, "TMP506", body=body) == expected


STATE = """
    import numpy as np

    class Rows(Dataset):
        def __init__(self):
            self.paths, self.cache, self.seen, self.count, self.file = list_files(), {}, [], 0, None
            self.hits, self.shared = np.zeros(9), torch.zeros(9).share_memory_()
        def __getitem__(self, i):
            <fetch>

    if __name__ == "__main__":
        rows = Rows()
        loader = DataLoader(rows, num_workers=2)
        <use>
"""
CACHE = "if {0} not in self.cache:\n    self.cache[{0}] = {1}\nreturn self.cache[{0}]"
BY_INDEX = CACHE.format("i", "parse(i)")
ONCE, EPOCHS = "list(loader)", "for _ in range(3): list(loader)"


@pytest.mark.parametrize(
    ("fetch", "use", "expected"),
    [
        (BY_INDEX, EPOCHS, ERROR),
        (BY_INDEX, f"{ONCE}\n{ONCE}", ERROR),
        (BY_INDEX, f"{ONCE}\nprint(len(rows.cache))", ERROR),
        ("path = self.paths[i]\n" + CACHE.format("path", "parse(path)"), EPOCHS, ERROR),
        ("shard = i // 9\n" + CACHE.format("shard", "parse(shard)"), EPOCHS, NEAR_MISS),
        (BY_INDEX, ONCE, SILENT),
        (BY_INDEX, f"next(iter(loader))\n{ONCE}", SILENT),
        (BY_INDEX, f"for i in range(9): rows[i]\n{EPOCHS}", SILENT),
        (BY_INDEX, f"rows.cache = mp.Manager().dict()\n{EPOCHS}", SILENT),
        (BY_INDEX, "for _ in range(3): list(DataLoader(Rows(), num_workers=2))", SILENT),
        (BY_INDEX, "for _ in range(3): list(DataLoader(rows, num_workers=2))", ERROR),
        (CACHE.format("i", "open(i)"), EPOCHS, SILENT),
        ("row = self.cache[i]\nif len(row) < 9: self.cache[i] = parse(row)", EPOCHS, SILENT),
        ("if self.hits[i] < 1: self.hits[i] = parse(i)\nreturn self.hits[i]", EPOCHS, ERROR),
        ("self.file = self.file or open('a')", f"{EPOCHS}\nrows.file.close()", SILENT),
        ("self.count += 1", f"{ONCE}\nprint(rows.count)", ERROR),
        ("self.count += 1", f"print(rows.count)\n{EPOCHS}", SILENT),
        ("self.count += 1\nreturn min(self.count, 100)", EPOCHS, ERROR),
        ("self.count += 1\nreturn self.count % 10", EPOCHS, SILENT),
        ("self.count += 1\nif self.count > 9: self.count = 0", EPOCHS, SILENT),
        ("self.seen.append(i)", f"{ONCE}\nprint(rows.seen)", ERROR),
        ("self.seen.append(i)", EPOCHS, SILENT),
        ("self.hits[i] += 1", f"{ONCE}\nprint(rows.hits)", ERROR),
        ("self.shared[i] += 1", f"{ONCE}\nprint(rows.shared)", SILENT),
    ],
)
def test_state_in_a_worker(program, fetch, use, expected):
    assert verdict(program, STATE, "TMP507", fetch=fetch, use=use) == expected


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("for batch in loader: rows.count += 1", ERROR),
        ("for batch in loader: rows.seen.append(batch)", ERROR),
        ("it = iter(loader)\nfor step in range(9):\n    rows.count = step\n    next(it)", ERROR),
        ("for epoch in range(3):\n    rows.count = epoch\n    list(loader)", SILENT),
        ("for _ in range(3):\n    for batch in loader: rows.seen.append(batch)", SILENT),
        ("for batch in loader:\n    if batch:\n        rows.count = 1\n        break", SILENT),
        ("for batch in loader:\n    rows.count = 1\n    rows[0]\n    rows.count = 0", SILENT),
        ("for batch in loader: rows.file = batch", SILENT),
    ],
)
def test_a_change_while_workers_iterate(program, use, expected):
    assert (
        verdict(program, STATE, "TMP505", fetch="return self.count, self.seen", use=use) == expected
    )


STREAM = """
    import itertools, library

    class Stream(torch.utils.data.IterableDataset):
        def __init__(self):
            self.endless = itertools.islice(itertools.cycle(library.stream()), 99)
            self.numbers = itertools.cycle([1, 2])
            self.source, self.steps, self.words = library.stream(), library.steps(), library.Words()
        def __iter__(self):
            <body>

    if __name__ == "__main__":
        list(DataLoader(Stream(), num_workers=2))
"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("for i in range(9): yield self.source[i]", ERROR),
        ("for i in range(9): yield [word for word in self.words(i)]", ERROR),
        ("for line in open('a'): yield from self.words(line)", ERROR),
        ("for row in range(9):\n    for step in self.steps: row = step(row)\n    yield row", ERROR),
        ("for row in self.numbers: yield row", ERROR),
        ("for row in self.endless: yield row", SILENT),
        ("yield from self.source", SILENT),
        ("return iter(self.source)", SILENT),
        ("for epoch in range(3): yield from self.source.shuffle(epoch)", SILENT),
        ("while True:\n    for row in self.source: yield row", SILENT),
        ("for each in (self.source, self.steps): yield from each", SILENT),
        ("while True:\n    row = next(self.source)\n    yield row", SILENT),
    ],
)
def test_a_stream_that_uses_another_library(program, body, expected):
    assert verdict(program, STREAM, "TMP502", body=body) == expected


SEEDS = """
    import os
    from functools import partial
    import numpy as np

    class Noise(Dataset):
        def __getitem__(self, i):
            return np.random.rand()

    def seed(number=0, base=None):
        <seed>

    def draw(job):
        return np.random.rand()

    def trial(job, results=None):
        np.random.seed(0)
        <trial>

    if __name__ == "__main__":
        <launch>
"""
LOADER = "list(DataLoader(Noise(), num_workers=2, worker_init_fn=partial(seed, base=f())))"
TRIALS = "mp.Pool(2).map(trial, range(4))"


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({"seed": "np.random.seed(1)"}, ERROR),
        ({"seed": "np.random.seed(base + 1)"}, ERROR),
        ({"seed": "np.random.seed(base + number)"}, SILENT),
        ({"seed": "np.random.seed()"}, SILENT),
        ({"seed": "np.random.seed(None)"}, SILENT),
        ({"seed": "np.random.seed(torch.initial_seed() % 2**32)"}, SILENT),
        ({"seed": "np.random.seed(torch.utils.data.get_worker_info().seed)"}, SILENT),
        ({"seed": "np.random.seed(os.getpid())"}, SILENT),
        ({"seed": "torch.manual_seed(1)"}, SILENT),
        ({"seed": "np.random.seed(1)", "launch": "mp.Pool(2, seed).map(draw, range(4))"}, ERROR),
        ({"seed": "np.random.seed(1)", "launch": "mp.Pool(1, seed).map(draw, range(4))"}, SILENT),
        ({"trial": "return job, np.random.rand()", "launch": TRIALS}, ERROR),
        ({"trial": "return np.random.rand() * job", "launch": TRIALS}, SILENT),
        ({"trial": "return np.random.permutation(8)[job::4]", "launch": TRIALS}, SILENT),
    ],
    ids=str,
)
def test_one_seed_for_every_worker(program, parts, expected):
    parts = {"seed": "pass", "trial": "pass", "launch": LOADER} | parts
    assert verdict(program, SEEDS, "TMP503", **parts) == expected


THREADS = """
    import os
    import tensorboardX, transformers
    from concurrent.futures import ThreadPoolExecutor
    from multiprocessing.pool import ThreadPool
    from torch.utils.tensorboard import SummaryWriter

    if __name__ == "__main__":
        <parent>
        def work():
            <child>
        mp.get_context("fork").Process(target=work).start()
"""
TOKENIZER = "it = transformers.AutoTokenizer.from_pretrained('a')\nit('text')"
PARALLEL = f"os.environ['TOKENIZERS_PARALLELISM'] = 'true'\n{TOKENIZER}"


@pytest.mark.parametrize(
    ("parent", "child", "expected"),
    [
        ("it = SummaryWriter()", "it.add_scalar('a', 1)", ERROR),
        ("it = SummaryWriter()\nit.close()", "it.add_scalar('a', 1)", SILENT),
        ("it = SummaryWriter()", "print(it.log_dir)", SILENT),
        ("it = SummaryWriter()", "SummaryWriter().flush()", SILENT),
        ("it = tensorboardX.SummaryWriter()", "it.add_scalar('a', 1)", SILENT),
        ("it = ThreadPool(2)", "it.apply(int)", ERROR),
        ("it = ThreadPoolExecutor(2)", "it.submit(int).result()", SILENT),
        (PARALLEL, "it(['one', 'two'])", ERROR),
        (PARALLEL, "it('one')", SILENT),
        (PARALLEL, "os.environ['TOKENIZERS_PARALLELISM'] = 'false'\nit(['one', 'two'])", SILENT),
        (TOKENIZER, "it(['one', 'two'])", SILENT),
    ],
)
def test_threads_across_a_fork(program, parent, child, expected):
    assert verdict(program, THREADS, "TMP105", parent=parent, child=child) == expected


SHARES = """
    def work(it, lock):
        <child>

    if __name__ == "__main__":
        context = mp.get_context("spawn")
        it = <value>
        job = context.Process(target=work, args=(it, context.Lock()))
        job.start()
        <parent>
"""
AFTERWARDS = "job.join()\nprint(it.sum())"


@pytest.mark.parametrize(
    ("value", "child", "parent", "expected"),
    [
        ("torch.rand(3)", "it.sub_(it.mean())", AFTERWARDS, ERROR),
        ("torch.rand(3)", "with lock: it.sub_(1)", AFTERWARDS, SILENT),
        ("torch.zeros(3)", "it[0] = 1", AFTERWARDS, NEAR_MISS),
        ("torch.rand(3).cuda()", "it.sub_(1)", AFTERWARDS, NEAR_MISS),
        ("torch.rand(3)", "while True: print(it.sum())", "while True: it.add_(1)", NEAR_MISS),
    ],
)
def test_sharing_that_may_be_meant(program, value, child, parent, expected):
    assert verdict(program, SHARES, "TMP307", value=value, child=child, parent=parent) == expected


@pytest.mark.parametrize(("then", "codes"), [("pass", []), ("feed.last = batch", ["TMP402"])])
def test_an_iterator_does_not_hold_the_batches_that_it_has_given(program, then, codes):
    made = program(f"""
        class Feed:
            def collate(self, rows):
                return {{"rows": rows}}

        if __name__ == "__main__":
            feed = Feed()
            loader = DataLoader([1], num_workers=2, collate_fn=feed.collate)
            feed.batches = iter(loader)
            batch = next(feed.batches)
            batch["hidden"] = nn.Linear(1, 1)(torch.ones(1))
            {then}
            iter(loader)
    """)
    assert [each.code for each in made.findings(select=["TMP402"])] == codes


def test_a_tensor_is_a_dataset_of_its_rows(program):
    program("""
        if __name__ == "__main__":
            kept = []
            for batch in DataLoader(torch.rand(5000, 2), num_workers=2):
                kept.append(batch)  # expect: TMP506
    """).assert_as_marked()


def test_what_len_loads_on_demand_is_no_change(program):
    program("""
        class Rows(Dataset):
            rows = []
            def __len__(self):
                if not self.rows:
                    self.rows = list(range(8))
                return len(self.rows)
            def __getitem__(self, index):
                return self.rows[index]

        if __name__ == "__main__":
            loader = DataLoader(Rows(), num_workers=2, shuffle=True)
            for batch in loader:
                print(len(loader.dataset))
    """).assert_as_marked()


@pytest.mark.parametrize(
    ("path", "mark"),
    [
        ('f"{root}/{part}.npz"', "# expect: TMP504"),
        ('os.path.join(root, part + ".npz")', "# expect: TMP504"),
        ('pathlib.Path(root) / "a.npz"', "# expect: TMP504"),
        ('"{}.npz".format(root)', "# expect: TMP504"),
        ('f"{root}.npz/a.npy"', ""),
        ("root", ""),
    ],
)
def test_an_archive_of_arrays_is_known_by_the_end_of_its_path(program, path, mark):
    program(f"""
        import numpy, os, pathlib

        class Rows(Dataset):
            def __init__(self, root, part):
                self.arrays = numpy.load({path})  {mark}

            def __getitem__(self, index):
                return self.arrays["x"][index]

        if __name__ == "__main__":
            list(DataLoader(Rows(input(), input()), num_workers=2))
        """).assert_as_marked()


@pytest.mark.parametrize("use", ["print(index, file=log)", "json.dump(index, log)"])
def test_writing_to_an_inherited_file_is_no_reading(program, use):
    program(f"""
        import json

        log = open("log", "a")

        class Rows(Dataset):
            def __getitem__(self, index):
                {use}

        if __name__ == "__main__":
            list(DataLoader(Rows(), num_workers=2))
        """).assert_as_marked()


@pytest.mark.parametrize(("key", "mark"), [("data.scale", "# expect: TMP203"), ("data.other", "")])
def test_omegaconf_updates_a_global_in_the_parent_only(program, key, mark):
    program(f"""
        from omegaconf import OmegaConf

        config = OmegaConf.create({{"data": {{"scale": 1, "other": 1}}}})

        class Rows(Dataset):
            def __getitem__(self, index):
                return config.data.scale  {mark}

        if __name__ == "__main__":
            OmegaConf.update(config, "{key}", 5)
            list(DataLoader(Rows(), num_workers=2))
        """).assert_as_marked()


def test_a_function_that_loads_arrays_too_may_have_unpacked_the_archive(program):
    program("""
        import numpy

        class Rows(Dataset):
            def __init__(self, root):
                self.rows = numpy.load(f"{root}/a.npz")
                if isinstance(self.rows, numpy.lib.npyio.NpzFile):
                    self.rows = self.rows["x"]

            def __getitem__(self, index):
                return self.rows[index]

        if __name__ == "__main__":
            list(DataLoader(Rows(input()), num_workers=2))
        """).assert_as_marked()


@pytest.mark.parametrize(
    ("layer", "item", "marker"),
    [
        ("nn.Linear(1, 1)", "out", "# expect: TMP402"),
        ("nn.InstanceNorm1d(1)", "out", ""),
        ("elsewhere.Body().eval().cpu()", "out", ""),
        ("nn.Linear(1, 1)", "out.detach() if out.requires_grad else out", ""),
        ("nn.Linear(1, 1).requires_grad_(False)", "out", ""),
        ("nn.Linear(1, 1)", "out.tolist()", ""),
    ],
)
def test_a_sample_that_comes_from_a_layer(program, layer, item, marker):
    program(f"""
        class Rows(Dataset):
            def __init__(self):
                self.layer = {layer}

            def __getitem__(self, index):
                out = self.layer(torch.ones(1, 1))
                return {{"x": {item}}}

        if __name__ == "__main__":
            list(DataLoader(Rows(), num_workers=2))  {marker}
        """).assert_as_marked()


SAMPLES = """
    import random

    class Stream(torch.utils.data.IterableDataset):
        rows = list(range(900))
        def __iter__(self):
            <body>

    if __name__ == "__main__":
        data = Stream()
        list(DataLoader(data, num_workers=2))
"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("for _ in range(100): yield random.choice(self.rows)", NEAR_MISS),
        ("for step in range(100): yield torch.randn(4)", NEAR_MISS),
        ("rng = random.Random()\nfor _ in range(9): yield rng.random()", NEAR_MISS),
        ("rng = random.Random(0)\nfor _ in range(9): yield rng.random()", ERROR),
        ("random.seed(0)\nfor _ in range(9): yield random.random()", ERROR),
        ("it = iter(self.rows)\nfor _ in range(9): yield next(it) + random.random()", ERROR),
        ("yield from self.rows\nfor _ in range(9): yield random.random()", ERROR),
        ("for i in range(900): yield self.rows[i] + random.random()", ERROR),
        ("for row in self.rows:\n    for _ in range(2): yield row + random.random()", ERROR),
        ("for _ in range(2):\n    random.shuffle(self.rows)\n    yield from self.rows", ERROR),
    ],
)
def test_a_fixed_number_of_random_samples_repeats_none(program, body, expected):
    assert verdict(program, SAMPLES, "TMP502", body=body) == expected


@pytest.mark.parametrize(
    "test", ["hasattr(data, '__len__')", "isinstance(data, collections.abc.Sized)"]
)
@pytest.mark.parametrize(
    ("length", "expected"), [("", SILENT), ("def __len__(self): return 9", ERROR)]
)
def test_workers_only_for_a_dataset_with_a_length(program, test, length, expected):
    text = SAMPLES.replace("num_workers=2", f"num_workers=2 if {test} else 0")
    text = text.replace("random", "collections.abc").replace("rows = list(range(900))", length)
    assert verdict(program, text, "TMP502", body="yield 1") == expected


@pytest.mark.parametrize(
    ("warm_up", "expected"),
    [
        ("list(ThreadPool(4).imap(self.load, range(9)))", SILENT),
        ("for name in glob('*'): self.cache[name] = []", ERROR),
        ("self.load(0)", ERROR),
    ],
)
def test_a_cache_that_the_parent_fills(program, warm_up, expected):
    text = """
        from glob import glob
        from multiprocessing.pool import ThreadPool

        class Images(Dataset):
            def __init__(self):
                self.cache = {}
                <warm_up>
            def load(self, i):
                if i not in self.cache:
                    self.cache[i] = torch.load(f"{i}.pt")
                return self.cache[i]
            def __getitem__(self, i):
                return self.load(i)

        if __name__ == "__main__":
            loader = DataLoader(Images(), num_workers=2)
            for epoch in range(3):
                for batch in loader:
                    print(batch)
    """
    assert verdict(program, text, "TMP507", warm_up=warm_up) == expected


@pytest.mark.parametrize(
    ("cache", "look", "is_found"),
    [("[None] * 9", "len", False), ("[None] * 9", "any", True), ("{}", "len", True)],
)
def test_a_store_at_an_index_leaves_the_length_that_the_parent_reads(
    program, cache, look, is_found
):
    made = program(f"""
        class Texts(Dataset):
            def __init__(self):
                self.cache = {cache}
            def __getitem__(self, i):
                self.cache[i] = torch.load(f"{{i}}.pt")
                return i

        if __name__ == "__main__":
            data = Texts()
            list(DataLoader(data, num_workers=2))
            print({look}(data.cache))
    """)
    assert [each.code for each in made.findings()] == ["TMP507"] * is_found


@pytest.mark.parametrize(("action", "found"), [("store_true", []), ("store_false", ["TMP505"])])
@pytest.mark.parametrize("persists", ["args.keep", "args.keep and args.workers > 0"])
def test_workers_persist_only_if_their_switch_is_on_by_default(program, persists, action, found):
    made = program(f"""
        import argparse

        class Rows(Dataset):
            epoch = 0

            def __getitem__(self, index):
                return self.epoch

        if __name__ == "__main__":
            parser = argparse.ArgumentParser()
            parser.add_argument("--keep", action="{action}")
            parser.add_argument("--workers", type=int, default=2)
            args, rows = parser.parse_args(), Rows()
            loader = DataLoader(rows, num_workers=args.workers, persistent_workers={persists})
            for epoch in range(3):
                rows.epoch = epoch
                list(loader)
        """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(("step", "expected"), [("info.id * 5", SILENT), ("info.id + 1", ERROR)])
def test_the_start_of_a_shard_is_no_counter(program, step, expected):
    text = """
        class Rows(torch.utils.data.IterableDataset):
            def __init__(self):
                self.start = 0
            def __iter__(self):
                info = torch.utils.data.get_worker_info()
                <move>
                return iter(range(self.start, self.start + 5))

        if __name__ == "__main__":
            loader = DataLoader(Rows(), num_workers=2)
            for epoch in range(3):
                for batch in loader:
                    print(batch)
    """
    assert verdict(program, text, "TMP507", move=f"self.start = self.start + {step}") == expected


DATAPIPE = """
    import random
    from torch.utils.data.datapipes.iter import IterableWrapper, ShardingFilter

    class Rows(torch.utils.data.IterDataPipe, torch.utils.data.IterableDataset):
        def __init__(self):
            self.rows, self.rng = open("rows").readlines(), random.Random(0)
            self.shard = {pipe}(self.rows)
        def __iter__(self):
            <body>

    if __name__ == "__main__":
        list(DataLoader(Rows(), num_workers=2))
"""
OWN_ROWS = "own = [row for row in self.rows[torch.utils.data.get_worker_info().id :: 2]]\n"


@pytest.mark.executes
def test_real_workers_share_out_a_datapipe_that_the_dataset_holds(program):
    text = DATAPIPE.format(pipe="ShardingFilter").replace("<body>", "yield from self.shard")
    made = program(text.replace("list(DataLoader(", "print(*DataLoader("))
    (made.folder / "rows").write_text("a\nb\nc\n")
    printed = subprocess.check_output([sys.executable, "main.py"], cwd=made.folder, text=True)
    assert [printed.count(f"{row}\\n") for row in "abc"] == [1, 1, 1]


@pytest.mark.parametrize(
    ("pipe", "then", "expected"),
    [
        ("ShardingFilter", "", SILENT),
        ("IterableWrapper", ".sharding_filter()", SILENT),
        ("IterableWrapper", "", ERROR),
    ],
)
def test_a_datapipe_may_shard_the_stream(program, pipe, then, expected):
    text = DATAPIPE.format(pipe=pipe).replace("(self.rows)", f"(self.rows){then}")
    assert verdict(program, text, "TMP502", body="yield from self.shard") == expected


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        ("own.pop(self.rng.randrange(len(own)))", NEAR_MISS),
        ("self.rng.choice(own)", NEAR_MISS),
        ("self.rng.gauss(0, len(own))", ERROR),
        ("self.rng.choice(turns)", ERROR),
        ("self.rng.choice(angles)", ERROR),
    ],
)
def test_workers_may_pick_alike_within_their_shards(program, draw, expected):
    body = f"{OWN_ROWS}turns, angles = [0, 90], list(range(360))\nyield {draw}"
    assert verdict(program, DATAPIPE.format(pipe="list"), "TMP503", body=body) == expected


@pytest.mark.parametrize(("given", "expected"), [("", SILENT), (", num_workers=2", ERROR)])
def test_a_loader_may_take_the_count_of_another(program, given, expected):
    text = f"""
        first = DataLoader([1]{given})
        list(DataLoader([1], num_workers=first.num_workers))
    """
    assert verdict(program, text, "TMP201") == expected
