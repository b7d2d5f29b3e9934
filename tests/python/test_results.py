"""Results on their way into other libraries, and onto a screen."""

import ctypes
from html.parser import HTMLParser

import duckdb
import polars
import pyarrow
import pytest
import rankfold
from support import FAILING_LATE, LARGE, LARGE_ROWS, STALLING, python

TYPES = """SELECT 1700000000000000001 AS i, 0.5 AS r, 'é' AS t, x'00' AS b
    UNION ALL SELECT NULL, NULL, NULL, NULL"""
ROWS = [(1700000000000000001, 0.5, "é", b"\0"), (None, None, None, None)]


def addresses(column):
    return [chunk.buffers()[1].address for chunk in column.chunks]


def test_every_library_gets_the_same_rows(run):
    result = run.sql(f"{TYPES} ORDER BY i DESC")
    assert result.columns == ["i", "r", "t", "b"]
    assert result.fetchall() == list(result) == result.to_polars().rows() == ROWS
    assert result.to_arrow().to_pylist() == result.to_dicts()
    assert duckdb.sql("SELECT * FROM result").fetchall() == ROWS
    frame = result.to_pandas()
    assert tuple(frame.iloc[0]) == ROWS[0]
    assert frame.iloc[1].isna().all()


@pytest.mark.parametrize("sql", ["SELECT name FROM kernels WHERE 0", "CREATE TEMP TABLE t(x)", ""])
def test_a_result_may_be_empty(run, sql):
    result = run.sql(sql)
    assert not result
    for frame in (result.to_arrow(), result.to_polars(), result.to_pandas()):
        assert frame.shape == (0, len(result.columns))
    assert "0 rows" in repr(result)


def test_columns_of_one_name_are_told_apart(run):
    assert run.sql("SELECT 1 AS a, 2 AS a").to_polars().to_dicts() == [{"a": 1, "a:1": 2}]


def test_pyarrow_and_polars_share_the_engines_memory(run):
    result = run.sql(LARGE)
    first = result.to_arrow()
    assert len(addresses(first["start"])) > 1
    for again in (result.to_arrow(), pyarrow.table(result)):
        for name in result.columns:
            assert addresses(again[name]) == addresses(first[name])
    frame = result.to_polars()
    for name in result.columns:
        assert addresses(pyarrow.chunked_array(frame[name])) == addresses(first[name])


def test_a_large_result_can_be_read_again_and_again(run):
    result = run.sql(LARGE)
    assert "at least" in repr(result)
    assert len(pyarrow.table(result)) == LARGE_ROWS
    assert len(polars.DataFrame(result)) == LARGE_ROWS
    assert duckdb.sql("SELECT count(*) FROM result").fetchall() == [(LARGE_ROWS,)]
    assert len(result.to_polars()) == len(result.to_arrow()) == LARGE_ROWS


def test_a_stream_is_computed_as_it_is_read(run):
    endless = run.sql(STALLING)
    with pyarrow.RecordBatchReader.from_stream(endless) as reader:
        count = 0
        while count < LARGE_ROWS:
            count += len(reader.read_next_batch())
        assert count == LARGE_ROWS
        assert run.sql("SELECT 1").fetchall() == [(1,)]


def test_a_large_result_never_shows_later_changes(run):
    before = run.sql(LARGE)
    run.sql(f"CREATE TEMP VIEW top AS {LARGE}")
    result = run.top
    assert duckdb.sql("SELECT count(*) FROM result").fetchall() == [(LARGE_ROWS,)]
    with pyarrow.RecordBatchReader.from_stream(run.top):
        with pytest.raises(rankfold.Error, match="one statement at a time"):
            run.sql("SELECT 1")
    run.sql("DROP VIEW top; CREATE TEMP VIEW kernels AS SELECT 1 AS start, 2 AS name")
    with pytest.raises(rankfold.Error, match="run its query again"):
        result.to_arrow()
    assert len(before) == LARGE_ROWS


def test_a_late_failure_is_raised_at_every_read(run):
    result = run.sql(FAILING_LATE)
    for read in (pyarrow.table, polars.DataFrame):
        with pytest.raises(Exception, match="overflow"):
            read(result)
    for read in (rankfold.Result.to_polars, len):
        with pytest.raises(rankfold.Error, match="overflow"):
            read(result)


def test_a_failed_stream_never_ends(run):
    capsule = run.sql(FAILING_LATE).__arrow_c_stream__()
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    stream = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"arrow_array_stream")
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    get_next = callback((ctypes.c_void_p * 2).from_address(stream)[1])
    array = (ctypes.c_int64 * 10)()
    while get_next(stream, array) == 0:
        assert array[0] > 0, "the stream ended"
    assert get_next(stream, array) != 0


def test_results_outlive_their_run(run):
    small, large = run.sql("SELECT 1"), run.sql(LARGE)
    run.close()
    assert small.fetchall() == [(1,)]
    for use in (large.to_arrow, run.diagnose, run.tables):
        with pytest.raises(rankfold.Error, match="closed"):
            use()
    assert "closed" in repr(run)


def test_no_other_package_is_needed(captures):
    program = """
        others = ["pyarrow", "polars", "pandas", "numpy", "IPython"]
        assert not set(others) & set(sys.modules)
        sys.modules.update(dict.fromkeys(others))
        result = rankfold.open(sys.argv[1]).sql("SELECT 7")
        assert result.fetchall() == [(7,)] and "7" in result._repr_html_()
        try:
            result.to_pandas()
        except ImportError as error:
            print(error)
        del sys.modules["polars"]
        print(result.to_polars().item())
    """
    assert python(program, captures) == "to_pandas() needs pandas: pip install pandas\n7\n"


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.tags, self.attributes, self.text = set(), {}, ""
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(attributes)

    def handle_data(self, text):
        self.text += text


MARKUP = "<img src=x>&lt;"


def test_cells_and_names_stay_text(run):
    result = run.sql(f'SELECT ? AS "<b>{MARKUP}", ?', [MARKUP, "\x1b[2J"])
    page = Page(result)
    assert not page.tags & {"img", "b"}
    assert page.text.count(MARKUP) == 2
    assert "\x1b" not in page.text + repr(result)


def test_a_traces_names_stay_text_in_every_display(tmp_path):
    traces = rankfold.demo("demo", steps=6, format="pytorch")
    for file in traces.rglob("*.json"):
        file.write_text(file.read_text().replace("node001", MARKUP).replace("gemm_tn", MARKUP))
    run = rankfold.open(traces, quiet=True)
    before = rankfold.open(rankfold.demo("before", steps=6, format="pytorch"), quiet=True)
    for shown in (run, run.diagnose(), run.summary(), before.diff(run)):
        page = Page(shown)
        assert "img" not in page.tags
        assert MARKUP in page.text
    report = run.report()
    assert Page(report).tags == {"iframe"}
    assert Page(report).attributes["srcdoc"] == report
