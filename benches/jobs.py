"""What is timed, and on which run.

A job is a plain value. Tables that name the same job therefore share one measurement of it, and no
figure can stand twice with two values.
"""

import tomllib
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from runs import HYBRID, STANDARD, Run

QUERIES: dict[str, dict[str, str]] = tomllib.loads(
    Path(__file__).with_name("queries.toml").read_text()
)
PLAIN_QUERIES = [
    "kernels",
    "api",
    "latency",
    "slowest_calls",
    "gaps_by_window",
    "busy_by_second",
    "argument_values",
    "counters",
]
# Subqueries, aggregates that heed order, intervals, frames, top-k and temporary tables.
SHAPED_QUERIES = [
    name for name, texts in QUERIES.items() if "peer" in texts and name not in PLAIN_QUERIES
]
COMPARED_QUERIES = PLAIN_QUERIES + SHAPED_QUERIES
# For short jobs, and for ratios of like times, which three turns do not settle.
MORE_TURNS = 5
OPEN_FILES = 256


class Program(Enum):
    RANKFOLD = auto()
    DUCKDB = auto()
    CAT = auto()
    # The build that --baseline names, as a peer. It reads our package.
    BASELINE = auto()


class Answer(Enum):
    """What a job is checked by."""

    NONE = auto()
    # The JSON that it prints.
    ROWS = auto()
    # Counts and sums of the rocpd tables that it writes, which must be those of the captures.
    WHOLE_RUN = auto()
    # The same counts and sums, which only another build can confirm.
    SLICE = auto()
    # The rest are read from its files, as read_back.py describes.
    LAKE = auto()
    CSV_CELLS = auto()
    BYTES = auto()
    # The JSON that it prints, against the simulator's truth file.
    TRUE_CLOCKS = auto()
    TRUE_STRAGGLERS = auto()
    TRUE_CAUSES = auto()


@dataclass(frozen=True)
class Job:
    name: str
    # The program's arguments, without the input and the output.
    words: tuple[str, ...]
    answer: Answer = Answer.NONE
    run: Run = STANDARD
    program: Program = Program.RANKFOLD
    # The option that names the output folder, if the job writes one.
    output_option: str | None = "-d"
    # The name in queries.toml, if the job is a query.
    query: str | None = None
    reads_package: bool = False
    open_files: int | None = None
    executors: int = 0
    turns: int = 3
    # It gets --parallel, which a baseline may lack, and so only our build runs it.
    needs_layout: bool = False
    # How far an integer in its answer may be from another build's.
    slack: int = 0
    # Only our build gets these. They ask for what the first release always did.
    new_options: tuple[str, ...] = ()

    @property
    def is_for_baseline(self) -> bool:
        """A baseline may need hours for a shaped query, which it leaves to SQLite."""
        is_shaped = self.query in SHAPED_QUERIES
        return self.program is Program.RANKFOLD and not self.needs_layout and not is_shaped

    @property
    def title(self) -> str:
        return f"{self.run.name}: {self.name}"


def query(name: str, *options: str, title: str | None = None) -> Job:
    words = ("query", "--query", QUERIES[name]["ours"], "--format", "json", "-o", "-", *options)
    return Job(title or f"query {name}", words, Answer.ROWS, output_option=None, query=name)


def duckdb_query(name: str) -> Job:
    job = query(name, title=f"DuckDB, query {name}")
    return replace(job, words=("query", QUERIES[name]["peer"]), program=Program.DUCKDB)


def limited_query(name: str) -> Job:
    return query(name, "--memory-limit", "1G", title=f"{name}, with 1G")


def on_package(job: Job) -> Job:
    return replace(job, name=f"{job.name}, on Parquet", reads_package=True)


def on_cluster(job: Job, executors: int) -> Job:
    return replace(job, name=f"{job.name}, cluster of {executors}", executors=executors)


def with_few_files(job: Job, run: Run) -> Job:
    return replace(job, run=run, open_files=OPEN_FILES, turns=3)


def on_layout(name: str, answer: Answer, *words: str) -> Job:
    printing = (*words, "--format", "json", "-o", "-")
    return Job(name, printing, answer, HYBRID, output_option=None, turns=2, needs_layout=True)


CAT = Job("cat and sync", (), program=Program.CAT, turns=MORE_TURNS)
# Loading the program and leaving it. Opening the inputs is part of a query, as it is for DuckDB.
START = Job("start and exit", ("--version",), output_option=None, turns=MORE_TURNS)
CHECK = Job("check", ("check",), output_option=None, turns=MORE_TURNS)
WINDOW = Job("merge a 25%-75% window", ("merge", "--start", "25%", "--end", "75%"), Answer.SLICE)
SQLITE = Job("merge to SQLite", ("merge",), Answer.WHOLE_RUN, turns=MORE_TURNS)
FLAT = Job("merge to SQLite, flat", ("merge", "--layout", "flat"), Answer.WHOLE_RUN)
PER_PROCESS = Job(
    "merge to SQLite, per process", ("merge", "--layout", "per-process"), Answer.WHOLE_RUN
)
PARQUET = Job(
    "merge to Parquet", ("merge", "--format", "parquet"), Answer.WHOLE_RUN, turns=MORE_TURNS
)
DUCKDB_MERGE = Job("DuckDB, merge to Parquet", ("merge",), Answer.WHOLE_RUN, program=Program.DUCKDB)
SUMMARY = Job("summary", ("summary", "--domain-summary", "--format", "csv"), Answer.CSV_CELLS)
REPORT = Job("report", ("report",))
EXPORT = Job("export", ("export", "--run", "bench"), Answer.LAKE, output_option="--to")
EVENTS_EXPORT = replace(EXPORT, name="export --events-only", new_options=("--events-only",))
CSV = Job("convert to CSV", ("convert", "-f", "csv"), Answer.BYTES)
PERFETTO = Job("convert to Perfetto", ("convert", "-f", "pftrace"))
OTF2 = Job("convert to OTF2", ("convert", "-f", "otf2"))
SORT = limited_query("sort")
AGGREGATION = limited_query("aggregation")
ALIGN = replace(query("clocks", "--align", "collectives", title="align by collectives"), slack=1000)
CLOCKS_SQL = """SELECT hostname, offset_ns, drift_ppm, origin_ns, uncertainty_ns
    FROM clocks JOIN clock_quality USING (hostname)"""
ALIGN_GROUPS = on_layout(
    "align", Answer.TRUE_CLOCKS, "query", "--query", CLOCKS_SQL, "--align", "collectives"
)
STRAGGLERS = on_layout("analyze stragglers", Answer.TRUE_STRAGGLERS, "analyze", "stragglers")
DIAGNOSE = on_package(on_layout("diagnose", Answer.TRUE_CAUSES, "diagnose"))
BASELINE_REPORT = on_package(
    Job("the baseline's report", ("report",), run=HYBRID, program=Program.BASELINE, turns=2)
)
