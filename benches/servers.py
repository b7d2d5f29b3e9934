"""A cluster on this machine's loopback, for one turn of one job.

Each turn gets new servers, so that the scheduler's CPU time and peak memory are that turn's alone.
Each executor is pinned to one core, so that a second executor adds a second core.
"""

import itertools
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from measure import Command, Cost, JobError

# An executor prints its address before the scheduler is sure to count it.
SETTLING_SECONDS = 0.5


@dataclass(frozen=True)
class Server:
    address: str
    pid: int

    def cost(self) -> Cost:
        """Its CPU time and peak memory so far; proc(5) describes the fields."""
        process = Path("/proc") / str(self.pid)
        fields = (process / "stat").read_text().rpartition(")")[2].split()
        ticks = int(fields[11]) + int(fields[12])
        peak_kib = (process / "status").read_text().partition("VmHWM:")[2].split()[0]
        return Cost(ticks / os.sysconf("SC_CLK_TCK"), int(peak_kib) / 1024)


@contextmanager
def serving(command: Command) -> Iterator[Server]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            greeting = process.stdout.readline()
            if not greeting:
                raise JobError("a server of the cluster did not start")
            yield Server(greeting.split()[-1], process.pid)
        finally:
            process.kill()


@contextmanager
def cluster(binary: Path, executors: int) -> Iterator[Server]:
    """Starts the servers, and yields the scheduler."""
    cores = itertools.cycle(sorted(os.sched_getaffinity(0)))
    with ExitStack() as servers:
        command: Command = [binary, "cluster", "scheduler", "--listen", "127.0.0.1:0"]
        scheduler = servers.enter_context(serving(command))
        command = [binary, "cluster", "executor", "--scheduler", scheduler.address]
        for core in itertools.islice(cores, executors):
            servers.enter_context(serving(["taskset", "-c", str(core), *command]))
        time.sleep(SETTLING_SECONDS)
        yield scheduler
