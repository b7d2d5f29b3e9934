"""Times a lake of many runs beside one of two, and an export beside one of ten times the steps.

Start it as `benches/run lake`. It exits with 3 if a figure is over its limit.
"""

import argparse
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import page
from main import OVER_A_LIMIT, isolate, program, release_build
from measure import Command, Cost, JobError, measure, mebibytes, median, reload
from runs import Run, simulate
from tables import FLAT_MEMORY

FORMATS = ["delta", "parquet"]
FEW_RUNS = 2
NIGHTLY = Run("nightly", ranks=4, steps=20)
SHORT = Run("short", ranks=2, steps=2600)
LONG = Run("long", ranks=SHORT.ranks, steps=10 * SHORT.steps)
# These commands take milliseconds, so they get many turns.
TURNS = 15
TIME_LIMIT = 2.0
TOTALS = "SELECT name, count(*), sum(duration) FROM kernels {} GROUP BY name ORDER BY name"
ONE_RUN = "night-1"
# Each command, with whether it is held to the limit.
COMMANDS = {
    "query --run": (["query", "--run", ONE_RUN, "--query", TOTALS.format("")], True),
    "lake list": (["lake", "list"], True),
    "query, WHERE run =": (["query", "--query", TOTALS.format(f"WHERE run = '{ONE_RUN}'")], False),
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run lake", description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--binary", type=program, metavar="PATH", help="time this, in place of a new release build")
    add("--runs", type=int, default=200, metavar="N", help="runs in the large lake (default: 200)")
    add("--only", choices=["runs", "memory"], help="only this table")
    add("--write-docs", action="store_true", help="put the tables into docs/performance.md")
    return parser.parse_args()


def fill(binary: Path, captures: Path, lake: Path, runs: int) -> None:
    """Leaves a copy of the lake as it was with few runs. The lake is named after its format."""
    for number in range(runs):
        if number == FEW_RUNS:
            shutil.copytree(lake, lake.with_suffix(".few"))
        naming = ["--table-format", lake.name, "--run", f"night-{number}"]
        measure([binary, "export", captures, "--to", lake, *naming])


def time_both(binary: Path, words: list[str], lakes: list[Path]) -> tuple[list[Cost], list[str]]:
    """The median cost on each lake, and what was printed for each."""
    commands: list[Command] = [[binary, *words, lake, "-f", "csv", "-o", "-"] for lake in lakes]
    turns = [[measure(command) for command in commands] for _ in range(TURNS)]
    costs = [median([cost for cost, _ in side]) for side in zip(*turns, strict=True)]
    return costs, [printed for _, printed in turns[0]]


def runs_table(binary: Path, captures: Path, work: Path, runs: int) -> tuple[str, int]:
    print(f"Exporting {runs} runs to each lake", file=sys.stderr)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: fill(binary, captures, work / name, runs), FORMATS))
    os.sync()
    rows = []
    misses = 0
    for name in FORMATS:
        for label, (words, is_limited) in COMMANDS.items():
            (few, many), printed = time_both(binary, words, [work / f"{name}.few", work / name])
            is_list = words[0] == "lake"
            if printed[1].count("whole") != runs if is_list else printed[0] != printed[1]:
                raise JobError(f"{label} gives a wrong answer on the large {name} lake")
            ratio = many.seconds / few.seconds
            is_over = is_limited and ratio > TIME_LIMIT
            verdict = "**no**" if is_over else "yes" if is_limited else ""
            rows.append([name, label, 1e3 * few.seconds, 1e3 * many.seconds, ratio, verdict])
            misses += is_over
    times = [f"ms, {FEW_RUNS} runs", f"ms, {runs} runs"]
    header = ["Lake", "Command", *times, "× the time", f"Within {TIME_LIMIT:g}×"]
    return page.markdown_table(header, rows), misses


def memory_table(binary: Path, cache: Path, work: Path) -> tuple[str, int]:
    rows = []
    misses = 0
    lake = work / "lake"
    for options in [[], ["--skip-analyses"]]:
        peaks = []
        for run in [SHORT, LONG]:
            captures = simulate(run, binary, cache)
            cost, _ = measure([binary, "export", captures, "--to", lake, "--run", "a", *options])
            peaks.append(cost.peak_mib)
            figures = [cost.seconds, mebibytes(lake), cost.peak_mib, cost.peak_mib / peaks[0]]
            rows.append([" ".join(["export", *options]), f"{run.steps:,}", *figures])
            shutil.rmtree(lake)
        misses += peaks[1] > FLAT_MEMORY * peaks[0]
    header = ["Job", "Steps", "Seconds", "Output MiB", "Peak MiB", "× the peak"]
    return page.markdown_table(header, rows), misses


def main() -> int:
    options = parse_options()
    if options.runs <= FEW_RUNS:
        raise SystemExit(f"--runs must be above {FEW_RUNS}")
    binary = options.binary or release_build()
    cache = Path(os.environ["RANKFOLD_BENCHES"]).absolute()
    captures = simulate(NIGHTLY, binary, cache / "runs")
    reload(binary)
    results = {}
    with tempfile.TemporaryDirectory(prefix="work-", dir=cache) as work:
        isolate(work, cores=2)
        if options.only != "memory":
            results["lake-runs"] = runs_table(binary, captures, Path(work), options.runs)
        if options.only != "runs":
            results["lake-memory"] = memory_table(binary, cache / "runs", Path(work))
    tables = {name: table for name, (table, _) in results.items()}
    print("\n\n".join(tables.values()))
    if options.write_docs:
        page.rewrite(tables)
    return OVER_A_LIMIT if any(misses for _, misses in results.values()) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except JobError as error:
        sys.exit(str(error))
