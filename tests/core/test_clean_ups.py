"""A rank that leaves a block early still runs its `finally`, or its manager's exit."""

import textwrap

import pytest

TOP = """
import contextlib

@contextlib.contextmanager
def synced():
    yield
    dist.barrier()

class Synced:
    def __enter__(self): ...
    def __exit__(self, *error):
        dist.barrier()

rows = torch.ones(8, 1)
loader = DataLoader(rows, sampler=DistributedSampler(rows, shuffle=False))
"""
BLOCKS = ["try:\n{}\nfinally:\n    dist.barrier()", "with synced():\n{}", "with Synced():\n{}"]


def codes(job, around, block, body):
    protected = block.format(textwrap.indent(body, "    "))
    made = job(TOP + around.format(textwrap.indent(protected, "    ")))
    return [each.code for each in made.findings()]


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize(("after", "found"), [("", []), ("    dist.barrier()", ["TMP601"])])
def test_a_return_by_rank_skips_only_what_follows_the_clean_up(job, block, after, found):
    around = f"def save():\n{{}}\n{after}\nsave()"
    assert codes(job, around, block, "if rank != 0:\n    return\nprint('saved')") == found


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize(("leave", "found"), [("continue", []), ("break", ["TMP603"])])
def test_only_leaving_the_loop_skips_a_later_clean_up(job, block, leave, found):
    body = f"if batch.sum() > 0:\n    {leave}\nprint(batch)"
    assert codes(job, "for batch in loader:\n{}", block, body) == found
