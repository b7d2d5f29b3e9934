"""Statements of known behaviour, and Python processes of their own."""

import subprocess
import sys
import textwrap

LAYOUT = "tp=2,dp=2,pp=2"
# Only a hang takes this long.
HANG_SECONDS = 120

# More rows than a result keeps at the call.
LARGE_ROWS = 600_000
LARGE = (
    f"SELECT a.start, a.name FROM kernels a, (SELECT 1 FROM kernels LIMIT 200) LIMIT {LARGE_ROWS}"
)
COUNTING = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
# Neither ends. The first gives no row, and the second falls silent after many.
ENDLESS = COUNTING + "SELECT max(i) FROM n"
STALLING = f"""SELECT start FROM ({LARGE})
    UNION ALL SELECT max(a.id - b.id + c.id) FROM kernels a, kernels b, kernels c"""
# The absolute value of the least integer overflows.
FAILING_LATE = f"""SELECT start FROM ({LARGE})
    UNION ALL SELECT abs(-9223372036854775807 - (count(*) > 0)) FROM kernels"""


def python(code, *arguments, **options):
    """What a program prints, which must succeed."""
    prelude = "import os, signal, sys, threading, rankfold\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def command(*words, **options):
    program = [sys.executable, "-m", "rankfold", *words]
    return subprocess.run(program, capture_output=True, timeout=HANG_SECONDS, **options)
