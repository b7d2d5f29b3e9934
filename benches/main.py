"""Times rankfold on simulated runs, beside cat, DuckDB and another build, and prints the tables.

Start it through benches/run, which installs what it needs. Tables go to stdout and progress to
stderr, so that the output can be pasted as it is. docs/performance.md has the method.
"""

import argparse
import math
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import limits
import page
from bench import BASELINE, OURS, Bench
from jobs import Job, Program
from runs import RUNS, folder_of, simulate
from setting import machine_table, runs_table
from tables import SECTIONS, TABLES, Table

FAILED = 1
OVER_A_LIMIT = 3
INTERRUPTED = 130


def program(text: str) -> Path:
    found = shutil.which(text)
    if not found:
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(found).absolute()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--binary", type=program, metavar="PATH", help="time this, in place of a new release build")
    add("--baseline", type=program, metavar="PATH", help="time this build too, and compare")
    add("--only", nargs="+", action="extend", choices=SECTIONS, help="only these sections")
    add("--match", default="", metavar="TEXT", help="only rows whose first cell has this text")
    add("--scale", type=float, default=1.0, metavar="F", help="multiply the size of every run")
    add("--turns", type=int, metavar="N", help="turns of every job (default: 1 to 5, by job)")
    add("--max-turns", type=int, metavar="N", help="give no job more turns than this")
    add("--cores", type=int, default=2, metavar="N", help="cores to use (default: 2)")
    add("--no-peers", action="store_true", help="do not time DuckDB")
    add("--only-simulate", action="store_true", help="stop once the runs are in the cache")
    add("--write-docs", action="store_true", help="put the tables into docs/performance.md")
    options = parser.parse_args()
    for name in ["scale", "turns", "max_turns", "cores"]:
        value = getattr(options, name)
        if value is not None and not 0 < value < math.inf:
            parser.error(f"--{name.replace('_', '-')} must be above 0")
    if options.write_docs and (options.match or options.no_peers or options.scale != 1):
        parser.error("--write-docs needs whole tables: no --match, --no-peers or --scale")
    return options


def chosen_tables(options: argparse.Namespace) -> list[Table]:
    sections = options.only or SECTIONS
    tables = [table.matching(options.match) for table in TABLES if table.section in sections]
    return [table for table in tables if table.rows]


def chosen_jobs(tables: list[Table], options: argparse.Namespace) -> list[Job]:
    jobs = dict.fromkeys(job for table in tables for job in table.jobs())
    is_absent = {Program.DUCKDB: options.no_peers, Program.BASELINE: not options.baseline}
    return [job for job in jobs if not is_absent.get(job.program)]


def release_build() -> Path:
    target = Path(os.environ["CARGO_TARGET_DIR"]).absolute()
    command = ["cargo", "build", "--release", "--locked", "--target-dir", str(target)]
    subprocess.run(command, cwd=Path(__file__).parent.parent, check=True)
    return target / "release/rankfold"


def isolate(work: str, cores: int) -> None:
    """Gives every job the same cores, the same disk for spills, and none of the user's settings."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    for name in list(os.environ):
        if name.startswith(("RANKFOLD_", "ROCPD_")) and name != "RANKFOLD_BENCHES":
            del os.environ[name]
    os.environ["TMPDIR"] = work
    os.environ["RANKFOLD_CLUSTER_TOKEN"] = secrets.token_hex()


def show(title: str, text: str) -> None:
    print(f"## {title}\n\n{text}\n", flush=True)


def show_tables(bench: Bench, tables: list[Table], cache: Path, scale: float) -> dict[str, str]:
    """Prints the tables, and returns by name those that are fit for the page."""
    fit = {"machine": machine_table(bench.builds[OURS])}
    cached = {run: folder_of(run.scaled(scale), cache) / "captures" for run in RUNS}
    cached = {run: captures for run, captures in cached.items() if captures.exists()}
    runs = runs_table(cached, scale)
    show("Machine and runs", f"{fit['machine']}\n\n{runs}")
    if len(cached) == len(RUNS):
        fit["runs"] = runs
    costs = bench.medians(OURS)
    for table in tables:
        text = page.markdown_table(table.header, [row.cells(costs) for row in table.rows])
        show(table.title, text)
        if all(job in costs and job not in bench.problems for job in table.jobs()):
            fit[table.name] = text
    return fit


def show_verdicts(bench: Bench, tables: list[Table]) -> int:
    """Prints what failed or passed a limit, and returns the exit status."""
    ours = bench.medians(OURS)
    misses = 0
    verdicts = {
        "Targets": limits.against_targets(ours),
        "Targets beside DuckDB, and for growth": limits.against_rows(ours, tables),
        "Targets for jobs with many groups": limits.against_hybrid_targets(ours),
    }
    for title, verdict in verdicts.items():
        if verdict:
            show(title, verdict.table)
            misses += verdict.misses
    if baseline := bench.medians(BASELINE):
        comparison = limits.against_baseline(ours, baseline)
        show("Against the baseline", f"{comparison.table}\n\nRows marked: {comparison.misses}")
        misses += comparison.misses
    if bench.problems:
        lines = [f"- {job.title}: {problem}" for job, problem in bench.problems.items()]
        show("Failed jobs and wrong answers", "\n".join(lines))
        return FAILED
    return OVER_A_LIMIT if misses else 0


def main() -> int:
    options = parse_options()
    tables = chosen_tables(options)
    jobs = chosen_jobs(tables, options)
    if not jobs:
        raise SystemExit("No row is left to measure.")
    builds = {OURS: options.binary or release_build()}
    if options.baseline:
        builds[BASELINE] = options.baseline

    cache = Path(os.environ["RANKFOLD_BENCHES"]).absolute()
    captures = {
        run: simulate(run.scaled(options.scale), builds[OURS], cache / "runs")
        for run in RUNS
        if any(job.run == run for job in jobs)
    }
    if options.only_simulate:
        return 0

    # Beside the runs, since /tmp may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(prefix="work-", dir=cache) as work:
        isolate(work, options.cores)
        bench = Bench(builds, captures, Path(work), options.scale, options.turns, options.max_turns)
        is_interrupted = False
        try:
            bench.time_all(jobs)
        except KeyboardInterrupt:
            is_interrupted = True
        fit = show_tables(bench, tables, cache / "runs", options.scale)
        status = show_verdicts(bench, tables)
    if options.write_docs:
        page.rewrite(fit)
    return INTERRUPTED if is_interrupted else status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.cmd[0]} exited with {error.returncode}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
