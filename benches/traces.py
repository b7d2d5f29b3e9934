"""Times a merge of simulated PyTorch traces to Parquet, beside peers that only parse them.

Start it as `benches/run traces`. Each side must find the same number of kernels, and the same sum
of their durations. A peer runs as this script again, in a process of its own.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import page
import trace_files
from main import isolate, program, release_build
from measure import MIB, Command, Cost, measure, mebibytes, median

# Each with its files, and the MiB of one. No peer gets the large file: a tree of it exceeds memory.
SHAPES = {"folder": (16, 32.0), "many": (1024, 0.5), "large": (1, 4800.0)}
TOTALS = "SELECT count(*), sum(duration) FROM kernels"
HEADER = ["Traces", "Job", "Seconds", "MiB/s", "× as fast as orjson", "Peak MiB"]


def simulated(files: int, size: float) -> Path:
    folder = Path(os.environ["RANKFOLD_BENCHES"]).absolute() / f"traces/{files}-of-{size:g}-mib"
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        partial.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor() as pool:
            tasks = [
                pool.submit(trace_files.write, partial, rank, files, int(size * MIB))
                for rank in range(files)
            ]
        for task in tasks:
            task.result()
        partial.rename(folder)
    return folder


def parse_with_orjson(file: Path) -> tuple[float, int, int]:
    """The seconds that adding up took, which are not parsing, and the two totals."""
    import orjson

    events = orjson.loads(file.read_bytes())["traceEvents"]
    began = time.perf_counter()
    durations = [round(event["dur"] * 1000) for event in events if event.get("cat") == "kernel"]
    return time.perf_counter() - began, len(durations), sum(durations)


def run_peer(name: str, folder: Path) -> None:
    """Prints its own seconds, without its start-up, and the totals."""
    import duckdb

    cores = len(os.sched_getaffinity(0))
    began = time.perf_counter()
    if name == "orjson":
        with ProcessPoolExecutor(cores) as pool:
            results = list(pool.map(parse_with_orjson, sorted(folder.iterdir())))
        adding, kernels, total = map(sum, zip(*results, strict=True))
        print(json.dumps([time.perf_counter() - began - adding / cores, kernels, total]))
        return
    database = duckdb.connect(config={"threads": cores})
    database.execute(
        "CREATE TABLE events AS SELECT unnest(traceEvents, max_depth := 2) "
        "FROM read_json(?, maximum_object_size = 268435456, maximum_sample_files = 1)",
        [f"{folder}/*.json"],
    )
    seconds = time.perf_counter() - began
    totals = "SELECT count(*), sum(round(dur * 1000)::BIGINT) FROM events WHERE cat = 'kernel'"
    print(json.dumps([seconds, *database.execute(totals).fetchall()[0]]))


def one_turn(job: str, binary: Path, folder: Path) -> tuple[Cost, list[int]]:
    if job != "rankfold":
        cost, printed = measure([sys.executable, __file__, "--peer", job, folder])
        seconds, *totals = json.loads(printed)
        return Cost(seconds, cost.peak_mib), totals
    with tempfile.TemporaryDirectory(dir=os.environ["TMPDIR"]) as out:
        cost, _ = measure([binary, "merge", folder, "--format", "parquet", "-d", out])
        query: Command = [binary, "query", out, "--query", TOTALS, "-f", "json", "-o", "-"]
        return cost, list(json.loads(measure(query)[1])[0].values())


def rows_of(folder: Path, jobs: list[str], binary: Path, turns: int) -> list[list[object]]:
    results = [{job: one_turn(job, binary, folder) for job in jobs} for _ in range(turns)]
    answers = {tuple(totals) for turn in results for _, totals in turn.values()}
    if len(answers) > 1:
        raise SystemExit(f"The answers for {folder} differ: {answers}")
    costs = {job: median([turn[job][0] for turn in results]) for job in jobs}
    size = mebibytes(folder)
    title = f"{len(list(folder.iterdir())):,} × {size / len(list(folder.iterdir())):,.1f} MiB"
    names = {"rankfold": "merge to Parquet", "orjson": "orjson, parse", "duckdb": "DuckDB, load"}
    orjson = costs["orjson"].seconds if "orjson" in costs else float("nan")
    return [
        [title, names[job], cost.seconds, size / cost.seconds, orjson / cost.seconds, cost.peak_mib]
        for job, cost in costs.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run traces", description=__doc__)
    add = parser.add_argument
    add("--binary", type=program, metavar="PATH", help="time this, in place of a new release build")
    add("--only", nargs="+", choices=SHAPES, default=list(SHAPES), help="only these traces")
    add("--turns", type=int, default=3, metavar="N", help="turns of each job (default: 3)")
    add("--cores", type=int, default=2, metavar="N", help="cores to use (default: 2)")
    add("--write-docs", action="store_true", help="put the table into docs/performance.md")
    add("--peer", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        run_peer(options.peer[0], Path(options.peer[1]))
        return
    binary = options.binary or release_build()
    folders = {name: simulated(*SHAPES[name]) for name in options.only}
    peers = {"folder": ["orjson", "duckdb"], "many": ["orjson"], "large": []}
    rows = []
    with tempfile.TemporaryDirectory(prefix="work-", dir=os.environ["RANKFOLD_BENCHES"]) as work:
        isolate(work, options.cores)
        for name, folder in folders.items():
            rows += rows_of(folder, ["rankfold", *peers[name]], binary, options.turns)
    table = page.markdown_table(HEADER, rows)
    print(table)
    if options.write_docs:
        page.rewrite({"traces": table})


if __name__ == "__main__":
    main()
