"""Where a program starts: with captures, or with simulated ones."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from . import _arguments, _native
from ._arguments import PathLike
from ._listener import Listener, Progress, Reporting
from ._run import Run
from ._sessions import Sessions


def open(
    *inputs: PathLike | Iterable[PathLike],
    start: int | str | None = None,
    end: int | str | None = None,
    start_marker: str | None = None,
    end_marker: str | None = None,
    inclusive: bool = True,
    ranks: str | int | Iterable[int] | None = None,
    align: str | None = None,
    collective_pattern: str | None = None,
    parallel: str | None = None,
    step_marker: str | None = None,
    on_collision: str = "rename",
    skip_bad: bool = False,
    redact: bool = False,
    kernel_rename: bool = False,
    run: str | None = None,
    automerge_limit: int | None = None,
    threads: int | None = None,
    memory_limit: int | str | None = None,
    engine: str = "auto",
    cluster: str | None = None,
    token_file: PathLike | None = None,
    instance_credentials: bool = False,
    progress: bool | Callable[[Progress], object] | None = None,
    quiet: bool = False,
) -> Run:
    """Opens captures as one run. They are never written to.

    Each option is the command line's flag of that name.

    Args:
        inputs: Databases, traces, wildcards, folders, packages or indexes; or one lake.
        start: Of the window: nanoseconds, an offset such as `+1.5s`, or a share such as `25%`.
        end: In the same forms.
        start_marker: Start where this marker starts. `step#3` is the third named `step`.
        end_marker: End where this marker ends.
        inclusive: True keeps events wholly inside the window; False keeps all that overlap it.
        ranks: Only these, such as `"0-7,12"` or `range(8)`.
        align: Put all hosts on one clock: `none`, `collectives`, `marker:NAME`, `start` or
            `offsets:FILE`.
        collective_pattern: A regular expression for the names of collective kernels.
        parallel: The job's layout, innermost first, such as `tp=4,dp=2,pp=3`.
        step_marker: The name of the marker ranges that are steps.
        on_collision: `rename` or `error`, when two inputs share a guid but hold different data.
        skip_bad: Go on without unusable inputs, which `Run.skipped` then lists.
        redact: Remove environment values that look secret.
        kernel_rename: Name each kernel after its marker range, where it has one.
        run: Read this run of the lake. Without it, a lake answers only SQL, over all its runs.
        automerge_limit: With more databases than this, first merge them into a new package.
        threads: By default `RANKFOLD_THREADS`, or all cores.
        memory_limit: For queries, such as `4G`; by default `RANKFOLD_MEMORY_LIMIT`, or none.
        engine: What runs SQL: `auto`, `datafusion` or `sqlite`.
        cluster: Run on the cluster whose scheduler is at this `HOST:PORT`.
        token_file: Holds the cluster's secret; by default `RANKFOLD_CLUSTER_TOKEN_FILE`.
        instance_credentials: For `s3://`, ask the cloud's metadata service for this machine's role.
        progress: Whether long calls draw a bar on stderr, as they do by default in a terminal or a
            notebook; or a function that is given each `Progress`, on the calling thread.
        quiet: Print no hints and no progress. Warnings are still given.
    """
    arguments = {
        "start": _arguments.text(start),
        "end": _arguments.text(end),
        "start_marker": start_marker,
        "end_marker": end_marker,
        "inclusive": inclusive,
        "ranks": _arguments.ranks(ranks),
        "align": align,
        "collective_pattern": collective_pattern,
        "parallel": parallel,
        "step_marker": step_marker,
        "on_collision": on_collision,
        "skip_bad": skip_bad,
        "redact": redact,
        "kernel_rename": kernel_rename,
        "run": run,
        "automerge_limit": _arguments.text(automerge_limit),
        "threads": _or_variable(threads, "RANKFOLD_THREADS"),
        "memory_limit": _or_variable(memory_limit, "RANKFOLD_MEMORY_LIMIT"),
        "engine": engine,
        "cluster": cluster,
        "token_file": _or_variable(
            token_file and _arguments.path(token_file), "RANKFOLD_CLUSTER_TOKEN_FILE"
        ),
        "instance_credentials": instance_credentials,
    }
    reporting = Reporting(progress, quiet)
    with Listener(reporting) as listener:
        opened = _native.open(_arguments.input_paths(inputs), arguments, listener)
    return Run(Sessions(opened, reporting))


def demo(
    folder: PathLike = "rankfold-demo",
    *,
    parallel: str = "tp=2,dp=2,pp=2",
    faults: str | Iterable[str] = ("gpu:5",),
    steps: int = 20,
    seed: int = 1,
    format: str = "rocpd",
) -> Path:
    """Simulates the captures of a training job, and returns their folder.

    The right answers go to `truth.json` beside it.

    Args:
        parallel: The sizes of tp, dp and pp, innermost first. A host has four ranks.
        faults: Any of `gpu:RANK`, `stage:N`, `link:HOST`, `host:RANK`, `pause` and `batch`.
        seed: The same seed gives the same captures.
        format: `rocpd` for rocprofv3's databases, or `pytorch` for PyTorch's traces.
    """
    arguments = {
        "parallel": parallel,
        "faults": _arguments.words(faults),
        "steps": steps,
        "seed": seed,
        "format": format,
    }
    with Listener(Reporting()) as listener:
        return _native.demo(_arguments.path(folder), arguments, listener)


def _or_variable(value: object, variable: str) -> str | None:
    return (os.environ.get(variable) or None) if value is None else str(value)
