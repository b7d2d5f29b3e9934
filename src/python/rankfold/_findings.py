"""What a summary, a diagnosis, a comparison and a report come back as."""

from __future__ import annotations

import html
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from . import _display
from ._result import Result


def _known(kind: type[Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """The JSON may grow."""
    return {each.name: values[each.name] for each in fields(kind) if each.name in values}


class Summary(dict[str, Result]):
    """Tables by name, such as `kernels_summary`."""

    def __repr__(self) -> str:
        return "\n\n".join(f"{name}\n{table!r}" for name, table in self.items())

    def _repr_html_(self) -> str:
        parts = (_display.heading(name) + table._repr_html_() for name, table in self.items())
        return _display.block(*parts)


@dataclass(frozen=True)
class Cause:
    """One reason for lost time.

    Attributes:
        kind: `slow_gpu`, `heavy_stage`, `slow_link`, `slow_host`, `host_pauses` or
            `uneven_batches`.
        ranks: Those at fault, ascending.
        gain_percent: The share of steady step time that goes if this alone is fixed. None if the
            trace cannot price it.
        summary: What was seen, in words.
        advice: What to try.
        evidence: The figures behind the summary. Its keys depend on the kind.
    """

    kind: str
    ranks: list[int]
    gain_percent: float | None
    summary: str
    advice: str
    evidence: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Breakdown:
    """Where the time of the steady steps goes, as the mean over all GPUs."""

    compute_percent: float
    exposed_communication_percent: float
    exposed_copy_percent: float
    idle_percent: float


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """Why a job is slow. It prints as `rankfold diagnose` does.

    Attributes:
        verdict: The answer in one sentence.
        gain_percent: The share of steady step time that goes if all causes are fixed. None if the
            trace cannot price them.
        causes: The greatest first.
        step_ns: The mean steady step. None without steps.
        steady_steps: How many steps the figures come from.
        replay_error_percent: How far a replay of unchanged durations lies from the recorded steps.
        notes: What the trace cannot show, and what was left out.
    """

    verdict: str
    gain_percent: float | None
    causes: list[Cause]
    breakdown: Breakdown
    step_ns: int | None
    steady_steps: int
    replay_error_percent: float
    notes: list[str]
    _json: str
    _text: str

    @classmethod
    def _parse(cls, document: str, text: str) -> Diagnosis:
        values = _known(cls, json.loads(document))
        values["causes"] = [Cause(**_known(Cause, cause)) for cause in values["causes"]]
        values["breakdown"] = Breakdown(**_known(Breakdown, values["breakdown"]))
        return cls(**values, _json=document, _text=text)

    def to_json(self) -> str:
        """What `rankfold diagnose -f json` writes."""
        return self._json

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        verdict, *lines = filter(None, self._text.split("\n"))
        parts = [_display.heading(verdict)]
        for line in lines:
            # A cause is a numbered heading, with indented lines below it.
            is_heading = line.split(". ")[0].isdigit()
            parts.append(_display.heading(line) if is_heading else _display.paragraph(line.strip()))
        return _display.block(*parts)


@dataclass(frozen=True)
class Change:
    """What became of a total, a kernel, an operator or an API function.

    Attributes:
        compared: `totals`, `kernels`, `operators` or `calls`.
        verdict: `regressed`, `unsure`, `slower`, `faster`, `new`, `gone` or `same`.
        percent: The change that is judged. None if there is nothing to measure against.
        noise_percent: How large a change noise alone could give. None if the runs are too short.
        calls: In the earlier and the later run.
        nanoseconds: In the earlier and the later run.
    """

    name: str
    compared: str
    verdict: str
    percent: float | None
    noise_percent: float | None
    calls: tuple[int, int]
    nanoseconds: tuple[float, float]


@dataclass(frozen=True, repr=False)
class Diff:
    """What changed between two runs.

    Attributes:
        table: One row for each name, as `rankfold diff -f csv` writes it.
        totals: Step time, GPU time and exposed communication.
        changes: The names, the gravest first.
    """

    table: Result
    totals: list[Change]
    changes: list[Change]
    _sections: Summary
    _markdown: str

    @classmethod
    def _parse(cls, parts: Mapping[str, Any]) -> Diff:
        return cls(
            table=Result(parts["table"]),
            totals=[Change(**change) for change in parts["totals"]],
            changes=[Change(**change) for change in parts["changes"]],
            _sections=Summary((name, Result(rows)) for name, rows in parts["sections"]),
            _markdown=parts["markdown"],
        )

    @property
    def regressions(self) -> list[Change]:
        """What is slower by more than both `fail_above` and its noise. A pass has none."""
        return [change for change in self.totals + self.changes if change.verdict == "regressed"]

    def to_markdown(self) -> str:
        """A comment for a pull request."""
        return self._markdown

    def __repr__(self) -> str:
        return repr(self._sections)

    def _repr_html_(self) -> str:
        return self._sections._repr_html_()


class Report(str):
    """The text of an HTML page that needs no network. A notebook shows it in a frame."""

    def __repr__(self) -> str:
        return f"<rankfold.Report: {_display.count(len(self), 'character')} of HTML>"

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles from the notebook, and the notebook from the page.
        style = "width: 100%; height: 700px; border: 0"
        page = html.escape(self)
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
