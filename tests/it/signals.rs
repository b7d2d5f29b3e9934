//! One signal ends a command, whatever it is doing, and leaves no temporary files.

use std::time::Duration;

use crate::support::*;

/// Neither ends by itself. The first is planned for DataFusion, and the second for SQLite.
const LONG: [&str; 2] = [
    "SELECT count(*) FROM regions a, regions b, regions c WHERE a.start + b.start + c.start = 7",
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n",
];

/// The table makes rankfold read a copy in `$TMPDIR`, which it must remove.
fn with_copied_run() -> Sandbox {
    let sandbox = Sandbox::with_run(2, 60);
    sandbox.edit(
        RANK_0,
        "CREATE TABLE notes@ (name TEXT PRIMARY KEY) WITHOUT ROWID",
    );
    sandbox
}

fn wait_for_copy(sandbox: &Sandbox) {
    wait_until("the copy", || !sandbox.names_in("tmp").is_empty());
}

/// Leaves its pipes alone until it has ended, so that nothing but the signal can have ended it.
fn ends_on(signal: i32, mut running: Running, sandbox: &Sandbox) -> Ran {
    running.signal(signal);
    wait_until("the end", || running.has_ended());
    assert_eq!(sandbox.names_in("tmp"), [""; 0]);
    running.finish("").exits(130)
}

#[test]
fn one_signal_ends_a_long_query() {
    let sandbox = with_copied_run();
    for (sql, signal) in LONG.into_iter().zip([libc::SIGINT, libc::SIGTERM]) {
        let query = sandbox.start(&format!("query {RUN} -f csv -d out --query '{sql}'"));
        wait_for_copy(&sandbox);
        std::thread::sleep(Duration::from_secs(1));
        ends_on(signal, query, &sandbox).says("interrupted");
        assert_eq!(sandbox.names_in("out"), [""; 0]);
    }
}

#[test]
fn one_signal_ends_a_query_whose_reader_has_stalled() {
    let sandbox = with_copied_run();
    let mut query = sandbox.start(&format!(
        "query {RUN} -f csv -o - --query 'SELECT * FROM kernels'"
    ));
    assert!(!query.line().is_empty());
    ends_on(libc::SIGTERM, query, &sandbox);
}

#[test]
fn sigterm_ends_a_shell_that_is_idle_or_busy() {
    let sandbox = with_copied_run();
    let busy = LONG.map(|sql| (format!("{sql};\nSELECT 'unreached';\n"), libc::SIGTERM));
    let idle = [libc::SIGTERM, libc::SIGINT].map(|signal| (String::new(), signal));
    for (input, signal) in busy.into_iter().chain(idle) {
        let mut shell = sandbox.start(&format!("shell {RUN}"));
        shell.send(&format!("SELECT 1 AS ready;\n{input}"));
        assert_eq!(shell.line(), "ready");
        std::thread::sleep(Duration::from_secs(1));
        let ran = ends_on(signal, shell, &sandbox);
        assert!(!ran.stdout.contains("unreached"));
    }
}

#[test]
fn a_shell_that_is_ended_at_its_prompt_restores_the_terminal() {
    if !has_program("script") {
        return;
    }
    let sandbox = Sandbox::with_run(1, 1);
    let session = format!(
        "stty -g > before; sh -c 'echo $$ > pid; exec \"$0\" shell {RUN}' '{BINARY}'; \
         echo $? > status; stty -g > after"
    );
    let mut command = sandbox.program("script");
    command
        .args(["-qec", &session, "/dev/null"])
        .env("HOME", sandbox.path(""))
        .env("TERM", "xterm");
    let mut terminal = Running(command.spawn().unwrap());
    while !terminal.line().contains(".help") {}
    std::thread::sleep(Duration::from_millis(500));
    sandbox.script("kill -TERM $(cat pid)").exits(0);
    wait_until("the end", || terminal.has_ended());
    assert_eq!(sandbox.read("status"), "130\n");
    assert_eq!(sandbox.read("after"), sandbox.read("before"));
}
