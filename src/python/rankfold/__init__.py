"""Merge, query and diagnose the GPU profiles of a cluster job.

    run = rankfold.open("captures/", align="collectives")
    run.sql("SELECT name, start FROM kernels WHERE duration > ?", [1_000_000]).to_polars()
    run.diagnose().causes
    run.merge("job.rpdb", format="parquet")

Without captures at hand, `rankfold.demo()` simulates some.
"""

from . import _native
from ._errors import Error, Warning
from ._findings import Breakdown, Cause, Change, Diagnosis, Diff, Report, Summary
from ._listener import Progress
from ._open import demo, open
from ._result import Result
from ._run import Exported, Merged, Run

__version__: str = _native.VERSION

__all__ = [
    "Breakdown",
    "Cause",
    "Change",
    "Diagnosis",
    "Diff",
    "Error",
    "Exported",
    "Merged",
    "Progress",
    "Report",
    "Result",
    "Run",
    "Summary",
    "Warning",
    "demo",
    "open",
]
