"""Takes the turns of the jobs, and checks their answers.

All jobs of a run take one turn before any takes its next, and the two builds swap places from turn
to turn. A slow minute of the machine then falls on all sides of a ratio alike.
"""

import json
import os
import shutil
import sys
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import truth
from answers import Rows, difference
from jobs import PARQUET, START, Answer, Job, Program
from measure import MIB, Command, Cost, JobError, measure, mebibytes, median, reload
from runs import Run, databases, warm
from servers import cluster
from setting import PARQUET_PEER

HERE = Path(__file__).parent
OURS = "ours"
BASELINE = "baseline"


@dataclass
class Bench:
    # The binaries, under the names OURS and BASELINE.
    builds: dict[str, Path]
    captures: dict[Run, Path]
    work: Path
    scale: float
    # Overrides every job's own number of turns.
    turns: int | None
    max_turns: int | None
    costs: dict[tuple[Job, str], list[Cost]] = field(default_factory=lambda: defaultdict(list))
    problems: dict[Job, str] = field(default_factory=dict)
    # The first answer to each question, and who gave it.
    references: dict[object, tuple[str, Rows]] = field(default_factory=dict)

    def medians(self, build: str) -> dict[Job, Cost]:
        return {job: median(costs) for (job, side), costs in self.costs.items() if side == build}

    def time_all(self, jobs: list[Job]) -> None:
        for binary in self.builds.values():
            reload(binary)
        for run, captures in self.captures.items():
            warm(captures)
            turns = {job: self.turns_of(job) for job in jobs if job.run == run}
            for turn in range(max(turns.values(), default=0)):
                for position, job in enumerate(turns):
                    if turn < turns[job]:
                        self.time_builds(job, is_swapped=(turn + position) % 2 == 1)

    def turns_of(self, job: Job) -> int:
        turns = self.turns or (1 if job.run.is_large else job.turns)
        return min(turns, self.max_turns or turns)

    def time_builds(self, job: Job, is_swapped: bool) -> None:
        builds = list(self.builds) if job.is_for_baseline else [OURS]
        for build in reversed(builds) if is_swapped else builds:
            try:
                self.take_turn(job, build)
            except JobError as error:
                print(f"{job.title}: {error}", file=sys.stderr)
                self.problems.setdefault(job, str(error))

    def take_turn(self, job: Job, build: str) -> None:
        output = self.work / "output"
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir()
        command = self.command(job, build, output)
        # No job should wait for what an earlier one left the disk to do.
        os.sync()
        cost, printed = self.execute(job, build, command)
        size = len(printed.encode()) / MIB if job.answer is Answer.ROWS else mebibytes(output)
        cost = replace(cost, output_mib=size)
        self.costs[job, build].append(cost)
        who = job.title if build == OURS else f"{job.title} ({build})"
        print(f"{who}: {cost.seconds:.2f} s, {cost.peak_mib:.0f} MiB", file=sys.stderr)
        if len(self.costs[job, build]) == 1:
            self.check(job, who, printed, output)

    def command(self, job: Job, build: str, output: Path) -> Command:
        source = self.package(job.run, build) if job.reads_package else self.captures[job.run]
        if job.program is Program.CAT:
            script = 'cat "$@" > "$0" && sync "$0"'
            return ["sh", "-c", script, output / "all", *databases(source)]
        if job.program is Program.DUCKDB:
            target = [output] if job.output_option else []
            newest = ["env", f"PYTHONPATH={PARQUET_PEER}"] if job.reads_package else []
            return [*newest, sys.executable, HERE / "peer.py", *job.words, source, *target]
        if job == START:
            return [self.builds[build], *job.words]
        limit = ["prlimit", f"--nofile={job.open_files}"] if job.open_files else []
        naming = [job.output_option, str(output)] if job.output_option else []
        layout = ["--parallel", job.run.scaled(self.scale).layout] if job.needs_layout else []
        named = 2 if job.words[0] == "analyze" else 1
        binary = self.builds[BASELINE if job.program is Program.BASELINE else build]
        options = [*job.words[named:], *(job.new_options if build == OURS else ())]
        return [*limit, binary, *job.words[:named], source, *options, *layout, *naming]

    def package(self, run: Run, build: str) -> Path:
        """The run as a Parquet package. Each build queries its own, and DuckDB ours."""
        folder = self.work / f"{run.name}-{build}"
        if not folder.exists():
            measure(self.command(replace(PARQUET, run=run), build, folder))
        return folder / "merged.rpdb"

    def execute(self, job: Job, build: str, command: Command) -> tuple[Cost, str]:
        if job.executors:
            with cluster(self.builds[build], job.executors) as scheduler:
                cost, printed = measure([*command, "--cluster", scheduler.address])
                return replace(cost, scheduler=scheduler.cost()), printed
        cost, printed = measure(command)
        if job.program is Program.DUCKDB:
            seconds = json.loads(printed)["seconds"]
            cost = replace(cost, seconds=seconds, start_seconds=cost.seconds - seconds)
        return cost, printed

    def check(self, job: Job, who: str, printed: str, output: Path) -> None:
        """Compares an answer with the truth, or else the first one to the same question."""
        if job.answer in truth.CHECKS:
            if mistake := truth.mistake(job.answer, printed, self.captures[job.run]):
                raise JobError(f"the answer of {who} is wrong: {mistake}")
            return
        question: object
        if job.answer is Answer.ROWS:
            question = (job.run, job.query)
            rows = printed_rows(job, printed)
        elif job.answer is Answer.NONE or job.run.is_large:
            return
        elif job.answer is Answer.WHOLE_RUN:
            question = job.run
            rows = read_back(job.answer, output)
            if question not in self.references:
                whole = read_back(job.answer, self.captures[job.run])
                self.references[question] = ("the captures", whole)
        else:
            question = job
            rows = read_back(job.answer, output)
        first, expected = self.references.setdefault(question, (who, rows))
        if found := difference(rows, expected, job.slack):
            raise JobError(f"the answer of {who} differs from that of {first}: {found}")


def printed_rows(job: Job, printed: str) -> Rows:
    parsed = json.loads(printed or "[]")
    if job.program is Program.DUCKDB:
        return list(parsed["rows"])
    return [list(row.values()) for row in parsed]


def read_back(answer: Answer, folder: Path) -> Rows:
    _, printed = measure([sys.executable, HERE / "read_back.py", answer.name, folder])
    return list(json.loads(printed))
