"""What a value may be in general, but cannot be where it is used. Each is beside a real fault."""

import pytest

import torchmp_lint


def codes(made):
    return sorted(each.code for each in made.findings())


@pytest.mark.parametrize(
    ("move", "found"),
    [
        ("self.model.cpu()", []),
        ("self.model.to('cpu')", []),
        ("pass", ["TMP102", "TMP401"]),
        ("if rows: self.model.cpu()", ["TMP102", "TMP401"]),
    ],
)
def test_whichever_model_it_is_moves_to_the_cpu(program, move, found):
    made = program(f"""
        from transformers import AutoModel, T5Model

        class Writer:
            def __init__(self, name):
                made = [each.from_pretrained(name) for each in (AutoModel, T5Model) if name]
                self.model = next(iter(made)).cuda()

            def decode(self, row):
                return row

            def run(self, rows):
                {move}
                mp.Pool(2).map(self.decode, rows)

        if __name__ == "__main__":
            Writer(input()).run(input())
        """)
    assert codes(made) == found


@pytest.mark.parametrize(
    ("adding", "index", "found"),
    [
        ("tasks.append(nn.Linear(1, 1))", -1, []),
        ("tasks.append(nn.Linear(1, 1))", 0, ["TMP202"]),
        ("tasks.insert(0, nn.Linear(1, 1))", -1, ["TMP202"]),
        ("tasks.append(nn.Linear(1, 1)); tasks.reverse()", -1, ["TMP202"]),
    ],
)
def test_the_last_entry_is_what_was_just_appended(program, adding, index, found):
    made = program(f"""
        if __name__ == "__main__":
            tasks = [lambda: 1 for _ in range(int(input()))]
            for number in range(3):
                {adding}
                mp.get_context("spawn").Process(target=print, args=(tasks[{index}],)).start()
        """)
    assert codes(made) == found


@pytest.mark.parametrize(
    ("use", "found"),
    [
        ("torch.optim.SGD(groups, 1)", []),
        ("if input() == 'sgd': torch.optim.SGD(groups, 1)", []),
        ("", ["TMP202"]),
    ],
)
def test_an_optimizer_lists_the_parameters_of_a_group(program, use, found):
    made = program(f"""
        if __name__ == "__main__":
            groups = [dict(params=nn.Linear(1, 1).parameters())]
            {use}
            mp.get_context("spawn").Process(target=print, args=(groups,)).start()
        """)
    assert codes(made) == found


@pytest.mark.parametrize(
    ("test", "found"),
    [
        ("== 'fork'", []),
        ("not in ('spawn', 'forkserver')", []),
        ("!= 'spawn'", ["TMP202"]),
        ("== 'spawn'", ["TMP202"]),
    ],
)
def test_workers_may_be_kept_for_fork(program, test, found):
    made = program(f"""
        if __name__ == "__main__":
            workers = 4 if mp.get_start_method() {test} else 0
            list(DataLoader([1], num_workers=workers, collate_fn=lambda rows: rows))
        """)
    assert codes(made) == found


@pytest.mark.parametrize(
    ("test", "found"),
    [("== 'b'", []), ("in ['b', 'a']", []), ("== 'c'", ["TMP202"]), ("in ['b', 'c']", ["TMP202"])],
)
def test_two_tests_of_a_flag_against_lists_agree(program, test, found):
    made = program(f"""
        import argparse

        if __name__ == "__main__":
            parser = argparse.ArgumentParser()
            parser.add_argument("--data")
            data = parser.parse_args().data
            collate = None if data in ["a", "b"] else lambda rows: rows
            if data {test}:
                list(DataLoader([1], num_workers=2, collate_fn=collate))
        """)
    assert codes(made) == found


@pytest.mark.parametrize(
    ("attempt", "found"), [("torch.device('cpu')", []), ("torch.load('device.pt')", ["TMP501"])]
)
def test_naming_a_device_needs_no_fallback(program, attempt, found):
    made = program(f"""
        class Views(Dataset):
            def __getitem__(self, index):
                try:
                    device = {attempt}
                except Exception:
                    device = torch.device("cuda")
                return torch.ones(1).to(device)

        if __name__ == "__main__":
            torch.ones(1).cuda()
            list(DataLoader(Views(), num_workers=2))
        """)
    assert codes(made) == found


@pytest.mark.parametrize(("member", "found"), [("image_processor", []), ("encoder", ["TMP501"])])
def test_a_processor_inside_a_layer_stays_on_the_cpu(program, member, found):
    made = program(f"""
        import towers

        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.tower = towers.build()

        class Images(Dataset):
            def __init__(self, prepare):
                self.prepare = prepare

            def __getitem__(self, index):
                return self.prepare(index)

        if __name__ == "__main__":
            model = Model().cuda()
            list(DataLoader(Images(model.tower.{member}), num_workers=2))
        """)
    assert codes(made) == found


@pytest.mark.parametrize(
    ("row", "found"), [("(print, lambda: 1, 3)", []), ("(1, lambda: 1)", ["TMP202"])]
)
def test_a_tuple_of_another_length_is_not_unpacked(program, row, found):
    made = program(f"""
        KINDS = dict(plain=(1, print), other={row})

        if __name__ == "__main__":
            _, target = KINDS[input()]
            mp.get_context("spawn").Process(target=target).start()
        """)
    assert codes(made) == found


@pytest.mark.parametrize(("device", "found"), [("int(input())", []), ("'cpu'", ["TMP307"])])
def test_a_model_on_an_unknown_device_may_be_a_copy(program, device, found):
    made = program(f"""
        def trial(model, device):
            optimizer = torch.optim.SGD(model.to(device).parameters(), lr=1)
            model(torch.ones(1)).backward()
            optimizer.step()

        if __name__ == "__main__":
            model = nn.Linear(1, 1)
            mp.get_context("spawn").Pool(2).starmap(trial, [(model, {device})] * 2)
        """)
    assert codes(made) == found


@pytest.mark.parametrize(
    ("sample", "found"),
    [("self.buffer.sample(size=8)", []), ("self.buffer.read(self.rows[0])", ["TMP502"])],
)
def test_an_endless_stream_may_sample_from_an_unknown_buffer(program, sample, found):
    made = program(f"""
        import replay

        class Stream(torch.utils.data.IterableDataset):
            def __init__(self):
                self.buffer, self.rows = replay.Buffer(), [1, 2]

            def __iter__(self):
                while True:
                    yield {sample}

        if __name__ == "__main__":
            list(DataLoader(Stream(), num_workers=2))
        """)
    assert codes(made) == found


@pytest.mark.parametrize(("between", "is_likely"), [("pass", True), ("list(loader)", False)])
def test_a_folder_is_made_sooner_than_workers_deliver_a_batch(job, between, is_likely):
    made = job(f"""
        loader = DataLoader(range(9), num_workers=2, multiprocessing_context="fork")
        if rank == 0:
            os.makedirs("out", exist_ok=True)
        {between}
        torch.save(1, f"out/{{rank}}.pt")
        """)
    report = torchmp_lint.check(made.folder, isolated=True, select=["TMP610"])
    assert (len(report.findings), len(report.near_misses)) == (is_likely, not is_likely)


SENT = """
    class Agent:
        def __getstate__(self):
            state = dict(vars(self))
            {hook}
            return state

    if __name__ == "__main__":
        agent, gpu = Agent(), torch.ones(1).cuda()
        {steps}
        mp.get_context("spawn").Process(target=print, args=(agent,)).start()
    """


@pytest.mark.parametrize(
    ("steps", "hook", "is_sent"),
    [
        ("agent.net = gpu", "pass", True),
        ("agent.net = gpu", "del state['net']", False),
        ("agent.net = gpu", "state['net'] = None", False),
        ("agent.net = gpu", "state.pop('net', None)", False),
        ("agent.net = gpu", "state.pop('log', None)", True),
        ("agent.net = gpu; agent.all = [gpu]", "del state['all']", True),
        ("agent.kept = dict(a=gpu, b=1); del agent.kept['a']", "pass", False),
        ("agent.kept = dict(a=gpu, b=1); del agent.kept['b']", "pass", True),
        ("agent.kept = dict(a=gpu); agent.kept.clear()", "pass", False),
        ("agent.kept = [gpu]; agent.kept.clear()", "pass", False),
        ("agent.kept = [gpu]; del agent.kept[:]", "pass", False),
        ("agent.kept = [gpu, gpu]; del agent.kept[1:]", "pass", True),
        ("agent.kept = [gpu]; agent.kept.clear(); agent.kept.append(gpu)", "pass", True),
        ("agent.kept = [dict(a=gpu) for _ in input()]; del agent.kept[0]['a']", "pass", True),
        ("agent.x = gpu.type(torch.FloatTensor)", "pass", False),
        ("agent.x = gpu.type(torch.float16)", "pass", True),
        ("agent.x = gpu.type_as(torch.ones(1))", "pass", False),
        ("agent.x = gpu.type_as(gpu)", "pass", True),
        ("agent.x = gpu.new_empty(1, device='cpu')", "pass", False),
        ("agent.x = gpu.new_empty(1)", "pass", True),
    ],
)
def test_what_is_removed_or_moved_is_not_sent(program, steps, hook, is_sent):
    assert codes(program(SENT.format(steps=steps, hook=hook))) == ["TMP401"] * is_sent


@pytest.mark.parametrize(
    ("guard", "is_safe"),
    [
        ("pass", False),
        ("assert device == 'cpu'", True),
        ("assert device", False),
        ("if device != 'cpu': parser.error('needs the CPU')", True),
        ("if device != 'cpu': assert False", True),
    ],
)
def test_a_program_may_refuse_to_fork_with_cuda(program, guard, is_safe):
    made = program(f"""
        import argparse

        def work(device):
            torch.ones(1).to(device)

        if __name__ == "__main__":
            parser = argparse.ArgumentParser()
            parser.add_argument("--device", default="cuda")
            work(device := parser.parse_args().device)
            {guard}
            mp.Process(target=work, args=(device,)).start()
        """)
    assert codes(made) == ["TMP102"] * (not is_safe)


@pytest.mark.parametrize(
    ("test", "found"),
    [
        ("torch.cuda.device_count() > 0", []),
        ("torch.cuda.device_count()", []),
        ("torch.cuda.device_count() > 1", ["TMP102"]),
        ("'cuda' in str(device)", []),
        ("'cuda' not in str(device)", ["TMP102"]),
    ],
)
def test_two_tests_for_a_gpu_agree(program, test, found):
    made = program(f"""
        def work(device):
            torch.ones(1).to(device)

        if __name__ == "__main__":
            device = "cuda" if torch.cuda.is_available() else "cpu"
            if {test}:
                mp.set_start_method("spawn")
            mp.Process(target=work, args=(device,)).start()
        """)
    assert codes(made) == found


@pytest.mark.parametrize(("tested", "found"), [("IterableDataset", []), ("Subset", ["TMP502"])])
def test_a_dataset_is_an_instance_of_its_base(program, tested, found):
    made = program(f"""
        from torch.utils.data import IterableDataset, Subset

        class Stream(IterableDataset):
            def __iter__(self):
                yield from range(9)

        if __name__ == "__main__":
            rows = Stream()
            list(DataLoader(rows, num_workers=0 if isinstance(rows, {tested}) else 2))
        """)
    assert codes(made) == found


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("for _ in itertools.count(): yield torch.randn(4)", []),
        ("return self", []),
        ("for row in range(9): yield row + torch.randn(4)", ["TMP502"]),
    ],
)
def test_a_random_stream_needs_no_while(program, body, found):
    made = program(f"""
        import itertools

        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self):
                {body}

            def __next__(self):
                return torch.randn(4)

        if __name__ == "__main__":
            list(DataLoader(Stream(), num_workers=2))
        """)
    assert codes(made) == found


@pytest.mark.parametrize(
    ("step", "found"),
    [
        ("print(SETTINGS['rate'])", ["TMP203"]),
        ("SETTINGS.update(torch.load('settings.pt')); print(SETTINGS['rate'])", []),
        ("print(SETTINGS['rate']); SETTINGS.update(torch.load('settings.pt'))", ["TMP203"]),
        ("NET(torch.ones(1))", ["TMP203"]),
        ("NET.load_state_dict(torch.load('net.pt')); NET(torch.ones(1))", []),
    ],
)
def test_a_worker_may_load_a_global_again(program, step, found):
    made = program(f"""
        SETTINGS, NET = dict(rate=1), nn.Linear(1, 1)

        def work(rank):
            {step}

        if __name__ == "__main__":
            SETTINGS["rate"] = input()
            NET.load_state_dict(torch.load("net.pt"))
            mp.spawn(work)
        """)
    assert codes(made) == found


@pytest.mark.parametrize(
    ("seeds", "found"),
    [
        ("numpy.random.randint(2**31, size=8)", []),
        ("[int(each) for each in input()]", []),
        ("torch.load('seeds.pt')", ["TMP503"]),
    ],
)
def test_a_number_is_not_none(program, seeds, found):
    made = program(f"""
        import numpy

        def work(seed):
            return (numpy.random if seed is None else numpy.random.RandomState(seed)).normal()

        if __name__ == "__main__":
            mp.get_context("fork").Pool(2).map(work, {seeds})
        """)
    assert codes(made) == found


def test_the_sum_of_two_datasets_is_followed(program):
    program("""
        class Rows(Dataset):
            def __getitem__(self, index):
                return torch.ones(1).cuda()

        class Others(Dataset): ...

        if __name__ == "__main__":
            torch.ones(1).cuda()
            list(DataLoader(Others() + Rows(), num_workers=2))  # expect: TMP501
        """).assert_as_marked()


@pytest.mark.parametrize(
    ("start", "found"),
    [
        ("pass", ["TMP611"]),
        ("vars(self).update(torch.load('given.pt'))", []),
        ("for name in input(): setattr(self, name, 1)", []),
    ],
)
def test_an_attribute_may_be_set_under_an_unknown_name(job, start, found):
    made = job(f"""
        class Settings:
            def __init__(self):
                {start}

        settings = Settings()
        if rank != 0:
            settings.verbose = False
        print(settings.verbose)
        """)
    assert codes(made) == found


@pytest.mark.parametrize(
    ("choice", "found"),
    [
        ("if mp.get_start_method() == 'fork': mp.set_start_method('spawn', force=True)", []),
        ("if mp.get_start_method() != 'spawn': mp.set_start_method('spawn', force=True)", []),
        (
            "if mp.get_start_method() == 'spawn': mp.set_start_method('spawn', force=True)",
            ["TMP102"],
        ),
        ("mp = mp.get_context(mp.get_start_method())", ["TMP102"]),
    ],
)
def test_the_default_start_method_may_be_asked_for(program, choice, found):
    made = program(f"""
        def work(lock):
            torch.ones(1).cuda()

        if __name__ == "__main__":
            work(None)
            {choice}
            mp.Process(target=work, args=(torch.multiprocessing.Lock(),)).start()
        """)
    assert codes(made) == found


@pytest.mark.parametrize("test", ["type(result).__module__ == 'numpy'", "result is None"])
@pytest.mark.parametrize("is_moved", [True, False])
def test_what_is_left_unconverted_is_no_tensor(program, test, is_moved):
    made = program(f"""
        def on_host(result):
            if {test}:
                return result
            return result{".cpu()" * is_moved}

        if __name__ == "__main__":
            rows = [torch.load("a.pt").cuda(), torch.load("b.pt").cuda(), torch.load("c.pt")]
            sent = dict((input(), on_host(each)) for each in [rows[int(input())]])
            mp.get_context("spawn").Pool(2).map(print, [sent[input()][0]])
        """)
    assert codes(made) == ["TMP401"] * (not is_moved)


@pytest.mark.parametrize(("strict", "found"), [(False, []), (True, ["TMP302"])])
def test_a_partial_load_spares_a_shared_backbone(program, strict, found):
    made = program(f"""
        def work(backbone):
            whole = nn.Sequential(backbone, nn.Linear(1, 1))
            whole.load_state_dict(torch.load("head.pt"), strict={strict})

        if __name__ == "__main__":
            backbone = nn.Linear(1, 1).share_memory()
            mp.get_context("spawn").Process(target=work, args=(backbone,)).start()
            backbone(torch.ones(1))
        """)
    assert codes(made) == found


@pytest.mark.parametrize(("system", "found"), [("Windows", []), ("Linux", ["TMP205"])])
def test_a_default_lock_suits_the_context_of_its_platform(program, system, found):
    made = program(f"""
        import platform

        if __name__ == "__main__":
            context = mp.get_context("spawn" if platform.system() == "{system}" else "fork")
            context.Process(target=print, args=(mp.Lock(),)).start()
        """)
    assert codes(made) == found


@pytest.mark.parametrize(
    ("sent", "found"),
    [
        ("Wrapper(make)", []),
        ("gymnasium.vector.utils.CloudpickleWrapper(lambda make=make: make())", []),
        ("make", ["TMP202"]),
    ],
)
def test_a_pickling_wrapper_takes_what_the_main_guard_defines(program, sent, found):
    made = program(f"""
        import cloudpickle, gymnasium

        class Wrapper:
            def __init__(self, function):
                self.function = function

            def __getstate__(self):
                return cloudpickle.dumps(self.function)

        if __name__ == "__main__":
            def make(): ...
            mp.get_context("spawn").Process(target=print, args=({sent},)).start()
        """)
    assert codes(made) == found


@pytest.mark.parametrize(("first", "found"), [("OMP_NUM_THREADS", []), ("OTHER", ["TMP104"])])
def test_a_loop_may_set_many_thread_limits(program, first, found):
    made = program(
        f"""
        import os

        for name in ("{first}", "A", "B", "C", "D"):
            os.environ[name] = "1"

        import torch

        def work():
            torch.ones(1000, 1000)

        if __name__ == "__main__":
            work()
            torch.multiprocessing.Process(target=work).start()
        """,
        raw=True,
    )
    assert codes(made) == found


@pytest.mark.parametrize(("step", "found"), [("torch.set_rng_state(state)", []), ("", ["TMP503"])])
def test_restoring_a_state_seeds_a_worker(program, step, found):
    made = program(f"""
        def work(state):
            {step}
            return torch.rand(1).item()

        if __name__ == "__main__":
            mp.get_context("fork").Pool(2).map(work, torch.load("states.pt"))
        """)
    assert codes(made) == found


@pytest.mark.parametrize(("step", "found"), [("random.setstate(box[0])", []), ("", ["TMP603"])])
def test_ranks_may_draw_from_one_restored_state(job, step, found):
    made = job(f"""
        import random

        random.seed(rank)
        box = [random.getstate()]
        dist.broadcast_object_list(box, 0)
        {step}
        for _ in range(9):
            if random.random() < 0.1:
                continue
            dist.barrier()
        """)
    assert codes(made) == found


@pytest.mark.parametrize(("name", "found"), [("print", []), ("report", ["TMP611"])])
def test_a_builtin_stands_where_a_rank_has_not_shadowed_it(job, name, found):
    assert codes(job(f"if rank != 0:\n    {name} = id\n{name}(1)")) == found


@pytest.mark.parametrize(
    ("base", "found"),
    [("torchvision.datasets.MNIST", []), ("elsewhere.Base", []), ("Dataset", ["TMP611"])],
)
def test_a_librarys_base_class_may_have_set_an_attribute(job, base, found):
    made = job(f"""
        import elsewhere, torchvision

        class Digits({base}):
            def show(self):
                if rank == 0:
                    self.target_transform = str
                print(self.target_transform)

        Digits().show()
        """)
    assert codes(made) == found


@pytest.mark.parametrize(("base", "found"), [("Module", []), ("ModuleDict", ["TMP202"])])
def test_only_a_container_of_layers_takes_an_item(program, base, found):
    made = program(f"""
        class Net(nn.{base}): ...
        if __name__ == "__main__":
            net = Net()
            [net, {{}}][int(input())]["scale"] = lambda x: x
            mp.spawn(print, args=(net,))
    """)
    assert [each.code for each in made.findings()] == found


SETTINGS = """
import argparse, enum, os, sys

class Mode(enum.Enum):
    A = "a"
    B = "b"

class Rows(Dataset):
    def __init__(self, transform):
        self.transform = transform

    def __getitem__(self, index):
        return index

class Cropped(Rows):
    def __init__(self):
        self.transform = lambda row: row

parser = argparse.ArgumentParser()
parser.add_argument("--mode", default="a")
parser.add_argument("--low", type=int, default=1)
parser.add_argument("--high", type=int, default=2)
parser.add_argument("--names", nargs="+")
parser.add_argument("--path")
args = parser.parse_args()

if __name__ == "__main__":
"""


@pytest.mark.parametrize(
    ("test", "opposite"),
    [
        ("args.mode.lower() == 'a'", "args.mode.lower() == 'b'"),
        ("args.mode.strip() == 'a'", "args.mode.strip() == 'b'"),
        ("str(args.mode) == 'a'", "str(args.mode) == 'b'"),
        ("args.mode.startswith('a')", "args.mode == 'b'"),
        ("args.path.endswith(('.h5', '.hdf5'))", "not args.path.endswith(('.h5', '.hdf5'))"),
        ("'a' in args.path.lower()", "'a' not in args.path.lower()"),
        ("'a' in args.names", "'a' not in args.names"),
        ("len(args.names) > 1", "len(args.names) == 1"),
        ("args.low > args.high", "args.low <= args.high"),
        ("args.low * args.high > 1", "args.low * args.high <= 1"),
        ("args.mode == Mode.A.value", "args.mode == Mode.B.value"),
        ("hasattr(args, 'other')", "not hasattr(args, 'other')"),
        ("isinstance(args.path, str)", "not isinstance(args.path, str)"),
        ("'DEBUG' in os.environ", "'DEBUG' not in os.environ"),
        ("int(os.getenv('DEBUG', '0'))", "not int(os.getenv('DEBUG', '0'))"),
        ("sys.argv[1] == 'a'", "sys.argv[1] == 'b'"),
        ("len(sys.argv) > 1", "len(sys.argv) == 1"),
        ("'--debug' in sys.argv", "'--debug' not in sys.argv"),
    ],
)
@pytest.mark.parametrize("is_ruled_out", [True, False])
def test_two_tests_of_what_follows_from_a_setting_agree(program, test, opposite, is_ruled_out):
    made = program(f"""{SETTINGS}
    rows = Rows((lambda row: row) if {test} else None)
    if {opposite if is_ruled_out else test}:
        list(DataLoader(rows, num_workers=2))
""")
    assert codes(made) == ([] if is_ruled_out else ["TMP202"])


@pytest.mark.parametrize(
    ("made", "mode", "found"),
    [
        ("{'a': Cropped, 'b': list}[args.mode]()", "b", []),
        ("{'a': Cropped, 'b': list}[args.mode]()", "a", ["TMP202"]),
        ("[{'a': Cropped, 'b': list}[args.mode](), Cropped()][1]", "b", ["TMP202"]),
    ],
)
def test_the_class_that_a_default_names_is_not_there_with_another_value(program, made, mode, found):
    assert found == codes(
        program(f"""{SETTINGS}
    rows = {made}
    if args.mode == "{mode}":
        list(DataLoader(rows, num_workers=2))
""")
    )


@pytest.mark.parametrize(
    ("item", "start", "found"),
    [
        ("self.rng.rand() < self.chance", "dataset.chance = 0.5", ["TMP503"]),
        ("self.rng.rand() < self.chance", "pass", []),
        ("self.rng.randn() < self.chance", "pass", ["TMP503"]),
        ("(np.random if get_worker_info() else self.rng).rand()", "pass", []),
        ("self.rng.rand()", "getattr(dataset, input()).seed(number)", []),
        ("self.rng.rand()", "import gym; gym.make('a').action_space.seed(number)", ["TMP503"]),
        ("self.rng.rand()", "getattr(dataset, input()).open(number)", ["TMP503"]),
    ],
)
def test_a_draw_that_decides_nothing_or_may_be_seeded(program, item, start, found):
    made = program(f"""
        import numpy as np
        from torch.utils.data import get_worker_info

        class Rows(Dataset):
            def __init__(self):
                self.rng, self.chance = np.random.RandomState(0), 0.0

            def __getitem__(self, index):
                return {item}

        def start(number):
            dataset = get_worker_info().dataset
            {start}

        if __name__ == "__main__":
            list(DataLoader(Rows(), num_workers=2, worker_init_fn=start))
    """)
    assert codes(made) == found


@pytest.mark.parametrize(("moved", "found"), [("cpu()", []), ("clone()", ["TMP501"])])
def test_a_tensor_is_where_its_new_data_is(program, moved, found):
    made = program(f"""
        if __name__ == "__main__":
            rows = torch.ones(9).cuda()
            rows.data = rows.data.{moved}
            list(DataLoader(torch.utils.data.TensorDataset(rows), num_workers=2))
    """)
    assert codes(made) == found


@pytest.mark.parametrize("default", ["'plain'", "None"])
def test_choices_do_not_rule_out_another_spelling(program, default):
    made = program(f"""{SETTINGS}
    parser.add_argument("--source", choices=["plain", "Cached"], default={default})
    if parser.parse_args().source.lower() == "cached":
        list(DataLoader(Cropped(), num_workers=2))
""")
    assert codes(made) == ["TMP202"]


@pytest.mark.parametrize(("position", "found"), [(0, []), (1, ["TMP501"])])
@pytest.mark.parametrize("given", ["['cpu', 'cuda'])", "'cpu,cuda')"])
def test_the_names_in_a_setting_keep_their_places(program, given, position, found):
    made = program(f"""{SETTINGS}
    parser.add_argument("--devices", default={given}
    devices = parser.parse_args().devices{".split(',')" * (given[0] == "'")}
    rows = torch.ones(9, device=devices[{position}])
    list(DataLoader(torch.utils.data.TensorDataset(rows), num_workers=2))
""")
    assert codes(made) == found


@pytest.mark.parametrize(("first", "rows"), [("", [10]), ("if input(): ", [10, 11])])
def test_a_daemon_does_not_get_past_its_first_launch(program, first, rows):
    made = program(f"""
        def work(_):
            pass
            {first}mp.Manager()
            mp.Process(target=print).start()

        if __name__ == "__main__":
            mp.Pool(2).map(work, range(2))
    """)
    assert [each.location.start.row - 1 for each in made.findings()] == rows


@pytest.mark.parametrize(("use", "found"), [("get_rows([index])", []), ("head(1)", ["TMP501"])])
def test_an_unknown_member_of_a_model_need_not_be_a_layer(program, use, found):
    made = program(f"""
        class Rows(Dataset):
            def __init__(self, agent):
                self.agent = agent

            def __getitem__(self, index):
                return self.agent.{use}

        def train(agent):
            agent.to("cuda")
            list(DataLoader(Rows(agent), num_workers=2))
    """)
    assert codes(made) == found


@pytest.mark.parametrize(("place", "found"), [("except OSError", []), ("finally", ["TMP503"])])
def test_a_task_may_draw_in_order_to_try_again(program, place, found):
    made = program(f"""
        import numpy as np

        def fetch(number):
            try:
                return open(str(number)).read()
            {place}:
                return np.random.rand()

        if __name__ == "__main__":
            mp.Pool(2).map(fetch, range(8))
    """)
    assert codes(made) == found


@pytest.mark.parametrize(("loop", "found"), [("while True:", []), ("if True:", ["TMP601"])])
def test_other_ranks_may_serve_what_the_first_hands_to_a_library(job, loop, found):
    made = job(f"""
        import gradio

        def answer():
            dist.broadcast(torch.ones(1), 0)

        if rank != 0:
            {loop}
                dist.broadcast(torch.ones(1), 0)
        gradio.Interface(answer).launch()
    """)
    assert codes(made) == found


@pytest.mark.parametrize(
    ("option", "test", "found"),
    [
        ("'--x', type=int, default=3", "args.x is None", []),
        ("'--x', required=True", "args.x is None", []),
        ("'x'", "args.x is None", []),
        ("'--x', action='store_true', default=True", "not args.x", []),
        ("'--x', action='store_true'", "args.x", ["TMP202"]),
        ("'--x', type=int", "args.x is None", ["TMP202"]),
        ("'x', nargs='?'", "args.x is None", ["TMP202"]),
        ("'--x', type=eval, default=3", "args.x is None", ["TMP202"]),
        ("'--x', default=3", "vars(args).update(input()) or args.x is None", ["TMP202"]),
        ("'--x', default=3", "dict(vars(args))['x'] is None", []),
        ("'--x', default=3", "{**vars(args), **eval(input())}['x'] is None", ["TMP202"]),
        ("'--x', default=3", "(d := {**vars(args)}).update(input()) or d['x'] is None", ["TMP202"]),
        ("'--x', default=3", "parser.parse_args(namespace=eval(input())).x is None", ["TMP202"]),
        ("'--x', default=3); parser.add_argument('--y', action=eval", "args.x is None", ["TMP202"]),
    ],
)
def test_what_no_command_line_can_give(program, option, test, found):
    made = program(f"""{SETTINGS}
    parser.add_argument({option})
    args = parser.parse_args()
    if {test}:
        list(DataLoader(Cropped(), num_workers=2))
""")
    assert codes(made) == found


@pytest.mark.parametrize(
    ("value", "found"),
    [
        ("os.path.join(input(), 'a')", []),
        ("f'{input()}.json'", []),
        ("len(input()) + 1", []),
        ("library.Sampler(input())", []),
        ("library.find(input())", ["TMP202"]),
    ],
)
def test_what_is_never_none(program, value, found):
    made = program(f"""import library{SETTINGS}
    if {value} is None:
        list(DataLoader(Cropped(), num_workers=2))
""")
    assert codes(made) == found


SIMULATES = """
    import numpy

    class Simulation:
        def __init__(self):
            self.rng = numpy.random.default_rng(0)

        def run(self, seed):
            if seed is not None:
                self.rng = numpy.random.default_rng(seed)
            return self.rng.random()

    if __name__ == "__main__":
        rng = numpy.random.default_rng()
        mp.Pool(2).map(Simulation().run, {seeds})
"""


@pytest.mark.parametrize(
    ("seeds", "near_misses"),
    [
        ("rng.integers(99, size=4)", []),
        ("numpy.random.randint(99, size=4).tolist()", []),
        ("numpy.random.SeedSequence(0).spawn(4)", []),
        ("rng.permutation(eval(input()))", [True]),
        ("[None] * 4", [False]),
    ],
)
def test_a_seed_that_is_drawn_is_not_none(program, seeds, near_misses):
    found = program(SIMULATES.format(seeds=seeds)).findings(strict=True)
    assert [each.near_miss for each in found if each.code == "TMP503"] == near_misses


@pytest.mark.parametrize(
    ("call", "found"),
    [("set_random_seed(i)", []), ("set_determinism(i)", []), ("get_seed(i)", ["TMP503"])],
)
def test_a_librarys_helper_seeds_the_worker(program, call, found):
    made = program(f"""
        import library, numpy

        def draw(i):
            library.utils.{call}
            return numpy.random.rand()

        if __name__ == "__main__":
            mp.Pool(2).map(draw, range(4))
        """)
    assert codes(made) == found
    assert [each.code for each in made.findings(strict=True)] == ["TMP503"]


def test_one_helper_may_draw_from_two_generators(program):
    program("""
        import numpy
        SHARED = numpy.random.default_rng(0)

        def noise(rng):
            return rng.random()  # expect: TMP503

        def work(rank):
            return noise(numpy.random.default_rng(rank)) + noise(SHARED)

        if __name__ == "__main__":
            mp.Pool(2).map(work, range(4))
        """).assert_as_marked()


@pytest.mark.parametrize(
    ("parent", "found"),
    [
        ("pass", ["TMP203"]),
        ("os.environ['RATE'] = '3'", []),
        ("os.environ['OTHER'] = os.getenv('RATE')", ["TMP203"]),
    ],
)
def test_a_global_reaches_the_worker_through_the_environment(program, parent, found):
    made = program(f"""
        import os
        RATE = int(os.getenv("RATE", "3"))

        def work(rank):
            print(RATE)

        if __name__ == "__main__":
            RATE = 3
            {parent}
            mp.spawn(work, nprocs=2)
            os.environ["RATE"] = "3"
        """)
    assert codes(made) == found


@pytest.mark.parametrize(("owner", "found"), [("Config", []), ("Other", ["TMP203"])])
def test_a_worker_sets_a_classs_attributes_by_computed_names(program, owner, found):
    made = program(f"""
        class Config:
            rate = 1

        class Other: ...

        def work(rank, given):
            for key, value in given.items():
                setattr({owner}, key, value)
            print(Config.rate)

        if __name__ == "__main__":
            Config.rate = 3
            mp.spawn(work, (eval(input()),), nprocs=2)
        """)
    assert codes(made) == found


@pytest.mark.parametrize(
    ("reduced", "found"),
    [("loss.view(1)", []), ("loss.unsqueeze(0).data", []), ("x.view(4)", ["TMP603"])],
)
def test_a_collective_writes_through_a_view_of_a_view(job, reduced, found):
    made = job(f"""
        model = DDP(nn.Linear(4, 1))
        for x in torch.rand(9, 4) + rank:
            output = model(x).sum()
            output.backward()
            loss = output.detach()
            dist.all_reduce({reduced})
            if loss < 0.1:
                break
        """)
    assert codes(made) == found


def test_an_option_stays_one_value_when_a_rank_adds_to_the_namespace(job):
    job("""
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--every", type=int, default=3)
        parser.add_argument("--mode", default="a", choices=["a", "b"])
        args = parser.parse_args()
        if rank == 0:
            vars(args)["notes"] = "none"
        if args.every > 0:
            dist.barrier()
        if args.mode == "a":
            dist.barrier()
        """).assert_as_marked()


TIMED = """
import timing

class Evaluator:
    def __init__(self, config=None):
        self.config = {config}
        if self.config["timed"] and not self.config["{key}"]:
            timing.IS_ON = True

    def evaluate(self):
        if self.config["parallel"]:
            mp.Pool(2).map(timing.work, [1, 2])
"""
TIMING = "IS_ON = False\ndef work(job):\n    return IS_ON\n"


@pytest.mark.parametrize(("key", "found"), [("parallel", []), ("quiet", ["TMP203"])])
@pytest.mark.parametrize(
    "config",
    [
        "dict(timed=True, parallel=False, quiet=False) if config is None else config",
        "{name: [1] if input() else input() == 'y' for name in input().split()}",
    ],
)
def test_two_tests_of_one_key_agree(program, config, key, found):
    assert codes(program(TIMED.format(config=config, key=key), timing=TIMING)) == found


@pytest.mark.parametrize(("between", "found"), [("pass", []), ("c[input()] = True", ["TMP203"])])
def test_two_tests_of_one_key_may_differ_once_the_table_has_changed(program, between, found):
    main = f"""
        import timing

        if __name__ == "__main__":
            c = {{name: input() == "y" if input() else 0 for name in input().split()}}
            if not c["parallel"]:
                timing.IS_ON = True
            {between}
            if c["parallel"]:
                mp.Pool(2).map(timing.work, [1, 2])
        """
    assert codes(program(main, timing=TIMING)) == found


@pytest.mark.parametrize(("test", "found"), [("not parallel", []), ("parallel", ["TMP203"])])
def test_a_test_that_begins_with_a_list_keeps_its_other_part(program, test, found):
    main = f"""
        import timing

        if __name__ == "__main__":
            parallel, jobs = input(), [int(each) for each in input().split()]
            if jobs and {test}:
                timing.IS_ON = True
            if parallel:
                mp.Pool(2).map(timing.work, jobs)
        """
    assert codes(program(main, timing=TIMING)) == found


@pytest.mark.parametrize(("ending", "found"), [("self.close()", []), ("pass", ["TMP202"])])
@pytest.mark.parametrize("opened", ["sqlite3.connect('rows.db')", "open('rows.txt')"])
def test_a_handle_that_is_dropped_if_it_is_there_is_gone(program, opened, ending, found):
    made = program(f"""
        import sqlite3

        class Rows(Dataset):
            def __init__(self, names):
                self.source = None
                for name in names:
                    if name.endswith("x"):
                        self.source = {opened}
                    elif name.endswith("y"):
                        self.source = {opened}
                {ending}

            def close(self):
                if self.source is not None:
                    self.source = None

            def __getitem__(self, index):
                return index

        if __name__ == "__main__":
            list(DataLoader(Rows(input().split()), num_workers=2))
        """)
    assert codes(made) == found


@pytest.mark.parametrize(
    ("base", "wanted", "found"),
    [
        ("", "str", []),
        ("", "(dict, pathlib.Path)", []),
        ("(Dataset)", "list", []),
        ("(dict)", "dict", ["TMP202"]),
        ("(other.Base)", "str", ["TMP202"]),
        ("(metaclass=other.Meta)", "str", ["TMP202"]),
        ("", "collections.abc.Callable", ["TMP202"]),
    ],
)
def test_an_instance_is_of_no_concrete_class_that_it_does_not_inherit(program, base, wanted, found):
    made = program(f"""
        import collections.abc, pathlib, other

        class Options{base}:
            def __call__(self): ...

        if __name__ == "__main__":
            if isinstance(Options(), {wanted}):
                mp.spawn(lambda rank: rank)
        """)
    assert codes(made) == found


def test_a_sum_of_unknown_values_may_be_a_list(program):
    made = program("""
        import os

        if __name__ == "__main__":
            if isinstance(os.listdir("a") + os.listdir("b"), list):
                mp.spawn(lambda rank: rank)
        """)
    assert codes(made) == ["TMP202"]


def test_a_member_of_one_of_two_objects_may_change_between_two_tests(program):
    main = """
        import sys, timing

        if __name__ == "__main__":
            log = torch.load("a") if input() else torch.load("b")
            if not log.closed:
                timing.IS_ON = True
                log.close()
            if log.closed:
                mp.Pool(2).map(timing.work, [1, 2])
        """
    assert codes(program(main, timing=TIMING)) == ["TMP203"]


@pytest.mark.parametrize(("manager", "found"), [("inference.context", []), ("timer", ["TMP402"])])
def test_a_librarys_context_may_be_named_for_turning_autograd_off(program, manager, found):
    made = program(f"""
        import helpers

        if __name__ == "__main__":
            net = nn.Linear(1, 1)
            with helpers.{manager}(net):
                scores = net(torch.ones(1))
            mp.Pool(2).map(print, [scores])
        """)
    assert codes(made) == found


@pytest.mark.parametrize(("wrapper", "found"), [("FSDP", []), ("DDP", ["TMP307"])])
def test_fsdp_takes_its_shard_out_of_shared_memory(program, wrapper, found):
    made = program(f"""
        from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
        from torch.nn.parallel import DistributedDataParallel as DDP

        def work(rank, net):
            torch.distributed.init_process_group("gloo", rank=rank, world_size=2)
            net = {wrapper}(net)
            optimizer = torch.optim.SGD(net.parameters(), lr=1)
            for _ in range(9):
                net(torch.ones(1)).backward()
                optimizer.step()

        if __name__ == "__main__":
            mp.spawn(work, (nn.Linear(1, 1),), nprocs=2)
        """)
    assert codes(made) == found


@pytest.mark.parametrize(
    ("body", "handler", "is_reported"),
    [
        ("debug = options.debug", "except", False),
        ("debug = options.debug", "except NameError", False),
        ("debug = options.debug", "except KeyError", True),
        ("torch.load(options.debug)", "except", True),
    ],
)
def test_a_worker_that_is_written_to_do_without_a_global(program, body, handler, is_reported):
    made = program(f"""
        import argparse
        def work(rank):
            try:
                {body}
            {handler}:
                debug = False
        if __name__ == "__main__":
            options = argparse.ArgumentParser().parse_args()
            mp.spawn(work)
    """)
    assert [each.code for each in made.findings()] == ["TMP203"] * is_reported
