"""Holds the figures against their limits: another build's figures, and the merge's own targets.

Both compare with something timed in the same turns, since seconds from another day or machine
would say more about the machine than about the build.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from jobs import CAT, SQLITE, Job
from measure import Cost
from page import markdown_table

TOLERANCE = 1.1
MERGE_TIMES_CAT = 1.1
MERGE_PEAK_MIB = 150


@dataclass(frozen=True)
class Verdict:
    table: str
    misses: int


def pairs(
    ours: Mapping[Job, Cost], baseline: Mapping[Job, Cost]
) -> Iterator[tuple[str, Cost, Cost]]:
    for job, new in ours.items():
        if old := baseline.get(job):
            yield job.title, new, old
            if new.scheduler and old.scheduler:
                yield f"{job.title}, its scheduler", new.scheduler, old.scheduler


def against_baseline(ours: Mapping[Job, Cost], baseline: Mapping[Job, Cost]) -> Verdict:
    rows = []
    misses = 0
    for title, new, old in pairs(ours, baseline):
        measures = {
            "time": (new.seconds, old.seconds),
            "memory": (new.peak_mib, old.peak_mib),
            "size": (new.output_mib, old.output_mib),
        }
        cells: list[object] = [title]
        worse = []
        for name, (now, before) in measures.items():
            cells += [now, before, now / before] if before else [now or None, None, None]
            if before and now > TOLERANCE * before:
                worse.append(f"**{name}**")
        rows.append([*cells, ", ".join(worse)])
        misses += bool(worse)
    header = ["Job"]
    for unit in ["Seconds", "Peak MiB", "Output MiB"]:
        header += [unit, "Baseline", "Ratio"]
    header.append(f"Over {TOLERANCE - 1:.0%} worse")
    return Verdict(markdown_table(header, rows), misses)


def against_targets(ours: Mapping[Job, Cost]) -> Verdict | None:
    if SQLITE not in ours or CAT not in ours:
        return None
    merge = ours[SQLITE]
    targets = [
        ("× the time of cat", merge.seconds / ours[CAT].seconds, MERGE_TIMES_CAT),
        ("Peak MiB", merge.peak_mib, MERGE_PEAK_MIB),
    ]
    rows = [
        [name, figure, limit, "yes" if figure <= limit else "**no**"]
        for name, figure, limit in targets
    ]
    misses = sum(figure > limit for _, figure, limit in targets)
    return Verdict(markdown_table(["Merge to SQLite", "Measured", "Limit", "Met"], rows), misses)
