"""Compares two answers, since the time of a wrong answer is worth nothing.

Rows may come in any order, and reals may differ in their last digits, because each engine sums in
an order of its own. An empty answer is wrong: two of them would agree without showing anything.
"""

import math
from collections.abc import Sequence
from functools import partial

Rows = Sequence[Sequence[object]]


def difference(left: Rows, right: Rows, slack: int = 0) -> str | None:
    """The first difference in words, or None if there is none. Integers may be `slack` apart."""
    if not left or len(left) != len(right):
        return f"{len(left)} rows against {len(right)}"
    for one, other in zip(sorted(left, key=order), sorted(right, key=order), strict=True):
        if len(one) != len(other) or not all(map(partial(same_cell, slack), one, other)):
            return f"{one} against {other}"
    return None


def order(row: Sequence[object]) -> tuple[list[str], list[float]]:
    exact = [str(cell) for cell in row if not isinstance(cell, float)]
    reals = [cell for cell in row if isinstance(cell, float)]
    return exact, reals


def same_cell(slack: int, left: object, right: object) -> bool:
    if isinstance(left, int) and isinstance(right, int):
        return abs(left - right) <= slack
    if isinstance(left, float) and isinstance(right, float):
        return math.isclose(left, right, rel_tol=1e-9)
    return left == right
