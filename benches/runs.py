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


@dataclass(frozen=True)
class Run:
    name: str
    ranks: int
    steps: int
    # A large run's jobs get one turn, and their files are not read back, to save time.
    is_large: bool = False

    def scaled(self, scale: float) -> "Run":
        """The same run with its long side, ranks or steps, multiplied by `scale`."""
        if self.ranks > self.steps:
            return replace(self, ranks=max(MIN_RANKS, round(self.ranks * scale)))
        return replace(self, steps=max(MIN_STEPS, round(self.steps * scale)))

    def options(self) -> list[str]:
        return ["--ranks", str(self.ranks), "--steps", str(self.steps)]


STANDARD = Run("standard", ranks=16, steps=2600)
LONGER = Run("longer", ranks=16, steps=10 * STANDARD.steps, is_large=True)
WIDE = Run("wide", ranks=410, steps=16)
WIDER = Run("wider", ranks=4096, steps=WIDE.steps, is_large=True)
RUNS = [STANDARD, LONGER, WIDE, WIDER]


def folder_of(run: Run, cache: Path) -> Path:
    return cache / f"{run.ranks}-ranks-{run.steps}-steps"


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
