#!/usr/bin/env python3
"""Times rankfold beside its peers on any folder of captures, and compares their answers.

docs/performance.md has the method and the current figures.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from answers import require, rows_of, same_rows, totals
from measure import Bench, Taken, Words, mebibytes, run, table

HERE = Path(__file__).resolve().parent
QUERIES = tomllib.loads((HERE / "queries.toml").read_text())
AS_JSON = ["--format", "json", "-o", "-"]
WINDOW = ["--start", "25%", "--end", "75%"]
WRITERS: dict[str, list[str]] = {
    "merge to SQLite": ["merge"],
    "merge a 25%-75% window": ["merge", *WINDOW],
    "merge to Parquet": ["merge", "--format", "parquet"],
    "summary": ["summary", "--domain-summary", "--format", "csv"],
    "report": ["report"],
    "export": ["export", "--run", "bench"],
    "convert to CSV": ["convert", "-f", "csv"],
    "convert to Perfetto": ["convert", "-f", "pftrace"],
    "convert to OTF2": ["convert", "-f", "otf2"],
}


def write(bench: Bench, job: str, folder: Path, *more: str) -> Taken:
    command, *options = WRITERS[job]
    return bench.ours(command, folder, "--to" if command == "export" else "-d", bench.fresh("ours"), *options, *more)


def copy_and_sync(bench: Bench, folder: Path) -> Taken:
    target = bench.fresh("cat")
    target.mkdir()
    return run(["sh", "-c", 'cat "$@" > "$0" && sync "$0"', target / "all", *sorted(folder.rglob("*.db"))])


def duckdb_merge(bench: Bench, folder: Path) -> Taken:
    taken = run([sys.executable, bench.peer, "parquet", folder, bench.fresh("duckdb")])
    return Taken(float(taken.stdout), taken.peak_mib, "")


def merges(bench: Bench, folder: Path) -> None:
    jobs = ["merge a 25%-75% window", "merge to SQLite"]
    floor, check, *merged = bench.side_by_side(
        partial(copy_and_sync, bench, folder),
        partial(bench.ours, "check", folder),
        *(partial(write, bench, job, folder) for job in jobs),
    )
    require(totals(bench.work / "ours") == totals(folder), "the merged database differs from its inputs")
    named = zip(["cat and sync", "check", *jobs], [floor, check, *merged], strict=True)
    rows = [[job, taken.seconds, taken.seconds / floor.seconds, taken.peak_mib] for job, taken in named]
    table("Against the disk", ["Job", "Seconds", "× cat", "Peak MiB"], rows)


def outputs(bench: Bench, folder: Path) -> None:
    jobs = list(WRITERS)[:1:-1]
    peer, *ours = bench.side_by_side(
        partial(duckdb_merge, bench, folder), *(partial(write, bench, job, folder) for job in jobs)
    )
    require(totals(bench.work / "ours/merged.rpdb") == totals(bench.work / "duckdb"), "the Parquet files differ")
    named = reversed([*zip(jobs, ours, strict=True), ("DuckDB, merge to Parquet", peer)])
    rows = [[job, taken.seconds, peer.seconds / taken.seconds, taken.peak_mib] for job, taken in named]
    table("Against DuckDB's merge", ["Job", "Seconds", "× as fast", "Peak MiB"], rows)
    print(f"\nParquet: ours {mebibytes(bench.work / 'ours'):.1f} MiB, DuckDB's {mebibytes(bench.work / 'duckdb'):.1f}")


def race(bench: Bench, name: str, folder: Path) -> list[float]:
    def duckdb() -> Taken:
        taken = run([sys.executable, HERE / "peer.py", bench.peer, folder, name, QUERIES[name].get("peer", "")])
        return Taken(json.loads(taken.stdout)["seconds"], taken.peak_mib, taken.stdout)

    query = partial(bench.ours, "query", folder, "--query", QUERIES[name]["ours"], *AS_JSON)
    ours, peer = bench.side_by_side(query, duckdb)
    same_rows(name, rows_of(ours.stdout), json.loads(peer.stdout)["rows"])
    return [ours.seconds, peer.seconds, peer.seconds / ours.seconds]


def queries(bench: Bench, folder: Path, counters: Path | None) -> None:
    results: dict[str, list[float]] = {}
    for source, needs_counters in [(folder, False), *([(counters, True)] if counters else [])]:
        write(bench, "merge to Parquet", source)
        for name in (name for name, query in QUERIES.items() if query.get("needs_counters", False) == needs_counters):
            results[name] = race(bench, name, source) + race(bench, name, bench.work / "ours/merged.rpdb")
    means = [statistics.geometric_mean(row[column] for row in list(results.values())[:3]) for column in (2, 5)]
    rows: list[list[object]] = [[name, *row] for name, row in results.items()]
    rows.insert(3, ["geometric mean of these", "", "", means[0], "", "", means[1]])
    table("Queries, in seconds", ["Query", "In place", "DuckDB", "× as fast", "Parquet", "DuckDB", "× as fast"], rows)


def growth(title: str, bench: Bench, folders: list[Path], jobs: dict[str, Callable[[Path], Taken]]) -> None:
    rows = []
    for name, job in jobs.items():
        small, large = (bench.side_by_side(partial(job, folder))[0] for folder in folders)
        rows.append([name, small.seconds, large.seconds, large.seconds / small.seconds, small.peak_mib, large.peak_mib])
    table(title, ["Job", "Seconds", "Larger", "× the time", "Peak MiB", "Larger"], rows)


def longer(bench: Bench, folders: list[Path]) -> None:
    def limited(sql: str, folder: Path) -> Taken:
        return bench.ours("query", folder, "--memory-limit", "1G", "--query", sql, *AS_JSON)

    jobs: dict[str, Callable[[Path], Taken]] = {job: partial(write, bench, job) for job in WRITERS}
    sort = "SELECT max(gap) FROM (SELECT start - lag(start) OVER (ORDER BY duration, start) AS gap FROM regions)"
    jobs["sort, with 1G"] = partial(limited, sort)
    jobs["aggregation, with 1G"] = partial(limited, "SELECT count(*) FROM (SELECT 1 FROM regions GROUP BY guid, start)")
    growth("More steps", bench, folders, jobs)


def wider(bench: Bench, folders: list[Path]) -> None:
    def few_files(words: Words, folder: Path) -> Taken:
        command = [bench.binary, words[0], folder, "-d", bench.fresh("ours"), *words[1:]]
        return run(["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", *command])

    jobs = {job: WRITERS[job] for job in ("merge to SQLite", "merge to Parquet", "report")}
    jobs["merge to SQLite"] = ["merge", "--layout", "flat"]
    jobs["merge to SQLite, per process"] = ["merge", "--layout", "per-process"]
    jobs["query"] = ["query", "--query", QUERIES["api"]["ours"]]
    jobs["align by collectives"] = ["query", "--align", "collectives", "--query", "SELECT * FROM clocks"]
    growth("More ranks, under ulimit -n 256", bench, folders, {job: partial(few_files, jobs[job]) for job in jobs})


@contextmanager
def cluster_of(bench: Bench, executors: int) -> Iterator[tuple[list[str], int]]:
    """The options that use a cluster with each executor pinned to one core, and its scheduler's pid."""
    with ExitStack() as stack:

        def start(*words: str | Path) -> tuple[str, int]:
            server = stack.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE, text=True))
            stack.callback(server.terminate)
            assert server.stdout
            return server.stdout.readline().split()[-1], server.pid

        address, pid = start(bench.binary, "cluster", "scheduler", "--listen", "127.0.0.1:0")
        for core in sorted(os.sched_getaffinity(0))[:executors]:
            start("taskset", "-c", str(core), bench.binary, "cluster", "executor", "--scheduler", address)
        run(["sleep", "0.5"])
        yield ["--cluster", address], pid


def cluster(bench: Bench, folder: Path, wide: Path | None) -> None:
    os.environ["RANKFOLD_CLUSTER_TOKEN"] = os.urandom(16).hex()

    def on(executors: int) -> Taken:
        with cluster_of(bench, executors) as (options, _):
            return write(bench, "merge to Parquet", folder, *options)

    here = partial(write, bench, "merge to Parquet", folder, "--threads", "2")
    taken = bench.side_by_side(here, partial(on, 1), partial(on, 2))
    require(totals(bench.work / "ours/merged.rpdb") == totals(folder), "the cluster's package differs from its inputs")
    named = zip(["embedded, two threads", "one executor", "two executors"], taken, strict=True)
    rows = [[name, t.seconds, taken[1].seconds / t.seconds, t.seconds / taken[0].seconds] for name, t in named]
    table("Merge to Parquet on a cluster", ["Where", "Seconds", "× as fast as one", "× the embedded time"], rows)
    if wide:
        scheduler_cost(bench, wide)


def scheduler_cost(bench: Bench, wide: Path) -> None:
    jobs: dict[str, Words] = {
        "query": ["query", "--query", QUERIES["api"]["ours"], *AS_JSON],
        "merge to Parquet": ["merge", "--format", "parquet", "-d", bench.fresh("ours")],
    }
    rows = []
    for name, words in jobs.items():
        here = bench.ours(*words, wide)
        with cluster_of(bench, 2) as (options, pid):
            there = bench.ours(*words, wide, *options)
            ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))
            peak = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
        if name == "query":
            same_rows(name, rows_of(there.stdout), rows_of(here.stdout))
        rows.append([name, here.seconds, there.seconds, ticks / os.sysconf("SC_CLK_TCK"), peak])
    table("The scheduler's cost on the wide run", ["Job", "Embedded s", "Cluster s", "Its CPU s", "Its peak MiB"], rows)


def main() -> None:
    sections = ["merges", "outputs", "queries", "longer", "wider", "cluster"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a folder of captures")
    parser.add_argument("--counters", type=Path, help="a run with hardware counters")
    parser.add_argument("--longer", type=Path, help="the run with more steps")
    parser.add_argument("--wider", type=Path, nargs=2, metavar="RUN", help="a run, and the same with more ranks")
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--binary", type=Path, default=Path("rankfold"), help="a release build")
    parser.add_argument("--peer", type=Path, default=HERE.parent.parent / "shared/tools/duckdb_peer.py")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="rankfold-bench-") as work:
        bench = Bench(args.binary, args.peer, Path(work), args.repeats)
        once = Bench(args.binary, args.peer, Path(work), 1)
        # Two short times of like size make a ratio that three turns do not settle.
        often = Bench(args.binary, args.peer, Path(work), 4 * args.repeats - 1)
        bench.ours("check", args.run)  # Warms the page cache.
        runners: dict[str, Callable[[], None]] = {
            "merges": lambda: merges(bench, args.run),
            "outputs": lambda: outputs(bench, args.run),
            "queries": lambda: queries(bench, args.run, args.counters),
            "longer": lambda: longer(once, [args.run, args.longer]) if args.longer else None,
            "wider": lambda: wider(bench, args.wider) if args.wider else None,
            "cluster": lambda: cluster(often, args.run, args.wider and args.wider[1]),
        }
        for section in args.only:
            runners[section]()


if __name__ == "__main__":
    main()
