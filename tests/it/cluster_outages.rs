//! A cluster outlives a lost message, a passing outage and a slow reader, or fails with a message.
//!
//! The faults are made by a proxy on loopback, which sees each chunk of bytes and may cut or hold
//! up its connection. A hang fails a test by the sandbox's time limit.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use regex::bytes::Regex;

use crate::cluster::{Cluster, ENDLESS, cpu_time, serve, wait_until_busy};
use crate::support::*;

const TOTALS: &str = "SELECT name, count(*), sum(duration) FROM kernels GROUP BY 1 ORDER BY 1";
/// Only a task's report names a metric, and only a task or a submission names a setting.
const REPORT: &str = "write_time";
const TASK: &str = r"ballista\.";
const SESSION_ID: &str = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    ToServer,
    FromServer,
}

/// Returns the proxy's address. A chunk for which `cuts` holds is dropped with its connection.
fn proxy(
    listen: &str,
    server: &str,
    cuts: impl Fn(Direction, &[u8]) -> bool + Send + Sync + 'static,
) -> String {
    let listener = TcpListener::bind(listen).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let server = server.to_owned();
    let cuts = Arc::new(cuts);
    let forward = move |from: &TcpStream, to: &TcpStream, direction| {
        let mut from = from.try_clone().unwrap();
        let mut to = to.try_clone().unwrap();
        let cuts = Arc::clone(&cuts);
        thread::spawn(move || {
            let _ = to.set_nodelay(true);
            let mut chunk = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut chunk) {
                if cuts(direction, &chunk[..length]) || to.write_all(&chunk[..length]).is_err() {
                    break;
                }
            }
            let _ = from.shutdown(Shutdown::Both);
            let _ = to.shutdown(Shutdown::Both);
        });
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            if let Ok(server) = TcpStream::connect(&server) {
                forward(&client, &server, Direction::ToServer);
                forward(&server, &client, Direction::FromServer);
            }
        }
    });
    address
}

/// A way to the scheduler that loses every second message that matches, the first among them.
/// The counter is of the matches.
fn lossy(cluster: &Cluster, lossy: Direction, pattern: &str) -> (String, Arc<AtomicUsize>) {
    let pattern = Regex::new(pattern).unwrap();
    let matches = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&matches);
    let address = proxy("127.0.0.1:0", &cluster.address, move |direction, chunk| {
        direction == lossy
            && pattern.is_match(chunk)
            && counter.fetch_add(1, SeqCst).is_multiple_of(2)
    });
    (address, matches)
}

fn executor_of(sandbox: &Sandbox, scheduler: &str) -> Running {
    serve(
        sandbox,
        &format!("cluster executor --scheduler {scheduler} --threads 1"),
    )
    .0
}

/// An executor whose results pass through a proxy, at the same port of another loopback address.
fn executor_behind(
    sandbox: &Sandbox,
    cluster: &Cluster,
    cuts: impl Fn(Direction, &[u8]) -> bool + Send + Sync + 'static,
) -> Running {
    let line = format!(
        "cluster executor --scheduler {} --threads 1",
        cluster.address
    );
    let (executor, address) = serve(sandbox, &format!("{line} --advertise 127.0.0.2"));
    proxy(&address.replace("127.0.0.1", "127.0.0.2"), &address, cuts);
    executor
}

fn all_regions() -> String {
    format!("query {RUN} -f csv -o - --query 'SELECT * FROM regions'")
}

/// With its header read, and its rows held up by a full pipe: there are more than any buffer holds.
fn paused_query(sandbox: &Sandbox, cluster: &Cluster) -> Running {
    let sql = "SELECT a.id, b.start FROM kernels a JOIN kernels b USING (guid)";
    let mut query =
        sandbox.start(&cluster.with(&format!("query {RUN} -f csv -o - --query '{sql}'")));
    assert!(query.line().contains("Start"));
    query
}

#[track_caller]
fn assert_has_all_regions(sandbox: &Sandbox, printed: &str) {
    let local = sandbox.ok(&all_regions()).stdout;
    assert_eq!(printed.lines().count(), local.lines().count());
    assert!(printed.lines().eq(local.lines()));
}

#[test]
fn a_lost_report_or_task_is_sent_again() {
    let mut sandbox = Sandbox::with_run(3, 2);
    for (direction, pattern) in [(Direction::ToServer, REPORT), (Direction::FromServer, TASK)] {
        let cluster = Cluster::start(&mut sandbox, 0);
        let (address, matches) = lossy(&cluster, direction, pattern);
        let _executor = executor_of(&sandbox, &address);
        assert_eq!(
            sandbox.query(&cluster.with(RUN), TOTALS),
            sandbox.query(RUN, TOTALS)
        );
        assert!(matches.load(SeqCst) >= 2, "no {pattern} was lost");
    }
}

#[test]
fn a_submission_whose_answer_is_lost_starts_one_job() {
    let mut sandbox = Sandbox::with_run(3, 2);
    let cluster = Cluster::start(&mut sandbox, 1);
    let (address, matches) = lossy(&cluster, Direction::FromServer, SESSION_ID);
    let merge = format!("merge {RUN} -f parquet -d");
    sandbox.ok(&format!("{merge} lossy --cluster {address}"));
    assert!(matches.load(SeqCst) >= 2);
    sandbox.ok(&cluster.with(&format!("{merge} sound")));
    assert_eq!(
        sandbox.snapshot("lossy").len(),
        sandbox.snapshot("sound").len()
    );
    sandbox.ok("check lossy/merged.rpdb");
}

#[test]
fn a_job_outlives_an_outage_of_the_scheduler() {
    let mut sandbox = Sandbox::with_run(3, 2);
    let cluster = Cluster::start(&mut sandbox, 0);
    let is_down = Arc::new(AtomicBool::new(false));
    let has_begun = AtomicBool::new(false);
    let report = Regex::new(REPORT).unwrap();
    let link_is_down = Arc::clone(&is_down);
    let address = proxy("127.0.0.1:0", &cluster.address, move |_, chunk| {
        if report.is_match(chunk) && !has_begun.swap(true, SeqCst) {
            link_is_down.store(true, SeqCst);
        }
        link_is_down.load(SeqCst)
    });
    let _executor = executor_of(&sandbox, &address);
    let line = format!("query {RUN} -f json -o - --query '{TOTALS}' --cluster {address}");
    let query = sandbox.start(&line);
    wait_until("the outage", || is_down.load(SeqCst));
    thread::sleep(Duration::from_secs(3));
    is_down.store(false, SeqCst);
    assert_eq!(query.finish("").exits(0).rows(), sandbox.query(RUN, TOTALS));
}

#[test]
fn a_job_outlives_an_executor_that_is_given_up_and_comes_back() {
    let mut sandbox = Sandbox::with_run(3, 2);
    let cluster = Cluster::start(&mut sandbox, 0);
    let has_begun = AtomicBool::new(false);
    let task = Regex::new(TASK).unwrap();
    let thaw = Arc::new(std::sync::Mutex::new(()));
    // While one connection holds the lock, all are silent.
    let address = proxy("127.0.0.1:0", &cluster.address, move |_, chunk| {
        let _frozen = thaw.lock().unwrap();
        if task.is_match(chunk) && !has_begun.swap(true, SeqCst) {
            thread::sleep(Duration::from_secs(28));
        }
        false
    });
    let _executor = executor_of(&sandbox, &address);
    assert_eq!(
        sandbox.query(&cluster.with(RUN), TOTALS),
        sandbox.query(RUN, TOTALS)
    );
}

#[test]
fn a_restart_ends_the_job_with_a_message_and_frees_its_slots() {
    let mut sandbox = Sandbox::with_run(2, 60);
    let mut cluster = Cluster::start(&mut sandbox, 1);
    let executor = &cluster.executors[0].0;
    let before = cpu_time(executor);
    let query = sandbox.start(&cluster.with(&format!("query {RUN} --query '{ENDLESS}'")));
    wait_until_busy(executor, before + 100);
    query.signal(libc::SIGSTOP);
    drop(cluster.scheduler);
    let restart = format!("cluster scheduler --listen {}", cluster.address);
    cluster.scheduler = serve(&sandbox, &restart).0;
    query.signal(libc::SIGCONT);
    query.finish("").exits(1).says("no longer knows this job");
    assert_eq!(sandbox.kernels(&cluster.with(RUN)), 2 * 60 * 42);
}

#[test]
fn a_scheduler_that_stays_away_ends_the_job_with_a_message() {
    let mut sandbox = Sandbox::with_run(2, 60);
    let cluster = Cluster::start(&mut sandbox, 1);
    let executor = &cluster.executors[0].0;
    let before = cpu_time(executor);
    let query = sandbox.start(&cluster.with(&format!("query {RUN} --query '{ENDLESS}'")));
    wait_until_busy(executor, before + 100);
    drop(cluster);
    query.finish("").exits(1).says("cannot reach the scheduler");
}

#[test]
fn rows_are_neither_lost_nor_doubled_when_their_connection_is_cut() {
    let mut sandbox = Sandbox::with_run(1, 600);
    let cluster = Cluster::start(&mut sandbox, 0);
    let sent = Arc::new(AtomicUsize::new(0));
    let cut_at = Arc::new(AtomicUsize::new(usize::MAX));
    let counter = Arc::clone(&sent);
    let limit = Arc::clone(&cut_at);
    let _executor = executor_behind(&sandbox, &cluster, move |_, chunk| {
        let before = counter.fetch_add(chunk.len(), SeqCst);
        (before..before + chunk.len()).contains(&limit.load(SeqCst))
    });
    sandbox.ok(&cluster.with(&all_regions()));
    let whole = sent.swap(0, SeqCst);
    cut_at.store(whole * 9 / 10, SeqCst);
    assert_has_all_regions(&sandbox, &sandbox.ok(&cluster.with(&all_regions())).stdout);
    assert!(sent.load(SeqCst) > whole * 3 / 2, "nothing was sent again");
}

#[test]
fn a_connection_to_an_executor_that_falls_silent_is_replaced() {
    let mut sandbox = Sandbox::with_run(1, 20);
    let cluster = Cluster::start(&mut sandbox, 0);
    let has_stalled = Arc::new(AtomicBool::new(false));
    let stalls = Arc::clone(&has_stalled);
    let _executor = executor_behind(&sandbox, &cluster, move |direction, chunk| {
        let is_rows = direction == Direction::FromServer && chunk.len() > 1000;
        if is_rows && !stalls.swap(true, SeqCst) {
            thread::sleep(Duration::MAX);
        }
        false
    });
    assert_has_all_regions(&sandbox, &sandbox.ok(&cluster.with(&all_regions())).stdout);
    assert!(has_stalled.load(SeqCst));
}

#[test]
#[ignore = "waits six minutes"]
fn results_wait_for_a_slow_reader_but_not_for_a_killed_client() {
    let mut sandbox = Sandbox::with_run(4, 12);
    let cluster = Cluster::start(&mut sandbox, 1);
    let workspace = format!("tmp/{}", sandbox.names_in("tmp")[0]);
    let slow = paused_query(&sandbox, &cluster);
    let of_slow = sandbox.names_in(&workspace);
    assert!(!of_slow.is_empty());
    drop(paused_query(&sandbox, &cluster));
    assert!(sandbox.names_in(&workspace).len() > of_slow.len());
    thread::sleep(Duration::from_secs(330));
    assert_eq!(sandbox.names_in(&workspace), of_slow);
    let rows = slow.finish("").exits(0).stdout.lines().count();
    assert_eq!(rows, 4 * (12 * 42) * (12 * 42));
}
