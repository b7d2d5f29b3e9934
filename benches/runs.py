"""The simulated runs that the jobs read.

`rankfold demo` writes them from a fixed seed, so that every machine times the same rows. They are
kept between benchmarks, in folders named after their options, since the largest takes minutes.
"""

import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

MIN_RANKS = 2
MIN_STEPS = 4
# One replica of a hybrid job. Its ranks grow by more replicas, of which it has at least two.
TENSOR_RANKS = 4
STAGES = 4
HYBRID_FAULT = "gpu:21"


@dataclass(frozen=True)
class Run:
    name: str
    ranks: int
    steps: int
    # A large run's jobs get one turn, and their files are not read back, to save time.
    is_large: bool = False
    # Tensor-, data- and pipeline-parallel, with one slow GPU and a truth file.
    is_hybrid: bool = False

    @property
    def layout(self) -> str:
        replicas = max(2, self.ranks // (TENSOR_RANKS * STAGES))
        return f"tp={TENSOR_RANKS},dp={replicas},pp={STAGES}"

    def scaled(self, scale: float) -> "Run":
        """The same run with its long side, ranks or steps, multiplied by `scale`."""
        if self.ranks > self.steps:
            return replace(self, ranks=max(MIN_RANKS, round(self.ranks * scale)))
        return replace(self, steps=max(MIN_STEPS, round(self.steps * scale)))

    def options(self) -> list[str]:
        if self.is_hybrid:
            return ["--parallel", self.layout, "--fault", HYBRID_FAULT, "--steps", str(self.steps)]
        return ["--ranks", str(self.ranks), "--steps", str(self.steps)]


STANDARD = Run("standard", ranks=16, steps=2600)
LONGER = Run("longer", ranks=16, steps=10 * STANDARD.steps, is_large=True)
WIDE = Run("wide", ranks=410, steps=16)
WIDER = Run("wider", ranks=4096, steps=WIDE.steps, is_large=True)
HYBRID = Run("hybrid", ranks=512, steps=4, is_hybrid=True)
HYBRID_WIDER = replace(HYBRID, name="hybrid-wider", ranks=4096, is_large=True)
HYBRID_LONGER = replace(HYBRID, name="hybrid-longer", steps=10 * HYBRID.steps, is_large=True)
RUNS = [STANDARD, LONGER, WIDE, WIDER, HYBRID, HYBRID_WIDER, HYBRID_LONGER]


def folder_of(run: Run, cache: Path) -> Path:
    kind = "-hybrid" if run.is_hybrid else ""
    return cache / f"{run.ranks}-ranks-{run.steps}-steps{kind}"


def simulate(run: Run, binary: Path, cache: Path) -> Path:
    """The folder of the run's captures, which are written unless the cache has them."""
    folder = folder_of(run, cache)
    # `demo` writes this file last.
    if not (folder / "simulated.json").exists():
        print(f"Simulating the {run.name} run in {folder}", file=sys.stderr)
        command = [str(binary), "demo", str(folder), "--only-simulate", *run.options()]
        subprocess.run(command, stdout=sys.stderr, check=True)
    return folder / "captures"


def databases(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.db"))


def warm(captures: Path) -> None:
    """Brings a run into the page cache, so that the first job does not pay for the others."""
    subprocess.run(["cat", *databases(captures)], stdout=subprocess.DEVNULL, check=True)
