"""Checks answers about a simulated hybrid job against the truth file beside its captures.

That file lists every transfer, and the benchmark's own process must stay small. So this module,
run as a program, prints the file without them.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jobs import Answer
from measure import measure

Json = dict[str, Any]
CLOCK_TOLERANCE_NS = 10_000
# In points of a percentage. It is also the least gain of a cause that must be a true one.
GAIN_TOLERANCE = 3


def mistake(answer: Answer, printed: str, captures: Path) -> str | None:
    """The first mistake in words, or None if the answer is right."""
    _, truth = measure([sys.executable, __file__, captures.with_name("truth.json")])
    return CHECKS[answer](json.loads(printed), json.loads(truth))


def shown(clock: Json, true_ns: int) -> int:
    return int(clock["offset_ns"] + true_ns + round(true_ns * clock["drift_ppm"] / 1e6))


def wrong_clock(hosts: list[Json], truth: Json) -> str | None:
    clocks = {clock["hostname"]: clock for clock in truth["clocks"]}
    if sorted(host["hostname"] for host in hosts) != sorted(clocks):
        return f"{len(hosts)} hosts are aligned, of {len(clocks)}"
    for host in hosts:
        for true_ns in truth["span_ns"]:
            own = shown(clocks[host["hostname"]], true_ns)
            drift_ns = round(host["drift_ppm"] * (own - host["origin_ns"]) / 1e6)
            error = own + host["offset_ns"] + drift_ns - shown(truth["clocks"][0], true_ns)
            if abs(error) > max(CLOCK_TOLERANCE_NS, host["uncertainty_ns"] or 0):
                return f"a clock is {error} ns off: {host}"
    return None


def wrong_straggler(ranks: list[Json], truth: Json) -> str | None:
    if len(ranks) != truth["ranks"]:
        return f"{len(ranks)} ranks are judged, of {truth['ranks']}"
    [fault] = truth["faults"]
    for rank in ranks:
        if rank["slow"] != (rank["rank"] in fault["ranks"]):
            return f"slow is {rank['slow']} for rank {rank['rank']}"
    return None


def wrong_cause(diagnosis: Json, truth: Json) -> str | None:
    def brief(cause: Json) -> tuple[str, list[int], float]:
        return cause["kind"], cause["ranks"], cause["gain_percent"] or 0

    found = [cause for cause in map(brief, diagnosis["causes"]) if cause[2] >= GAIN_TOLERANCE]
    [meant] = map(brief, truth["faults"])
    is_named = [cause[:2] for cause in found] == [meant[:2]]
    if is_named and abs(found[0][2] - meant[2]) <= GAIN_TOLERANCE:
        return None
    return f"the causes are {found}, and not {meant}"


CHECKS: dict[Answer, Callable[[Any, Json], str | None]] = {
    Answer.TRUE_CLOCKS: wrong_clock,
    Answer.TRUE_STRAGGLERS: wrong_straggler,
    Answer.TRUE_CAUSES: wrong_cause,
}

if __name__ == "__main__":
    whole = json.loads(Path(sys.argv[1]).read_bytes())
    json.dump({key: whole[key] for key in whole.keys() - {"transfers", "groups"}}, sys.stdout)
