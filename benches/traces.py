"""Times a merge of simulated PyTorch traces to Parquet, beside peers that only parse them.

Start it as `benches/run traces`. Each side must find the same number of kernels, and the same sum
of their durations. A peer runs as this script again, in a process of its own. HTA is so slow that
it gets only one file for each core, so rates are compared and not times.
"""

import argparse
import importlib
import json
import math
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
JOBS = {
    "rankfold": "merge to Parquet",
    "orjson": "orjson, parse",
    "duckdb": "DuckDB, load",
    "hta": "HTA, load",
}
# A peer's own seconds, without its start-up, and the two totals.
Result = tuple[float, int, int]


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


def cores() -> int:
    return len(os.sched_getaffinity(0))


def with_orjson(folder: Path) -> Result:
    began = time.perf_counter()
    with ProcessPoolExecutor(cores()) as pool:
        results = list(pool.map(parse_with_orjson, sorted(folder.iterdir())))
    adding, kernels, total = map(sum, zip(*results, strict=True))
    return time.perf_counter() - began - adding / cores(), kernels, total


def with_duckdb(folder: Path) -> Result:
    import duckdb

    began = time.perf_counter()
    database = duckdb.connect(config={"threads": cores()})
    database.execute(
        "CREATE TABLE events AS SELECT unnest(traceEvents, max_depth := 2) "
        "FROM read_json(?, maximum_object_size = 268435456, maximum_sample_files = 1)",
        [f"{folder}/*.json"],
    )
    seconds = time.perf_counter() - began
    totals = "SELECT count(*), sum(round(dur * 1000)::BIGINT) FROM events WHERE cat = 'kernel'"
    kernels, total = database.execute(totals).fetchall()[0]
    return seconds, kernels, total


def with_hta(folder: Path) -> Result:
    # It would otherwise round times to microseconds, and so find another sum.
    os.environ["HTA_DISABLE_NS_ROUNDING"] = "1"
    # Imported by name, since it has no types and only the benchmarks install it.
    hta = importlib.import_module("hta.common.trace")
    began = time.perf_counter()
    trace = hta.Trace(trace_dir=str(folder))
    trace.parse_traces(use_memory_profiling=False)
    seconds = time.perf_counter() - began
    kernel = trace.symbol_table.get_sym_id_map()["kernel"]
    durations = [
        round(duration * 1000)
        for events in trace.get_all_traces().values()
        for duration in events[events["cat"] == kernel]["dur"]
    ]
    return seconds, len(durations), sum(durations)


PEERS = {"orjson": with_orjson, "duckdb": with_duckdb, "hta": with_hta}


def one_turn(job: str, binary: Path, folder: Path) -> tuple[Cost, list[int]]:
    if job != "rankfold":
        cost, printed = measure([sys.executable, __file__, "--peer", job, folder])
        seconds, *totals = json.loads(printed.splitlines()[-1])
        return Cost(seconds, cost.peak_mib), totals
    with tempfile.TemporaryDirectory(dir=os.environ["TMPDIR"]) as out:
        cost, _ = measure([binary, "merge", folder, "--format", "parquet", "-d", out])
        query: Command = [binary, "query", out, "--query", TOTALS, "-f", "json", "-o", "-"]
        return cost, list(json.loads(measure(query)[1])[0].values())


def costs_of(folder: Path, jobs: list[str], binary: Path, turns: int) -> dict[str, Cost]:
    results = [{job: one_turn(job, binary, folder) for job in jobs} for _ in range(turns)]
    answers = {tuple(totals) for turn in results for _, totals in turn.values()}
    if len(answers) > 1:
        raise SystemExit(f"The answers for {folder} differ: {answers}")
    return {job: median([turn[job][0] for turn in results]) for job in jobs}


def row_of(folder: Path, job: str, cost: Cost, orjson_rate: float) -> list[object]:
    files = len(list(folder.iterdir()))
    size = mebibytes(folder)
    rate = size / cost.seconds
    title = f"{files:,} × {size / files:,.1f} MiB"
    return [title, JOBS[job], cost.seconds, rate, rate / orjson_rate, cost.peak_mib]


def rows_of(folder: Path, peers: list[str], binary: Path, turns: int) -> list[list[object]]:
    jobs = ["rankfold", *(peer for peer in peers if peer != "hta")]
    costs = costs_of(folder, jobs, binary, turns)
    orjson_rate = mebibytes(folder) / costs["orjson"].seconds if "orjson" in costs else math.nan
    rows = [row_of(folder, job, cost, orjson_rate) for job, cost in costs.items()]
    if "hta" in peers:
        with tempfile.TemporaryDirectory(dir=os.environ["TMPDIR"]) as name:
            share = Path(name)
            for file in sorted(folder.iterdir())[: cores()]:
                (share / file.name).hardlink_to(file)
            cost = costs_of(share, ["rankfold", "hta"], binary, turns=1)["hta"]
            rows.append(row_of(share, "hta", cost, orjson_rate))
    return rows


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
        name, folder = options.peer
        print(json.dumps(PEERS[name](Path(folder))))
        return
    binary = options.binary or release_build()
    folders = {name: simulated(*SHAPES[name]) for name in options.only}
    peers = {"folder": ["orjson", "duckdb", "hta"], "many": ["orjson"], "large": []}
    rows = []
    with tempfile.TemporaryDirectory(prefix="work-", dir=os.environ["RANKFOLD_BENCHES"]) as work:
        isolate(work, options.cores)
        for name, folder in folders.items():
            rows += rows_of(folder, peers[name], binary, options.turns)
    table = page.markdown_table(HEADER, rows)
    print(table)
    if options.write_docs:
        page.rewrite({"traces": table})


if __name__ == "__main__":
    main()
