"""What Python and torch do by themselves. Each program is run, and the linter has to agree."""

import subprocess
import sys

import pytest

METHOD = """
import functools, multiprocessing, sys

def bare(method):
    def wrapper(self):
        return method(self)
    return wrapper

def named(method):
    return functools.wraps(method)(bare(method))

def updated(method):
    wrapper = bare(method)
    functools.update_wrapper(wrapper, method)
    return wrapper

class Job:
    {decorator}
    def {name}(self): ...

    def start(self):
        worker = multiprocessing.get_context("spawn").Process(target=self.{name})
        worker.start()
        worker.join()
        sys.exit(worker.exitcode)

if __name__ == "__main__":
    Job().start()
"""
LAZY = """
class Rows(Dataset):
    file = None

    def __len__(self):
        self.file = self.file or open(__file__)
        return 1

    def __getitem__(self, index):
        return index

if __name__ == "__main__":
    loader = DataLoader(Rows(), {option}, num_workers=1, multiprocessing_context="spawn")
    print({passes})
"""


def assert_reported_if_it_fails(made, fails):
    run = subprocess.run([sys.executable, "main.py"], cwd=made.folder, check=False)
    assert bool(run.returncode) == fails
    assert [each.code for each in made.findings()] == ["TMP202"] * fails


@pytest.mark.parametrize(
    ("decorator", "name", "fails"),
    [
        ("", "_run", False),
        ("", "__call__", False),
        ("@named", "run", False),
        ("@updated", "run", False),
        ("", "__run", True),
        ("@bare", "run", True),
    ],
)
def test_a_bound_method_is_pickled_by_its_name(program, decorator, name, fails):
    made = program(METHOD.format(decorator=decorator, name=name), raw=True)
    assert_reported_if_it_fails(made, fails)


@pytest.mark.executes
@pytest.mark.parametrize(
    ("option", "passes", "fails"),
    [
        ("shuffle=True", "*loader", True),
        ("shuffle=False", "*loader", False),
        ("shuffle=False", "*loader, *loader", True),
        ("sampler=[0]", "*loader, *loader", False),
    ],
)
def test_when_a_loader_asks_for_the_length(program, option, passes, fails):
    assert_reported_if_it_fails(program(LAZY.format(option=option, passes=passes)), fails)


@pytest.mark.parametrize(
    "then", ["pass", "del job.file", "vars(job).pop('file')", "del job.__dict__['file']"]
)
def test_a_cached_property_stays_until_it_is_removed(program, then):
    code = f"""
        import functools, multiprocessing

        class Job:
            @functools.cached_property
            def file(self):
                return open(__file__)

        if __name__ == "__main__":
            job = Job()
            job.file.read()
            {then}
            multiprocessing.get_context("spawn").Process(target=print, args=(job,)).start()
    """
    assert_reported_if_it_fails(program(code, raw=True), fails=then == "pass")


def test_a_base_class_hears_of_its_subclasses(program):
    made = program(
        """
        import multiprocessing

        class Job:
            kinds = {}
            def __init_subclass__(cls, name):
                Job.kinds[name] = cls

        class Scaled(Job, name="scaled"):
            def __init__(self):
                self.scale = lambda n: n

        if __name__ == "__main__":
            job = Job.kinds["scaled"]()
            multiprocessing.get_context("spawn").Process(target=print, args=(job,)).start()
        """,
        raw=True,
    )
    assert_reported_if_it_fails(made, fails=True)


@pytest.mark.parametrize(
    ("entering", "codes"),
    [
        ("stack.enter_context(lock)", []),
        ("if lock is not None: stack.enter_context(lock)", []),
        ("held = stack.enter_context(holding(lock))", []),
        ("if time.time(): stack.enter_context(holding(lock))", []),
        ("stack.enter_context(open(__file__))", ["TMP301"]),
    ],
)
def test_an_exit_stack_holds_a_lock_to_its_end(program, entering, codes):
    made = program(
        f"""
        import contextlib

        @contextlib.contextmanager
        def holding(lock):
            with lock:
                yield

        def work(model, optimizer, lock):
            with contextlib.ExitStack() as stack:
                {entering}
                model(torch.ones(2)).sum().backward()
                optimizer.step()

        if __name__ == "__main__":
            model = nn.Linear(2, 1).share_memory()
            given = (model, torch.optim.SGD(model.parameters(), lr=0.1), mp.Lock())
            for _ in range(2):
                mp.Process(target=work, args=given).start()
        """
    )
    assert [each.code for each in made.findings()] == codes


@pytest.mark.parametrize(("task", "fails"), [("abs", False), ("lambda n: n", True)])
def test_an_exit_stack_gives_what_it_enters(program, task, fails):
    code = f"""
        import contextlib, multiprocessing

        if __name__ == "__main__":
            with contextlib.ExitStack() as stack:
                pool = stack.enter_context(multiprocessing.Pool(1))
                pool.map({task}, [1])
    """
    assert_reported_if_it_fails(program(code, raw=True), fails)


@pytest.mark.executes
@pytest.mark.parametrize(
    ("first", "fails"),
    [
        ("list(DataLoader(rows))", True),
        ("list(DataLoader(torch.utils.data.Subset(rows, [0]), num_workers=0))", True),
        ("sum(row for row in rows)", True),
        ("list(rows); rows.file = None", False),
        ("list(DataLoader(Rows()))", False),
    ],
)
def test_a_pass_without_workers_leaves_its_mark_on_the_dataset(program, first, fails):
    code = f"""
        class Rows(Dataset):
            file = None

            def __len__(self):
                return 1

            def __getitem__(self, index):
                self.file = self.file or open(__file__)
                return [7][index]

        if __name__ == "__main__":
            rows = Rows()
            {first}
            list(DataLoader(rows, num_workers=1, multiprocessing_context="spawn"))
    """
    assert_reported_if_it_fails(program(code), fails)


@pytest.mark.parametrize("field", ["job.task", "job[0]", "job.chosen()"])
def test_a_named_tuple_from_a_list_keeps_its_fields(program, field):
    code = f"""
        import multiprocessing, typing

        class Job(typing.NamedTuple):
            task: object
            size: int

            def chosen(self):
                return self.task

        if __name__ == "__main__":
            for job in [Job(lambda n: n, size) for size in range(2)]:
                multiprocessing.Pool(1).map({field}, [1])
    """
    assert_reported_if_it_fails(program(code, raw=True), fails=True)
