"""How ranks are told apart, and what the shortcuts and the older rules make of them."""

import textwrap

import pytest

from torchmp_lint.interpreter import budget

# Too long a body for a call to be followed only because it is short.
PADDING = "; ".join(f"value = value + {n}" for n in range(40))


@pytest.fixture
def summarising(monkeypatch):
    """As late in a large program."""
    monkeypatch.setattr(budget, "SUMMARISE_AFTER", 0)


@pytest.mark.parametrize(
    "test",
    [
        "rank == 0",
        "rank != 0",
        "not rank",
        "rank > 0",
        "rank in {-1, 0}",
        "rank not in [-1, 0]",
        "rank % torch.cuda.device_count() == 0",
        "int(os.environ['RANK']) == 0",
        "int(os.getenv('LOCAL_RANK', -1)) <= 0",
        "os.environ['SLURM_PROCID'] == '0'",
        "not dist.is_initialized() or rank == 0",
        "{'rank': rank}['rank'] == 0",
    ],
)
def test_a_test_of_the_rank(job, test):
    job(f"if {test}:\n    dist.barrier()  # expect: TMP601\n").assert_as_marked()


@pytest.mark.parametrize(
    "test",
    [
        "rank != -1",
        "rank >= 0",
        "dist.get_world_size() > 1",
        "dist.is_initialized()",
        "'RANK' in os.environ",
        "settings.rank == 0",
    ],
)
def test_a_test_that_is_not_known_to_part_the_ranks(job, test):
    job(f"import settings\nif {test}:\n    dist.barrier()\n").assert_as_marked()


def test_a_call_that_can_reach_a_collective_is_not_summarised(job, summarising):
    job(
        """
        import report

        if rank == 0:
            report.publish(1.0)  # expect: TMP601
        """,
        report=f"import comm\n\ndef publish(value):\n    {PADDING}\n    print(comm.total(value))\n",
        comm=f"""
        import torch
        from torch.distributed import reduce as add_up

        def total(value):
            {PADDING}
            tensor = torch.tensor(value)
            add_up(tensor, 0)
            return tensor
        """,
    ).assert_as_marked()


def test_a_call_that_is_handed_a_wrapper_is_not_summarised(job, summarising):
    job(
        f"""
        def score(model, value):
            {PADDING}
            return model(value)  # expect: TMP602

        model = DDP(nn.BatchNorm1d(4))
        if rank == 0:
            score(model, torch.ones(2, 4))
        dist.barrier()
        """
    ).assert_as_marked()


@pytest.mark.parametrize("is_large", [False, True])
def test_memoising_keeps_collectives_and_their_ranks(job, request, is_large):
    if is_large:
        request.getfixturevalue("summarising")
    job(
        f"""
        def first_then_others(value):
            {PADDING}
            if rank != 0:
                dist.barrier()
            if rank == 0:
                dist.barrier()

        def total(value):
            {PADDING}
            dist.all_reduce(value)

        def both():
            first_then_others(torch.ones(1))
            total(torch.ones(1))

        both(); both(); both(); both(); both(); both()
        if rank == 0:
            both()  # expect: TMP601
        """
    ).assert_as_marked()


def test_programs_that_share_a_module_each_have_its_ranks(job):
    script = "import env\nif env.IS_MAIN:\n    dist.barrier()  # expect: TMP601\n"
    job(
        script,
        other="import torch.distributed as dist\ndist.init_process_group()\n" + script,
        env="import os\nIS_MAIN = int(os.environ.get('RANK', 0)) == 0\n",
    ).assert_as_marked()


SPAWNED = """
import torch.distributed as dist

def worker(number, model):
    dist.init_process_group("gloo", rank=number, world_size=2)
{}

if __name__ == "__main__":
    model = nn.Linear(2, 2)
    {}
    mp.spawn(worker, args=(model,), nprocs=2)
"""


def spawned(body, setup="model.share_memory()"):
    return SPAWNED.format(textwrap.indent(textwrap.dedent(body), "    "), setup)


@pytest.mark.parametrize(("between", "codes"), [("dist.barrier()", []), ("", ["TMP302"])])
def test_a_test_of_the_rank_and_a_barrier_keep_accesses_apart(program, between, codes):
    body = f"""
    if dist.get_rank() == 0:
        model.weight.data.add_(1)
    {between}
    print(model(torch.ones(2)))
    """
    assert [each.code for each in program(spawned(body)).findings()] == codes


def test_ddp_over_a_model_that_spawn_shared(program):
    body = """
    wrapped = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(wrapped.parameters(), 0.1)
    wrapped(torch.ones(2)).sum().backward()
    optimizer.step()
    """
    assert [each.code for each in program(spawned(body, "")).findings()] == ["TMP307"]


def test_a_loader_inside_a_rank_gets_the_rules_about_workers(job):
    made = job(
        """
        class Rows(torch.utils.data.IterableDataset):
            def __iter__(self):
                yield from range(8)

        if __name__ == "__main__":
            for batch in DataLoader(Rows(), num_workers=2):
                print(batch)
        """
    )
    assert [each.name for each in made.findings()] == ["unsharded-iterable-dataset"]


def test_a_trace_shows_both_sides(job):
    (finding,) = job(
        """
        loss = torch.ones(1)
        if rank == 0:
            dist.all_reduce(loss)
        dist.barrier()
        """
    ).findings()
    assert [(step.role, step.note) for step in finding.trace] == [
        ("all ranks", "the ranks part here"),
        ("rank 0", "waits for all ranks in `all_reduce`"),
        ("other ranks", "the next collective here is `barrier`"),
    ]
    assert "timeout" in finding.bites
