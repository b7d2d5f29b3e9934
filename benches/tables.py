"""The tables of docs/performance.md.

A row names the jobs that it needs and works its cells out from their costs. So choosing rows also
chooses what is timed, and a table needs no code that runs anything.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from statistics import geometric_mean

import jobs
from jobs import COMPARED_QUERIES, SHAPED_QUERIES, Job
from measure import MIB, Cost
from runs import HYBRID, HYBRID_LONGER, HYBRID_WIDER, LONGER, STANDARD, WIDE, WIDER

# What was not measured is NaN, which carries through every ratio and prints as a dash.
MISSING = Cost(math.nan, math.nan, math.nan)
# The job whose needs the sizing table estimates: 1,000 ranks of 4 GB.
SIZED_BYTES = 4e12
# A peak counts as flat while ten times the steps multiply it by no more than this.
FLAT_MEMORY = 1.25


@dataclass(frozen=True)
class Target:
    """Bounds on one of a row's figures."""

    column: int
    least: float = 0
    most: float = math.inf


@dataclass(frozen=True)
class Row:
    label: str
    jobs: list[Job]
    # Takes the cost of each job, in order. None stands for an empty cell.
    figures: Callable[..., list[float | None]]
    target: Target | None = None

    def cells(self, costs: Mapping[Job, Cost]) -> list[object]:
        return [self.label, *self.figures(*(costs.get(job, MISSING) for job in self.jobs))]


@dataclass(frozen=True)
class Table:
    # Names the table's markers in the page.
    name: str
    section: str
    title: str
    header: list[str]
    rows: list[Row]

    def jobs(self) -> list[Job]:
        return [job for row in self.rows for job in row.jobs]

    def matching(self, text: str) -> "Table":
        return replace(self, rows=[row for row in self.rows if text.lower() in row.label.lower()])


def disk() -> Table:
    def figures(floor: Cost, cost: Cost) -> list[float | None]:
        return [cost.seconds, cost.seconds / floor.seconds, cost.peak_mib]

    timed = [jobs.SQLITE, jobs.WINDOW, jobs.CHECK]
    # The peak of `cat` is below what measure.py can see.
    floor = Row(jobs.CAT.name, [jobs.CAT], lambda cost: [cost.seconds, 1.0, None])
    rows = [floor, *(Row(job.name, [jobs.CAT, job], figures) for job in timed)]
    header = ["Job", "Seconds", "× the time of cat", "Peak MiB"]
    return Table("disk", "disk", "Against the disk", header, rows)


OUTPUTS = [
    jobs.PARQUET,
    jobs.SUMMARY,
    jobs.REPORT,
    jobs.EXPORT,
    jobs.EVENTS_EXPORT,
    jobs.CSV,
    jobs.PERFETTO,
    jobs.OTF2,
]


def outputs() -> Table:
    def figures(peer: Cost, cost: Cost) -> list[float | None]:
        return [cost.seconds, peer.seconds / cost.seconds, cost.peak_mib, cost.output_mib]

    timed = [jobs.DUCKDB_MERGE, *OUTPUTS]
    targets = {jobs.PARQUET: Target(column=1, least=10)}
    rows = [Row(job.name, [jobs.DUCKDB_MERGE, job], figures, targets.get(job)) for job in timed]
    header = ["Job", "Seconds", "× as fast as DuckDB's merge", "Peak MiB", "Output MiB"]
    return Table("outputs", "outputs", "Against DuckDB's merge", header, rows)


def queries(
    name: str, title: str, source: Callable[[Job], Job], peer_turns: int, least_mean: float
) -> Table:
    def figures(start: Cost, ours: Cost, peer: Cost) -> list[float | None]:
        seconds = ours.seconds - start.seconds
        return [seconds, peer.seconds, peer.seconds / seconds, ours.peak_mib, peer.peak_mib]

    def start_up(start: Cost, peer: Cost) -> list[float | None]:
        return [start.seconds, peer.start_seconds, None, None, None]

    def sides(query: str) -> list[Job]:
        peer = replace(jobs.duckdb_query(query), turns=peer_turns)
        return [source(replace(jobs.query(query), turns=jobs.MORE_TURNS)), source(peer)]

    def over(
        label: str, chosen: list[str], combine: Callable[[list[float]], float], least: float
    ) -> Row:
        def combined(start: Cost, *costs: Cost) -> list[float | None]:
            pairs = zip(costs[::2], costs[1::2], strict=True)
            ratios = [peer.seconds / (ours.seconds - start.seconds) for ours, peer in pairs]
            speedup = math.nan if any(map(math.isnan, ratios)) else combine(ratios)
            return [None, None, speedup, None, None]

        timed = [jobs.START, *(job for each in chosen for job in sides(each))]
        return Row(label, timed, combined, Target(column=2, least=least))

    every = COMPARED_QUERIES
    shaped = SHAPED_QUERIES
    rows = [
        *(Row(query, [jobs.START, *sides(query)], figures) for query in every),
        over("geometric mean of all", every, geometric_mean, least_mean),
        over(f"geometric mean from {shaped[0]} on", shaped, geometric_mean, least_mean),
        over("worst of all", every, min, 1.0),
        Row("start-up, left out above", [jobs.START, sides(every[0])[1]], start_up),
    ]
    header = ["Query", "Seconds", "DuckDB's seconds", "× as fast", "Peak MiB", "DuckDB's peak MiB"]
    return Table(name, "queries", title, header, rows)


def longer() -> Table:
    def figures(short: Cost, long: Cost) -> list[float | None]:
        slowdown = long.seconds / short.seconds
        return [long.seconds, slowdown, long.peak_mib, long.peak_mib / short.peak_mib]

    timed = [jobs.SQLITE, jobs.WINDOW, *OUTPUTS, jobs.SORT, jobs.AGGREGATION]
    flat = dict.fromkeys([jobs.EXPORT, jobs.EVENTS_EXPORT], Target(column=3, most=FLAT_MEMORY))
    rows = [Row(job.name, [job, replace(job, run=LONGER)], figures, flat.get(job)) for job in timed]
    header = ["Job", "Seconds", "× the standard time", "Peak MiB", "× the standard peak"]
    return Table("longer", "longer", "Ten times the steps", header, rows)


def longer_queries() -> Table:
    def slowdown(start: Cost, short: Cost, long: Cost) -> float:
        return (long.seconds - start.seconds) / (short.seconds - start.seconds)

    def figures(start: Cost, *costs: Cost) -> list[float | None]:
        slowdowns = [slowdown(start, *costs[:2]), slowdown(start, *costs[2:])]
        peak = max(cost.peak_mib for cost in costs)
        return [costs[1].seconds, costs[3].seconds, max(slowdowns), peak]

    def row(name: str) -> Row:
        in_place = jobs.limited_query(name)
        sources = [in_place, jobs.on_package(in_place)]
        timed = [replace(job, run=run) for job in sources for run in (STANDARD, LONGER)]
        return Row(name, [jobs.START, *timed], figures, Target(column=2, most=15))

    seconds = ["Seconds, in place", "Seconds, on Parquet", "× the standard time, at worst"]
    header = ["Query", *seconds, "Peak MiB"]
    rows = [row(name) for name in COMPARED_QUERIES]
    return Table("longer-queries", "longer", "Queries on ten times the steps", header, rows)


def wider() -> Table:
    def figures(few: Cost, many: Cost) -> list[float | None]:
        return [few.seconds, many.seconds, many.seconds / few.seconds, few.peak_mib, many.peak_mib]

    def row(job: Job) -> Row:
        return Row(job.name, [jobs.with_few_files(job, run) for run in (WIDE, WIDER)], figures)

    timed = [jobs.FLAT, jobs.PER_PROCESS, jobs.PARQUET, jobs.REPORT, jobs.query("api"), jobs.ALIGN]
    seconds = ["Seconds, wide", "Seconds, wider", "× the time"]
    header = ["Job", *seconds, "Peak MiB, wide", "Peak MiB, wider"]
    return Table("wider", "wider", "Ten times the ranks", header, [row(job) for job in timed])


def hybrid() -> Table:
    def figures(small: Cost, wide: Cost, long: Cost) -> list[float | None]:
        cells: list[float | None] = [small.seconds, small.peak_mib]
        for large in (wide, long):
            cells += [large.seconds, large.seconds / small.seconds, large.peak_mib]
        return cells

    runs = [HYBRID, HYBRID_WIDER, HYBRID_LONGER]
    timed = [jobs.ALIGN_GROUPS, jobs.STRAGGLERS, jobs.DIAGNOSE, jobs.BASELINE_REPORT]
    rows = [Row(job.name, [replace(job, run=run) for run in runs], figures) for job in timed]
    header = ["Job", "Seconds", "Peak MiB"]
    for larger in ["wider", "longer"]:
        header += [f"Seconds, {larger}", "× the time", f"Peak MiB, {larger}"]
    return Table("jobs", "jobs", "Jobs with many groups", header, rows)


def executors() -> Table:
    def figures(embedded: Cost, one: Cost, cost: Cost) -> list[float | None]:
        return [cost.seconds, one.seconds / cost.seconds, cost.seconds / embedded.seconds]

    one = jobs.on_cluster(jobs.PARQUET, 1)
    two = jobs.on_cluster(jobs.PARQUET, 2)
    rows = [
        Row("one executor", [jobs.PARQUET, one, one], figures),
        Row("two executors", [jobs.PARQUET, one, two], figures),
    ]
    header = ["Cluster", "Seconds", "× as fast as one", "× the time without a cluster"]
    return Table("executors", "cluster", "Merging on a cluster", header, rows)


def scheduler() -> Table:
    def figures(embedded: Cost, cost: Cost) -> list[float | None]:
        server = cost.scheduler or MISSING
        return [cost.seconds, cost.seconds / embedded.seconds, server.seconds, server.peak_mib]

    def row(job: Job) -> Row:
        distributed = jobs.on_cluster(replace(job, run=WIDER), 2)
        return Row(job.name, [jobs.with_few_files(job, WIDER), distributed], figures)

    rows = [row(jobs.query("api")), row(jobs.PARQUET)]
    of_scheduler = ["Scheduler's CPU seconds", "Scheduler's peak MiB"]
    header = ["Job", "Seconds", "× the time without a cluster", *of_scheduler]
    return Table("scheduler", "cluster", "The wider run on a cluster", header, rows)


def sizing() -> Table:
    def row(cores: int) -> Row:
        # What `cat` writes is the size of the captures.
        def figures(copy: Cost, one: Cost) -> list[float | None]:
            captured = copy.output_mib * MIB
            bytes_per_second = cores * captured / one.seconds
            return [SIZED_BYTES / bytes_per_second / 60, bytes_per_second / 1e9]

        return Row(str(cores), [jobs.CAT, jobs.on_cluster(jobs.PARQUET, 1)], figures)

    header = ["Executor cores", "Minutes, if storage keeps up", "GB/s of reading"]
    return Table("sizing", "cluster", "Sizing: an estimate", header, [row(32), row(128)])


TABLES = [
    disk(),
    outputs(),
    # DuckDB takes seconds for each of these, so one turn keeps the section to minutes.
    queries(
        "queries-in-place", "Queries on the databases", lambda job: job, peer_turns=1, least_mean=8
    ),
    queries(
        "queries-on-parquet",
        "Queries on the Parquet package",
        jobs.on_package,
        peer_turns=5,
        least_mean=2.5,
    ),
    longer(),
    longer_queries(),
    wider(),
    hybrid(),
    executors(),
    scheduler(),
    sizing(),
]
SECTIONS = list(dict.fromkeys(table.section for table in TABLES))
