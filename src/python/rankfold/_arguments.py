"""Turns what users pass into the few types that the native module takes."""

from __future__ import annotations

import glob
import numbers
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Union

from ._errors import Error

PathLike = Union[str, "os.PathLike[str]"]
Parameters = Union[Sequence[object], Mapping[str, object]]

URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")


def path(given: PathLike) -> str:
    """An absolute path, since a notebook may change its folder while a run is open."""
    text = os.path.expanduser(os.fsdecode(given))
    if not text:
        raise Error("a path is empty")
    return text if URL.match(text) or os.path.isabs(text) else os.path.join(os.getcwd(), text)


def input_paths(inputs: Iterable[PathLike | Iterable[PathLike]]) -> list[str]:
    paths = []
    for each in inputs:
        paths += [each] if isinstance(each, (str, bytes, os.PathLike)) else list(each)
    if not paths:
        raise Error("give at least one input")
    return [_input_path(os.fsdecode(each)) for each in paths]


def _input_path(given: str) -> str:
    whole = path(given)
    is_pattern = glob.escape(given) != given and not os.path.lexists(whole)
    if is_pattern and not given.startswith("~") and not URL.match(given):
        return os.path.join(glob.escape(os.getcwd()), given)
    return whole


def text(value: object) -> str | None:
    """A number or a text, as it would follow a flag."""
    return None if value is None else str(value)


def words(given: str | Iterable[object]) -> list[str]:
    return given.split(",") if isinstance(given, str) else [str(each) for each in given]


def ranks(given: str | int | Iterable[int] | None) -> str | None:
    return ",".join(words(given)) if isinstance(given, Iterable) else text(given)


def parameters(given: Parameters) -> list[object] | dict[str, object]:
    if isinstance(given, Mapping):
        return {name: _value(value) for name, value in given.items()}
    # A text would be taken letter by letter, and a set in any order.
    if isinstance(given, (str, bytes, bytearray, set, frozenset)):
        raise TypeError(f"parameters are a list, a tuple or a dict, not {type(given).__name__}")
    return [_value(value) for value in given]


def _value(given: object) -> object:
    """NumPy's numbers are no subclasses of Python's."""
    if isinstance(given, numbers.Integral):
        return int(given)
    if isinstance(given, numbers.Real):
        return float(given)
    return bytes(given) if isinstance(given, (bytearray, memoryview)) else given
