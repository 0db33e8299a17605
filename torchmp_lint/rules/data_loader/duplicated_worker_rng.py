from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import combinations

from ...settings.launchers import Form
from ...timeline.events import Draw, Launch, Process, Seed, WorkerInfo
from ...timeline.facts import GlobalGenerator, State, Tag
from ...timeline.frames import Site
from ...timeline.happens_before import are_several, multiplying_loops
from ...timeline.seeds import one_seed_for_all
from ...timeline.timeline import Timeline
from ...timeline.uses import (
    asks_which_process,
    is_coin_flip,
    is_foregone,
    is_only_measured,
    is_part_of_seed,
    is_retry,
    makes_parameter,
    seeds_by_helper,
    seeds_unknown,
)
from ...timeline.values import Bound, Kind, Obj, has_method, objects
from ..catalogue import TracePoint, Violation, rule
from ..traces import EVERYWHERE, did, started, where_forked

_WORKERS_NUMBER = re.compile(r"\.id\b")
_PICK = re.compile(r"[\w.]+\.(?:choices?|randint|randrange|integers)\(")


@rule("TMP503", "duplicated-worker-rng")
def duplicated_worker_rng(timeline: Timeline) -> Iterator[Violation]:
    """Several workers draw from copies of one random generator, and get the same numbers.

    A generator object is copied into each worker with its state. A fork also copies the global
    generators of torch and NumPy. Augmentations, noise and exploration then repeat across workers.
    So they do when a `worker_init_fn` or a pool's initializer gives every worker the same seed.

    ## Example

    ```python
    def sample(rank):
        return torch.randn(4)
    ```

    ## Use instead

    ```python
    def sample(rank):
        torch.manual_seed(SEED + rank)
        return torch.randn(4)
    ```

    ## Silent when

    The worker seeds the generator, other than with a number drawn from it, or the parent does so
    before each start. DataLoader seeds the global generators of its own workers, and MONAI's also
    calls `set_random_state`. The numbers only probe a shape, are a model's first weights, or are
    part of a new seed. Workers that share a seed are given different work, as trials are. Workers
    shuffle a stream alike in order to split it.

    It is a near miss if each task of a pool, or each worker that has a shard of a stream, only
    shuffles or picks from data of its own. So it is if the draw is in a `datasets.filter` or is a
    coin flip in a `map`, if a task or `__getitem__` draws only to try again after a failure, if a
    coin's probability is 0 or 1, if `seed` draws a default for `__init__` or for a library, or if
    the worker may first replace the generator, or calls a library's function that is named for
    seeding.
    """
    first: dict[tuple[Process, GlobalGenerator | Obj], Draw] = {}
    for child, launch in timeline.workers:
        seeded = {seed.source for seed in child.all(Seed) if not seed.is_drawn}
        for draw in sorted(child.all(Draw), key=lambda each: bool(_excuse(each))):
            if (
                (child, draw.source) in first
                or _is_common_order(draw)
                or _is_remade(timeline, draw)
            ):
                continue
            if draw.source in seeded:
                is_repeated = not draw.indirect and one_seed_for_all(timeline, draw) is not None
            else:
                is_repeated = _is_copied(timeline, draw, launch)
            # Ranks are often meant to draw alike, and their libraries seed them so.
            if is_repeated and not launch.launcher.ranks and not _is_harmless(draw.site):
                first[child, draw.source] = draw
    for (child, source), draw in first.items():
        assert child.launch is not None
        generator = source if isinstance(source, Obj) else None
        alike = [
            process
            for (process, other), each in first.items()
            if other == source and (generator or each.site.node is draw.site.node)
        ]
        trace = [started(child.launch), did(draw, "gets the same numbers as the others")]
        if (seed := one_seed_for_all(timeline, draw)) is not None and not seed.is_drawn:
            yield Violation(
                draw.site,
                "several workers draw the same random numbers here, since all get one seed",
                [trace[0], did(seed, "seeds every worker alike"), trace[1]],
                f"{EVERYWHERE}, silently",
                "add the worker's number to the seed."
                if child.form is not Form.LOADER
                else "drop this seeding, since DataLoader seeds its workers, "
                "or use `get_worker_info().seed`.",
                launch=child.launch,
                needs_several=True,
            )
        elif are_several(alike, generator):
            is_copy = generator is not None and not _is_made_anew(generator, child)
            excuse = _excuse(draw)
            if generator is None and seeds_by_helper(timeline.frames_of(child)):
                excuse = "only if the library's function does not seed it"
            yield Violation(
                draw.site,
                "several workers draw the same random numbers here, from copies of one generator"
                + (excuse and f" (but {excuse})"),
                [TracePoint(generator.process, generator.site, "makes the generator"), *trace]
                if generator
                else trace,
                f"{EVERYWHERE if is_copy else _where(timeline, child.launch, source)}, silently",
                "seed the generator in each worker, with a seed that depends on the worker.",
                near_miss=bool(excuse),
                launch=child.launch,
                needs_several=True,
            )


def _excuse(draw: Draw) -> str:
    """Why equal numbers repeat nothing, if that is so."""
    launch, function = draw.process.launch, draw.site.frame.function
    is_item = function is not None and function.code.name == "__getitem__"
    if (is_item or (launch is not None and launch.form.takes_tasks)) and is_retry(draw.site):
        return "only to try again after a failure"
    if isinstance(draw.source, Obj) and _may_be_replaced(draw):
        return "only if the worker has not made one of its own"
    if is_foregone(draw.site):
        return "only for a choice whose probability is 0 or 1"
    callers = [each.frame.function for each in draw.site.stack()[-2:]]
    if [each.code.name for each in callers if each] in (["__init__", "seed"], ["seed"]):
        return "only for a default seed, which a call of `seed` may replace"
    is_one_pass = launch is not None and launch.launcher.call.startswith("datasets.")
    only_keeps_rows = launch is not None and launch.launcher.call == "datasets.Dataset.filter"
    is_own_pick = _picks_from_own_data(draw) or _picks_within_shard(draw)
    if only_keeps_rows or (is_one_pass and is_coin_flip(draw.site)) or is_own_pick:
        return "each applies them to data of its own"
    return ""


def _picks_from_own_data(draw: Draw) -> bool:
    """Tasks that pick or order alike, but each among other things, repeat nothing."""
    worker, launch = draw.process, draw.process.launch
    if launch is None or worker.form is Form.LOADER:
        return False
    # Tasks come from one map, or else from the loops around a call that submits one.
    submitting = multiplying_loops(worker) if launch.form.takes_tasks else []
    if not (loops := [worker.worker_loop] if worker.worker_loop else submitting):
        return False
    *outer, tasks = loops
    is_one_list = all(a in b.mirrors or b in a.mirrors for a, b in combinations(tasks.mirrors, 2))
    around = (*launch.own_loops, *outer)
    if not is_one_list or any(e.count != 1 and e not in draw.population for e in around):
        return False  # Several tasks may be given the same data.
    is_given_data = tasks in draw.population and any(each.over_data for each in tasks.mirrors)
    return is_given_data or not tasks.mirrors.isdisjoint(draw.population)


def _picks_within_shard(draw: Draw) -> bool:
    """As from a shuffle buffer, or among the files that the worker has taken for itself."""
    worker, (frame, _, call) = draw.process, draw.site
    if not (_splits_stream(worker) and _PICK.match(frame.unit.text(call))):
        return False
    if not any(_WORKERS_NUMBER.search(e.site.unit.source.code) for e in worker.all(WorkerInfo)):
        return False
    given = (value for node, value in frame.seen if call.start < node.start < call.end)
    lists = [each for value in given for each in objects(value, Kind.LIST)]
    return bool(lists) and all(_is_gathered_by(worker, each) for each in lists)


def _is_gathered_by(worker: Process, listed: Obj) -> bool:
    entries = (each for value in listed.items.values() for each in objects(value))
    is_range = any(each.tag is Tag.COUNTER for each in entries)
    return listed.process is worker and not listed.exact and not is_range


def _is_common_order(draw: Draw) -> bool:
    """Workers that split a stream between them have to shuffle it alike."""
    return draw.permutes and _splits_stream(draw.process)


def _splits_stream(worker: Process) -> bool:
    is_stream = isinstance(worker.target, Bound) and worker.target.function.code.name == "__iter__"
    return is_stream and bool(worker.all(WorkerInfo))


def _is_harmless(site: Site) -> bool:
    builds_model = bool(objects(site.frame.receiver, Kind.MODEL)) and makes_parameter(site)
    return builds_model or is_only_measured(site) or is_part_of_seed(site)


def _is_remade(timeline: Timeline, draw: Draw) -> bool:
    """Whether the worker asks which process it is, and may seed or replace the generator."""
    worker = draw.process
    is_inherited = isinstance(draw.source, Obj) and draw.source.process is not worker
    if not is_inherited or not asks_which_process(frames := timeline.frames_of(worker)):
        return False
    return seeds_unknown(frames) or _may_be_replaced(draw)


def _may_be_replaced(draw: Draw) -> bool:
    """Whether, on another path, the same call draws from a generator that the worker has made."""
    calls = [each.node for each in draw.site.stack()]
    return any(
        each.site.node is draw.site.node
        and [site.node for site in each.site.stack()] == calls
        and isinstance(each.source, Obj)
        and each.source is not draw.source
        and each.source.process is draw.process
        for each in draw.process.all(Draw)
    )


def _where(timeline: Timeline, launch: Launch, source: GlobalGenerator | Obj) -> str:
    uses = (each for each in launch.process.events if isinstance(each, Draw | Seed))
    may_be_unloaded = source is GlobalGenerator.NUMPY and all(
        each.source != source for each in uses
    )
    loaded = ", with NumPy 1 or once anything has imported `numpy.random`" * may_be_unloaded
    return where_forked(timeline, launch) + loaded


def _is_made_anew(generator: Obj, worker: Process) -> bool:
    """Whether a spawned worker gets one of its own, with a fresh seed, by importing the program."""
    seeds = (each for each in generator.process.all(Seed) if each.source is generator)
    is_seeded = State.SEEDED in generator.state or any(each.at_import for each in seeds)
    return generator.at_import and not is_seeded and generator not in worker.payload.objects


def _is_seeded_for_each(draw: Draw, launch: Launch) -> bool:
    """Whether the loop that starts the workers seeds the generator anew for each."""
    loops = set(multiplying_loops(draw.process))
    return bool(loops) and any(
        each.source == draw.source and loops <= each.varies_in and each.path <= launch.path
        for each in launch.process.all(Seed)
    )


def _is_copied(timeline: Timeline, draw: Draw, launch: Launch) -> bool:
    if _is_seeded_for_each(draw, launch):
        return False
    if isinstance(draw.source, Obj):
        if launch.launcher.package == "monai" and _may_be_seeded_by_monai(draw):
            return False
        is_inherited = timeline.inherits(launch) or not _is_made_anew(draw.source, draw.process)
        return draw.source.process is not draw.process and is_inherited
    is_direct = draw.source.survives_fork and not draw.indirect
    return is_direct and launch.form is not Form.LOADER and timeline.inherits(launch)


def _may_be_seeded_by_monai(draw: Draw) -> bool:
    """Its loader's workers call the `set_random_state` of what they find in the dataset."""
    owners = (owner for each in draw.site.stack() for owner in objects(each.frame.receiver))
    return any(has_method(e, "set_random_state") or e.maker.startswith("monai.") for e in owners)
