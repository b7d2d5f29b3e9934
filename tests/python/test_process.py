"""The GIL, signals, forks and exits. Each case has a process of its own, since a fault hangs."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import COUNTING, ENDLESS, HANG_SECONDS, LARGE, LARGE_ROWS, STALLING, command, python

READS = {
    "call": f"run.sql({ENDLESS!r})",
    "join": "run.sql('SELECT max(a.id - b.id + c.id) FROM kernels a, kernels b, kernels c')",
    "to_polars": "result.to_polars()",
    "pyarrow": "pyarrow.table(result)",
    "polars": "polars.DataFrame(result)",
}


@pytest.mark.parametrize("read", READS)
def test_another_thread_runs_meanwhile_and_its_ctrl_c_stops_the_call(captures, read):
    program = f"""
        import polars, pyarrow, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        run = rankfold.open(sys.argv[1])
        result = run.sql({STALLING!r})
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            try:
                {READS[read]}
            except Exception as error:
                # A stream's consumer raises an error of its own first, which must not be the end.
                assert {read in ("pyarrow", "polars")}
                time.sleep(0)
        except KeyboardInterrupt:
            print("stopped", run.sql("SELECT 1").fetchall())
    """
    assert python(program, captures) == "stopped [(1,)]\n"


def test_a_stopped_merge_leaves_nothing_and_the_run_works_on():
    program = """
        def stop(progress):
            if progress.stage == "merging" and not progress.is_over:
                raise KeyboardInterrupt
        run = rankfold.open(rankfold.demo(steps=300), progress=stop)
        os.mkdir("out")
        try:
            run.merge("out/job.db", layout="flat")
        except KeyboardInterrupt:
            print(os.listdir("out"), len(run.processes))
    """
    assert python(program) == "[] 8\n"


def test_a_forked_child_gets_errors_and_spares_the_parents_run(traces):
    program = f"""
        import pyarrow
        total = "SELECT count(*), sum(start % 1000), max(name) FROM kernels"
        def in_child(*uses):
            if (child := os.fork()) == 0:
                for use in uses:
                    try:
                        print(bool(use()))
                    except Exception as error:
                        print("forked" if "forked" in str(error) else error)
                sys.exit()
            print(os.waitpid(child, 0)[1], flush=True)
        def open_run():
            return rankfold.open(sys.argv[1])
        in_child(lambda: open_run().sql(total))
        run = open_run()
        expected = run.sql(total)
        reader = pyarrow.RecordBatchReader.from_stream(run.sql({LARGE!r}))
        unread = run.sql({LARGE!r})
        in_child(run.diagnose, run.tables, unread.to_arrow, reader.read_all, open_run)
        print(len(reader.read_all()), len(unread))
        print(run.sql(total).fetchall() == expected.fetchall())
    """
    expected = ["True", "0", *["forked"] * 5, "0", str(LARGE_ROWS), str(LARGE_ROWS), "True"]
    assert python(program, traces).split() == expected


def test_an_exit_waits_for_no_open_stream_and_leaves_no_files(traces):
    program = f"""
        import pyarrow, time
        run = rankfold.open(sys.argv[1])
        reader = pyarrow.RecordBatchReader.from_stream(run.sql({STALLING!r}))
        unread = run.sql({STALLING!r})
        stalled = rankfold.open(sys.argv[1]).sql({STALLING!r})
        threading.Thread(target=run.sql, args=[{ENDLESS!r}], daemon=True).start()
        threading.Thread(target=stalled.fetchall, daemon=True).start()
        time.sleep(0.3)
        print(bool(os.listdir("temporary")))
    """
    os.mkdir("temporary")
    environment = os.environ | {"TMPDIR": os.path.abspath("temporary")}
    assert python(program, traces, env=environment) == "True\n"
    assert os.listdir("temporary") == []


def test_the_command_has_the_programs_exit_statuses(captures):
    Path("bad.db").write_text("bad")
    assert command("--version").stdout.startswith(b"rankfold ")
    assert command("info", "bad.db").returncode == 1
    assert b"Usage: rankfold merge" in (usage := command("merge")).stderr
    assert usage.returncode == 2
    assert command("info", captures, "bad.db", "--skip-bad").returncode == 3


def test_the_command_gets_its_own_words(captures):
    assert command("merge", captures, "-d", b"caf\xe9", "-o", "job").returncode == 0
    assert os.listdir(b"caf\xe9") == [b"job.db"]
    command("query", captures, "--query", "SELECT 1", "-f", "csv", "-d", "out", "-o", "%tag%%arg1%")
    assert os.listdir("out")[0].startswith("rankfoldquery")
    Path("rocpd2summary").write_text("from rankfold.__main__ import main\nmain()\n")
    wrapped = subprocess.check_output([sys.executable, "./rocpd2summary", captures])
    assert wrapped == command("summary", captures).stdout


def test_the_command_writes_no_message_into_a_file_when_its_streams_are_closed(captures):
    def close_streams():
        os.closerange(0, 3)

    assert command("merge", captures, "-d", ".", preexec_fn=close_streams).returncode == 0
    assert command("check", "merged.db").returncode == 0


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (None, 0)]
)
def test_the_command_ends_quietly_on_a_signal_or_a_closed_pipe(captures, sent, status):
    words = [
        "query",
        captures,
        "-q",
        "--query",
        COUNTING + "SELECT i FROM n",
        "-f",
        "csv",
        "-o",
        "-",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "rankfold", *words], **pipes) as child:
        child.stdout.readline()
        if sent:
            child.send_signal(sent)
            child.stdout.read()
        child.stdout.close()
        assert child.wait(HANG_SECONDS) == status
        assert child.stderr.read() == (b"interrupted\n" if sent else b"")
