"""Times ten million rows on their way to polars beside the same query in Rust, and the import.

Start it as `benches/run python WHEEL`. It exits with 3 if a figure is over its limit.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import page
from main import OVER_A_LIMIT, isolate, program
from measure import Command, JobError, measure
from runs import STANDARD, simulate

HERE = Path(__file__).resolve().parent
TURNS = 7
RATIO_LIMIT = 1.2
IMPORT_LIMIT_MS = 100
# The standard run has 1.75 million kernels.
QUERY = " UNION ALL ".join(["SELECT name, start, duration FROM kernels"] * 6)
# It prints what python_peer.rs does, and like that starts its clock once the run is open.
TO_POLARS = """
import sys, time, polars, rankfold
run = rankfold.open(sys.argv[1], quiet=True)
began = time.perf_counter()
frame = run.sql(sys.argv[2]).to_polars()
print(time.perf_counter() - began, frame.height, frame[:, -1].sum())
"""
IMPORT = """
import time
began = time.perf_counter()
import rankfold
print(time.perf_counter() - began)
"""


def parse_options() -> argparse.Namespace:
    summary = __doc__.splitlines()[0]
    parser = argparse.ArgumentParser(prog="benches/run python", description=summary)
    add = parser.add_argument
    add("wheel", type=Path, help="as .ci/release builds it")
    add("--peer", type=program, metavar="PATH", help="a built python_peer.rs")
    add("--write-docs", action="store_true", help="put the tables into docs/python.md")
    return parser.parse_args()


def build_peer(work: Path) -> Path:
    """`cargo bench` would add the tests' features to the dependencies, and compile them again."""
    cargo = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    lines = subprocess.check_output(cargo, cwd=HERE.parent, text=True).splitlines()
    options = ["--edition=2024", "-Copt-level=3", f"-Clinker={os.environ['CC']}"]
    options.append(f"-Ldependency={os.environ['CARGO_TARGET_DIR']}/release/deps")
    for message in map(json.loads, lines):
        options += [f"-L{path}" for path in message.get("linked_paths", [])]
        for file in message.get("filenames", []):
            name = message["target"]["name"]
            if name in ("arrow", "mimalloc", "rankfold") and file.endswith(".rlib"):
                options.append(f"--extern={name}={file}")
    subprocess.run(["rustc", *options, HERE / "python_peer.rs", "--out-dir", work], check=True)
    return work / "python_peer"


def query_row(label: str, source: Path, peer: Path) -> tuple[list[object], float]:
    """The cells, and Python's time over Rust's."""
    commands: list[Command] = [[peer], [sys.executable, "-c", TO_POLARS]]
    seconds: list[list[float]] = [[], []]
    peaks = [0.0, 0.0]
    answers = set()
    # They take turns, so that a busy moment costs both. The first turn fills the page cache.
    for _ in range(1 + TURNS):
        for side, command in enumerate(commands):
            cost, printed = measure([*command, source, QUERY])
            elapsed, rows, total = printed.split()
            seconds[side].append(float(elapsed))
            peaks[side] = max(peaks[side], cost.peak_mib)
            answers.add((rows, total))
    if len(answers) > 1:
        raise JobError(f"the answers on {label} differ: {answers}")
    rust, python = (statistics.median(turns[1:]) for turns in seconds)
    return [label, f"{int(rows):,}", rust, python, *peaks], python / rust


def main() -> int:
    options = parse_options()
    cache = Path(os.environ["RANKFOLD_BENCHES"]).absolute()
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="work-", dir=cache) as folder:
        work = Path(folder)
        peer = options.peer or build_peer(work)
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--target"]
        measure([*pip, work / "site", options.wheel])
        os.environ["PYTHONPATH"] = str(work / "site")
        command = work / "site/bin/rankfold"
        captures = simulate(STANDARD, command, cache / "runs")
        isolate(folder, cores=2)
        measure([command, "merge", captures, "--format=parquet", "-d", work])
        inputs = {"SQLite captures": captures, "Parquet package": work / "merged.rpdb"}
        rows = [query_row(label, source, peer) for label, source in inputs.items()]
        imports = [float(measure([sys.executable, "-c", IMPORT])[1]) for _ in range(TURNS)]
    import_ms = 1e3 * statistics.median(imports)
    header = ["Input", "Rows", "Rust s", "To polars s", "Rust MiB", "Python MiB", "× the time"]
    table = page.markdown_table(header, [[*cells, ratio] for cells, ratio in rows])
    text = f"{table}\n\n`import rankfold` takes {import_ms:.0f} ms."
    print(text)
    if options.write_docs:
        manual = HERE.parent / "docs/python.md"
        manual.write_text(page.with_tables(manual.read_text(), {"python": text}))
    is_slow = any(ratio > RATIO_LIMIT for _, ratio in rows)
    return OVER_A_LIMIT if is_slow or import_ms > IMPORT_LIMIT_MS else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except JobError as error:
        sys.exit(str(error))
