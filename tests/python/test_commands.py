"""Each method of a run, beside the command of that name."""

import json
import pickle
import shutil
import sqlite3
import warnings
from pathlib import Path

import pytest
import rankfold
from support import LAYOUT, command

TOTAL = "SELECT count(*), sum(duration), min(start) FROM kernels"


def printed(*words):
    done = command(*words)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"start": "25%", "end": "75%", "inclusive": False}, "--start 25% --end 75% --inclusive 0"),
        (
            {"start_marker": "step#2", "end_marker": "step#3"},
            "--start-marker step#2 --end-marker step#3",
        ),
        ({"ranks": range(2, 5), "threads": 1, "memory_limit": "1G"}, "--ranks 2-4"),
        ({"ranks": "4-5,7", "align": "start"}, "--ranks 4-5,7 --align start"),
    ],
)
def test_options_are_the_flags(captures, run, options, flags):
    rows = rankfold.open(captures, **options).sql(TOTAL).to_dicts()
    expected = printed("query", captures, "--query", TOTAL, "-f", "json", "-o", "-", *flags.split())
    assert rows == json.loads(expected) != run.sql(TOTAL).to_dicts()


@pytest.mark.parametrize(
    "options",
    [
        {"align": "x"},
        {"threads": 0},
        {"threads": -1},
        {"memory_limit": "lots"},
        {"engine": "x"},
        {"ranks": []},
        {"start": "soon"},
        {"parallel": "tp"},
        {"on_collision": "x"},
    ],
)
def test_a_bad_option_is_named(captures, options):
    with pytest.raises(rankfold.Error, match=next(iter(options))) as raised:
        rankfold.open(captures, **options)
    assert raised.value.kind == "usage"


def test_inputs_may_be_paths_lists_and_wildcards(captures, run, monkeypatch):
    files = sorted(captures.rglob("*.db"))
    folder = shutil.copytree(captures, Path("a[1]", "caf\udce9")).parent
    runs = [rankfold.open(files), rankfold.open(*map(str, files)), rankfold.open(folder)]
    shutil.copytree(captures, folder / "plain")
    monkeypatch.chdir(folder)
    runs.append(rankfold.open("pl*"))
    monkeypatch.chdir("/")
    for each in runs:
        assert each.sql(TOTAL).fetchall() == run.sql(TOTAL).fetchall()


def test_a_bad_input_is_an_error_or_a_warning(captures):
    bad = Path("bad.db").absolute()
    bad.write_bytes(b"SQLite format 3\0 and no more")
    with pytest.raises(rankfold.Error) as raised:
        rankfold.open(captures, bad)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.kind, error.path) == ("input", str(bad))
    with pytest.warns(rankfold.Warning, match="bad.db") as given:
        run = rankfold.open(captures, bad, skip_bad=True)
    assert given[0].filename == __file__
    assert [error.path for error in run.skipped] == [str(bad)]
    assert run.warnings == [str(warning.message) for warning in given]


def test_a_warning_can_be_made_an_error(run):
    with warnings.catch_warnings():
        warnings.simplefilter("error", rankfold.Warning)
        with pytest.raises(rankfold.Warning, match="mixed values"):
            run.sql("SELECT 1 UNION ALL SELECT 'a'")
        assert len(run.steps) == 48


def test_hints_and_progress(captures, capfd, monkeypatch):
    reports = []
    run = rankfold.open(captures, progress=reports.append, quiet=True)
    run.merge("a.db")
    assert {"opening", "merging"} <= {each.stage for each in reports if each.is_over}
    assert all(each.done <= each.total for each in reports)
    assert capfd.readouterr() == ("", "")
    monkeypatch.setattr("rankfold._listener.FIRST_DRAW_SECONDS", 0)
    rankfold.open(captures, progress=True)
    out, err = capfd.readouterr()
    assert out == "" and "clocks differ" in err and " s\r" in err and err.endswith(" \r")


def test_merge(run):
    merged = run.merge(Path("job.db"), layout="flat", check=True)
    assert sqlite3.connect(merged).execute(TOTAL).fetchall() == run.sql(TOTAL).fetchall()
    package = run.merge("job.rpdb", format="parquet")
    assert (package.rows, package.processes) == (merged.rows, 8)
    assert list(Path(package).rglob("*.parquet"))
    reopened = rankfold.open(package)
    assert reopened.sql(TOTAL).fetchall() == run.sql(TOTAL).fetchall()
    with pytest.raises(rankfold.Error, match="input"):
        rankfold.open(merged).merge(merged)
    with pytest.raises(rankfold.Error, match="sqlite, parquet"):
        run.merge("x", format="csv")


def test_package(captures, run):
    index = run.package("copied", copy=True)
    assert index == Path("copied.rpdb/index.yaml").absolute()
    moved = rankfold.open(shutil.copytree(captures, "mine")).package("moved", consolidate=True)
    assert not list(Path("mine").rglob("*.db"))
    for each in (index, moved, run.package()):
        assert rankfold.open(each).sql(TOTAL).fetchall() == run.sql(TOTAL).fetchall()
    with pytest.raises(rankfold.Error, match="whole files"):
        rankfold.open(captures, ranks=0).package("part", copy=True)


def test_summary_and_info(captures, run):
    summary = run.summary(top=2, categories="KERNEL", truncate_kernels=True)
    flags = ["--top=2", "--truncate-kernels", "--region-categories=KERNEL", "-f", "json", "-o", "-"]
    expected = json.loads(printed("summary", captures, *flags))
    assert {name: table.to_dicts() for name, table in summary.items()} == expected
    assert summary["kernels_summary"].to_polars().height == 2
    assert run.info() == json.loads(printed("info", captures, "--json", "--parallel", LAYOUT))
    assert repr(run) == "<rankfold.Run: 8 processes on 2 hosts>"


def test_diagnose(captures, run):
    diagnosis = run.diagnose()
    (cause,) = diagnosis.causes
    assert (cause.kind, cause.ranks) == ("slow_gpu", [5])
    assert cause.evidence == json.loads(diagnosis.to_json())["causes"][0]["evidence"]
    assert f"{diagnosis}\n" == printed("diagnose", captures, "--parallel", LAYOUT)


def test_diff(run):
    before = rankfold.open(rankfold.demo("before", steps=6, faults=[]))
    diff = before.diff(run, fail_above="5%", only=["totals"], ignore_below="1us")
    assert diff.regressions and all(each.percent > 5 for each in diff.regressions)
    assert diff.regressions[0].name in diff.to_markdown()
    same = run.diff(run, fail_above=5, ignore_below=1000)
    assert not same.regressions
    assert len(same.table.to_arrow()) == len(same.changes) > 0


def test_report_and_convert(run):
    assert run.report(Path("r.html")) == Path("r.html").read_text()
    files = run.convert(Path("out/job"), ["csv", "pftrace"])
    assert sorted(files) == sorted(Path("out").absolute().iterdir())
    assert {file.suffix for file in files} == {".csv", ".pftrace"}


def test_export_and_read_back(run):
    exported = run.export(Path("lake"), "night", tags={"commit": 7})
    assert exported.changed and exported.tables["kernels"] == len(run.kernels)
    assert not run.export("lake", "night", tags={"commit": 7}).changed
    lake, one = rankfold.open("lake"), rankfold.open("lake", run="night", parallel=LAYOUT)
    for each in (lake, one):
        assert each.sql(TOTAL).fetchall() == run.sql(TOTAL).fetchall()
    assert one.diagnose().causes[0].ranks == [5]
    assert len(lake.runs) == 1
    with pytest.raises(rankfold.Error, match="run=NAME"):
        lake.diagnose()
    with pytest.raises(rankfold.Error, match="a lake is queried alone"):
        rankfold.open("lake", ranks=0)
    run.export("lake", "brief", events_only=True)
    with pytest.raises(rankfold.Error, match="events-only"):
        rankfold.open("lake", run="brief").diagnose()


def test_all_that_is_public_has_a_docstring():
    for name in rankfold.__all__:
        item = getattr(rankfold, name)
        members = [member for key, member in vars(item).items() if not key.startswith("_")]
        for each in [item, *members]:
            if callable(each) or isinstance(each, property):
                # A dataclass without one is given its signature.
                assert each.__doc__ and not each.__doc__.startswith(f"{name}("), each
