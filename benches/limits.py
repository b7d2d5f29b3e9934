"""Holds the figures against their limits: another build's figures, and the project's own targets.

Both compare with something timed in the same turns, since seconds from another day or machine
would say more about the machine than about the build.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace

from jobs import ALIGN_GROUPS, BASELINE_REPORT, CAT, DIAGNOSE, SQLITE, STRAGGLERS, Job
from measure import Cost
from page import markdown_table
from runs import HYBRID, HYBRID_LONGER, HYBRID_WIDER
from tables import Table

TOLERANCE = 1.1
MERGE_TIMES_CAT = 1.1
MERGE_PEAK_MIB = 150
# Time counts as linear while it grows at most this much faster than the run.
LINEAR_TOLERANCE = 1.25
HYBRID_PEAK_MIB = {ALIGN_GROUPS: 1024, STRAGGLERS: 1024, DIAGNOSE: 2048}
DIAGNOSE_TIMES_REPORT = 2.0

# A name, what was measured, and its limit.
Target = tuple[str, float, float]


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
    return verdict("Merge to SQLite", targets)


def against_hybrid_targets(ours: Mapping[Job, Cost]) -> Verdict | None:
    targets: list[Target] = []
    for run in [HYBRID, HYBRID_WIDER, HYBRID_LONGER]:
        growth = run.ranks * run.steps / (HYBRID.ranks * HYBRID.steps)
        for small, peak_mib in HYBRID_PEAK_MIB.items():
            job = replace(small, run=run)
            if job not in ours:
                continue
            targets.append((f"{job.title}: peak MiB", ours[job].peak_mib, peak_mib))
            if run != HYBRID and small in ours:
                slowdown = ours[job].seconds / ours[small].seconds
                name = f"{job.title}: × the time on the {HYBRID.name} run"
                targets.append((name, slowdown, LINEAR_TOLERANCE * growth))
            if small == DIAGNOSE and (report := ours.get(replace(BASELINE_REPORT, run=run))):
                name = f"{job.title}: × the time of the baseline's report"
                targets.append((name, ours[job].seconds / report.seconds, DIAGNOSE_TIMES_REPORT))
    return verdict("Job", targets) if targets else None


def against_rows(ours: Mapping[Job, Cost], tables: Sequence[Table]) -> Verdict | None:
    """The targets that rows of the tables carry."""
    rows = []
    misses = 0
    for table in tables:
        for row in table.rows:
            if not row.target or any(job not in ours for job in row.jobs):
                continue
            column, least, most = astuple(row.target)
            figure = row.figures(*(ours[job] for job in row.jobs))[column]
            is_met = least <= figure <= most
            name = f"{table.title}, {row.label}: {table.header[column + 1]}"
            bound = f"at least {least}" if least else f"at most {most}"
            rows.append([name, figure, bound, "yes" if is_met else "**no**"])
            misses += not is_met
    header = ["Figure", "Measured", "Target", "Met"]
    return Verdict(markdown_table(header, rows), misses) if rows else None


def verdict(subject: str, targets: Sequence[Target]) -> Verdict:
    rows = [
        [name, figure, limit, "yes" if figure <= limit else "**no**"]
        for name, figure, limit in targets
    ]
    misses = sum(figure > limit for _, figure, limit in targets)
    return Verdict(markdown_table([subject, "Measured", "Limit", "Met"], rows), misses)
