"""Statements and their parameters, with Python's sqlite3 as the second opinion."""

import math
import random
import sqlite3
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
import rankfold
from support import LARGE, LARGE_ROWS, python

TEXTS = ["", "it's", "'; DROP TABLE x; --", "?", ":a", "/*", "a\0b", "a\r\n--b\rc", "é😀", "12"]
NUMBERS = [0, -1, 2**63 - 1, -(2**63), 1.0, -0.5, 5e-324, 1.7976931348623157e308, math.inf]


@pytest.fixture(params=["auto", "sqlite"])
def each_engine(request, captures):
    return rankfold.open(captures, engine=request.param, quiet=True)


def test_values_come_back_as_they_went(each_engine):
    for value in [*TEXTS, *NUMBERS, -math.inf, None, b"", b"\0\xff'"]:
        ((back,),) = each_engine.sql("SELECT ?", [value])
        assert (back, type(back)) == (value, type(value))


def test_floats_lose_no_bit(each_engine):
    seeded = random.Random(1)
    floats = [struct.unpack("d", seeded.randbytes(8))[0] for _ in range(200)]
    floats = [x for x in floats if not math.isnan(x)] + [seeded.random() for _ in range(200)]
    (row,) = each_engine.sql("SELECT " + ", ".join("?" * len(floats)), floats)
    assert list(row) == floats


PAIRS = "(SELECT 2 AS a, 'x' AS b UNION ALL SELECT 1, 'y')"


@pytest.mark.parametrize(
    ("sql", "parameters"),
    [
        ("SELECT 5-?, -?", [-1, -2]),
        ("SELECT ?2, ?1, ?", [1, 2, 3]),
        ("SELECT :a, @b, $c, :a", {"a": 1, "b": "x", "c": None, "unused": 4}),
        ("SELECT '?', ? AS \"?\" /* ? */ -- :a", [1]),
        ("SELECT ? = 12, ? = 12, typeof(?), ?", ["12", "12\0", math.nan, True]),
        (f"SELECT count(*) FROM {PAIRS} GROUP BY ?", [1]),
        (f"SELECT a FROM {PAIRS} ORDER BY (?), +?, b", [1, 1]),
        (f"SELECT a FROM {PAIRS} WHERE b IN (?, ?) ORDER BY a LIMIT ?, ?", ["x", "y", 1, 1]),
        (f"SELECT a FROM {PAIRS} WHERE b = ?", ["x' OR 1 --"]),
    ],
)
def test_parameters_mean_what_they_do_in_sqlite(each_engine, sql, parameters):
    expected = sqlite3.connect(":memory:").execute(sql, parameters).fetchall()
    assert each_engine.sql(sql, parameters).fetchall() == expected


def test_a_statement_with_parameters_stays_on_datafusion(captures):
    run = rankfold.open(captures, engine="datafusion", quiet=True)
    sql = (
        "SELECT count(*) FROM kernels WHERE name LIKE {} AND duration > {} AND start > {} LIMIT {}"
    )
    expected = run.sql(sql.format("'gemm%'", 1.5, -3, 1)).fetchall()
    given = ["gemm%", numpy.float32(1.5), numpy.int64(-3), 1]
    assert run.sql(sql.format(*"????"), given).fetchall() == expected != [(0,)]


@pytest.mark.parametrize(
    ("sql", "parameters", "message"),
    [
        ("SELECT * FROM ?", ["kernels"], "never for a name"),
        ("SELECT * FROM :t", {"t": "kernels"}, "never for a name"),
        ("SELECT ?", [], "has no value"),
        ("SELECT ?0", [1], "has no value"),
        ("SELECT ?", [1, 2], "2 parameters given, but the SQL uses 1"),
        ("SELECT :a", {"b": 1}, ":a has no value"),
        ("SELECT :a", [1], "by name"),
        ("SELECT ?", [2**63], "64 bits"),
        ("SELECT 1\0; DROP", [], "NUL"),
        ("SELECT nmae FROM kernels", [], "nmae"),
        ("SELEC 1", [], "syntax error"),
        ("SELECT * FROM kernel", [], "kernels"),
    ],
)
def test_a_bad_statement_raises_at_the_call(run, sql, parameters, message):
    with pytest.raises(rankfold.Error, match=message):
        run.sql(sql, parameters)
    assert run.sql("SELECT 1").fetchall() == [(1,)]


@pytest.mark.parametrize("parameters", ["a", [[1]], [object()], {1}])
def test_parameters_of_other_types_are_refused(run, parameters):
    with pytest.raises(TypeError):
        run.sql("SELECT ?", parameters)


def test_temporary_tables_last_and_each_change_happens_once(run):
    run.sql("CREATE TEMP TABLE t(x); INSERT INTO t VALUES (?), (?)", [1, 2])
    result = run.sql(f"INSERT INTO t VALUES (3); {LARGE}")
    assert run.t.fetchall() == [(1,), (2,), (3,)]
    assert len(result) == LARGE_ROWS
    assert len(run.t) == 3


def test_views_go_by_name(run):
    assert {"kernels", "steps", "top_kernels"} <= set(run.tables())
    assert "kernels" in run
    assert len(run.steps) == len(run["steps"]) == 8 * 6
    assert not hasattr(run, "kernel")
    with pytest.raises(rankfold.Error, match="no such table"):
        run['kernels" --']


@pytest.mark.parametrize("prelude", ["SELECT 1", "CREATE TEMP VIEW v AS SELECT 1"])
def test_threads_share_a_run(run, prelude):
    run.sql(prelude)
    with ThreadPoolExecutor(3) as pool:
        sizes = pool.map(lambda n: len(run.sql(f"{LARGE} - ?", [n])), range(6))
        assert list(sizes) == [LARGE_ROWS - n for n in range(6)]


def test_deep_statements_spare_a_small_stack(captures):
    program = """
        def work():
            run = rankfold.open(sys.argv[1], quiet=True)
            for depth in (20, 400, 100_000):
                for sql in (
                    "SELECT " + "(" * depth + "?" + ")" * depth,
                    "SELECT ?" + " + 1" * depth,
                    "SELECT * FROM (" * depth + "SELECT ?" + ")" * depth,
                ):
                    try:
                        print(len(run.sql(sql, [1])))
                    except rankfold.Error:
                        print("refused")
        threading.stack_size(128 << 10)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    """
    outcomes = python(program, captures).split()
    assert len(outcomes) == 9
    assert outcomes[:3] == ["1"] * 3
    assert outcomes[6:] == ["refused"] * 3


def test_a_statement_that_writes_and_returns_rows_runs_once(run):
    run.sql("CREATE TEMP TABLE seen(x)")
    assert run.sql("INSERT INTO seen VALUES (1), (2) RETURNING x").fetchall() == [(1,), (2,)]
    assert run.sql("SELECT count(*) FROM seen").fetchall() == [(2,)]


def test_views_go_by_any_letter_case_and_a_closed_run_has_none(run):
    assert "KERNELS" in run
    assert "kernelz" not in run
    run.close()
    assert not hasattr(run, "kernels")
