"""What rankfold raises, and what it warns with."""

from __future__ import annotations


class Error(Exception):
    """Any failure of rankfold. Its message names the cause and, where there is one, the remedy.

    Attributes:
        kind: `usage`, `input`, `refused`, `query`, `output`, `system` or `internal`.
        path: The file at fault, if there is one.
    """

    __module__ = "rankfold"

    def __init__(self, message: str, kind: str = "usage", path: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.path = path


class Warning(UserWarning):
    """Something that may change what you conclude. A run gives each only once."""

    __module__ = "rankfold"
