"""Describes the machine, the programs and the runs.

These are measured like every other figure, so that the page cannot go on naming a machine or a
size that its timings did not come from.
"""

import os
import platform
import re
import subprocess
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from measure import mebibytes
from page import markdown_table
from runs import Run

# Where benches/run has put the DuckDB that reads Parquet.
PARQUET_PEER = Path(os.environ["RANKFOLD_BENCHES"]).absolute() / "parquet-peer"


def machine_table(binary: Path) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    version = subprocess.check_output([binary, "--version"], text=True).split()[-1]
    newest = next(iter(metadata.distributions(name="duckdb", path=[str(PARQUET_PEER)])))
    peers = f"{metadata.version('duckdb')}; {newest.version} for queries on Parquet"
    row = [processor, len(os.sched_getaffinity(0)), memory_gib, version, peers]
    return markdown_table(["Processor", "Cores used", "Memory GiB", "rankfold", "DuckDB"], [row])


def runs_table(captures: Mapping[Run, Path], scale: float) -> str:
    rows = [
        [run.name, f"`{' '.join(run.scaled(scale).options())}`", mebibytes(folder)]
        for run, folder in captures.items()
    ]
    return markdown_table(["Simulated run", "Options of `rankfold demo`", "MiB"], rows)
