"""What TMP301 and TMP302 have in common: turning races into faults."""

from __future__ import annotations

from collections.abc import Iterator

from ...timeline.events import Write
from ...timeline.races import Race, is_model_part
from ...timeline.timeline import Timeline
from ..catalogue import Violation
from ..traces import EVERYWHERE, did, lineage

_HELP = (
    "hold one cross-process lock over the whole update and over each read, such as "
    "`torchmp_runtime.writing` and `reading`. If lock-free training is meant, set `hogwild = true`."
)


def model_races(timeline: Timeline) -> list[Race]:
    if timeline.settings.hogwild:
        return []
    return [
        race
        for race in timeline.races
        if race.is_intended and is_model_part(race.storage) and not race.is_locked
    ]


def violations(races: list[Race], action: str) -> Iterator[Violation]:
    """A fault for each write that lacks the lock, and a near miss for each read that does."""
    by_write: dict[Write, list[Race]] = {}
    for race in races:
        by_write.setdefault(race.write, []).append(race)
    for all_races in by_write.values():
        guilty = [race for race in all_races if race.write_is_at_fault]
        if guilty:
            race = max(guilty, key=lambda each: isinstance(each.other, Write))
            verb = "writes" if isinstance(race.other, Write) else "reads"
            message = f"{action} while another process {verb} them, with no lock"
            yield _violation(race, all_races, message, near_miss=False)
            continue
        for race in all_races:
            if not isinstance(race.other, Write):
                message = "this reads shared parameters without the lock that their writer holds"
                yield _violation(race, [race], message, near_miss=True)


def _violation(race: Race, races: list[Race], message: str, *, near_miss: bool) -> Violation:
    write, other = race.write, race.other
    effect = (
        "writes at once, so updates are lost"
        if isinstance(other, Write)
        else "may see half of that update"
    )
    return Violation(
        other.site if near_miss else write.site,
        message,
        [
            did(race.share, "puts the parameters in shared memory"),
            *lineage(write.process, other.process),
            did(write, "changes them one by one"),
            did(other, effect, "another" if other.process.launch and write.process.launch else ""),
        ],
        f"{EVERYWHERE}, silently",
        _HELP,
        near_miss=near_miss,
        about=frozenset(each.storage.root for each in races),
        races=races,
    )
