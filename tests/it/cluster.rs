//! A scheduler and executors on loopback give what one machine gives, and fail cleanly.

use crate::support::traces::step_trace;
use crate::support::*;

const TOKEN: &str = "RANKFOLD_CLUSTER_TOKEN";
pub const ENDLESS: &str =
    "SELECT sum(a.duration % (b.id + c.id)) FROM kernels a, kernels b, kernels c";

pub struct Cluster {
    pub address: String,
    /// Each with its own address.
    pub executors: Vec<(Running, String)>,
    pub scheduler: Running,
}

pub fn serve(sandbox: &Sandbox, line: &str) -> (Running, String) {
    let mut server = sandbox.start(line);
    let address = server.line().rsplit(' ').next().unwrap().to_owned();
    assert!(address.starts_with("127.0.0.1:"), "{:?}", server.finish(""));
    (server, address)
}

impl Cluster {
    pub fn start(sandbox: &mut Sandbox, executors: usize) -> Self {
        sandbox.variables = vec![(TOKEN.into(), "a secret of this test".into())];
        let (scheduler, address) = serve(sandbox, "cluster scheduler --listen 127.0.0.1:0");
        let executor = format!("cluster executor --scheduler {address} --threads 1");
        let executors = (0..executors).map(|_| serve(sandbox, &executor)).collect();
        Self {
            address,
            executors,
            scheduler,
        }
    }

    pub fn with(&self, line: &str) -> String {
        format!("{line} --cluster {}", self.address)
    }
}

/// In hundredths of a second.
pub fn cpu_time(process: &Running) -> u64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.0.id())).unwrap();
    stat.split(' ')
        .skip(13)
        .take(2)
        .map(|ticks| ticks.parse::<u64>().unwrap())
        .sum()
}

pub fn wait_until_busy(executor: &Running, before: u64) {
    wait_until("an executor to be busy", || cpu_time(executor) > before + 5);
}

#[test]
fn answers_equal_local_ones() {
    let mut sandbox = Sandbox::with_run(13, 3);
    sandbox.ok(&format!("merge {RUN} -d local -f parquet"));
    let cluster = Cluster::start(&mut sandbox, 2);
    let statements = [
        "SELECT * FROM kernels",
        "SELECT name, count(*), sum(duration), avg(duration), count(DISTINCT guid)
         FROM regions GROUP BY 1",
        "SELECT guid, id FROM regions ORDER BY duration DESC, guid, id LIMIT 20 OFFSET 3",
        "SELECT id FROM kernels LIMIT 5",
        "SELECT count(*) FROM kernels WHERE id < 0",
        "SELECT k.name, avg(k.start - r.end)
         FROM kernels k JOIN regions r USING (guid, stack_id) GROUP BY 1",
        "SELECT rank, count(id) FROM ranks LEFT JOIN markers USING (guid) GROUP BY 1",
        "SELECT (SELECT max(duration) FROM kernels) - duration FROM memory_copies ORDER BY 1",
        "SELECT DISTINCT extdata ->> 'truncated_kernel_name'
         FROM rocpd_info_kernel_symbol ORDER BY 1",
        "SELECT * FROM top ORDER BY name",
        "SELECT * FROM counters_collection ORDER BY guid, id",
        "SELECT * FROM stragglers",
        "SELECT * FROM overlap",
        "SELECT * FROM idle",
        "SELECT * FROM memory",
    ];
    for inputs in [
        RUN.to_owned(),
        format!("{RUN} --align collectives --start 20% --end 90% --ranks 1-11"),
        "local/merged.rpdb".to_owned(),
    ] {
        let (here, _) = sandbox.query_all(&inputs, &statements);
        let (there, warnings) = sandbox.query_all(&cluster.with(&inputs), &statements);
        assert_eq!(warnings, "");
        for ((sql, here), there) in statements.iter().zip(here).zip(there) {
            assert!(
                same_rows(&here.unwrap().rows, &there.unwrap().rows, true),
                "{inputs}: {sql}"
            );
        }
    }
    let summary = format!("summary {RUN} --domain-summary");
    assert_eq!(
        sandbox.ok(&cluster.with(&summary)).stdout,
        sandbox.ok(&summary).stdout
    );
    sandbox
        .try_query(&cluster.with(RUN), "SELECT group_concat(id) FROM kernels")
        .exits(0)
        .says("cannot be distributed");
    sandbox
        .ok(&cluster.with(&format!("merge {RUN} -d local")))
        .says("cannot be distributed");
    sandbox.edit(RANK_0, "UPDATE rocpd_info_agent@ SET uuid = 'text'");
    sandbox
        .try_query(&cluster.with(RUN), "SELECT sum(uuid) FROM rocpd_info_agent")
        .exits(0)
        .says("has 2 cells");
}

#[test]
fn traces_are_merged_and_queried_as_on_one_machine() {
    let mut sandbox = Sandbox::new();
    for rank in 0..4 {
        sandbox.write(&format!("job/{rank}.json"), step_trace(rank));
    }
    let cluster = Cluster::start(&mut sandbox, 2);
    for inputs in ["job", "job --end +250us"] {
        let merge = sandbox.ok(&cluster.with(&format!("merge {inputs} -d there -f parquet")));
        assert!(!merge.stderr.contains("cannot be distributed"));
        sandbox.ok("merge there/merged.rpdb -d there");
        sandbox.ok(&format!("merge {inputs} -d here"));
        assert!(cells(sandbox.path("there/merged.db")) == cells(sandbox.path("here/merged.db")));
    }
    assert_eq!(sandbox.kernels(&cluster.with("job")), 8);
}

#[test]
fn executors_write_the_same_package_and_lake() {
    let mut sandbox = Sandbox::with_run(9, 3);
    sandbox.edit(RANK_0, "UPDATE rocpd_info_agent@ SET uuid = 'text'");
    let cluster = Cluster::start(&mut sandbox, 2);
    let inputs = format!("{RUN} --align collectives --start 20%");
    sandbox.ok(&cluster.with(&format!("merge {inputs} -d there -f parquet")));
    sandbox.ok("merge there/merged.rpdb -d there");
    sandbox.ok(&format!("merge {inputs} -d here"));
    assert!(cells(sandbox.path("there/merged.db")) == cells(sandbox.path("here/merged.db")));
    if cfg!(feature = "lake") {
        sandbox
            .ok(&cluster.with(&format!("export {inputs} --to lake --run there")))
            .says("2 cells");
        sandbox.ok(&format!("export {inputs} --to lake --run here"));
        let rows = sandbox.query(
            &cluster.with("lake"),
            "SELECT count(*), sum(start % 1000003), count(DISTINCT name) FROM regions GROUP BY run",
        );
        assert_eq!(rows.len(), 2);
        assert_eq!(rows[0], rows[1]);
    }
}

#[test]
fn a_job_outlives_a_killed_executor_with_no_row_lost_or_doubled() {
    let mut sandbox = Sandbox::with_run(8, 80);
    let mut cluster = Cluster::start(&mut sandbox, 2);
    let sql = "SELECT a.name, count(*), sum(a.duration % b.id)
        FROM kernels a JOIN memory_copies b USING (guid) GROUP BY 1";
    let mut query = sandbox.command(&cluster.with(&format!("query {RUN} -f json -o -")));
    let merge = sandbox.start(&cluster.with(&format!("merge {RUN} -d out -f parquet")));
    let query = Running(query.args(["--query", sql]).spawn().unwrap());
    let (victim, _) = cluster.executors.remove(0);
    wait_until_busy(&victim, cpu_time(&victim));
    drop(victim);

    merge.finish("").exits(0);
    let rows = query.finish("").exits(0).rows();

    assert_eq!(rows, sandbox.query(RUN, sql));
    let ran = sandbox.try_query(
        &format!("{RUN} out/merged.rpdb --on-collision error"),
        "SELECT count(*) FROM ranks",
    );
    assert_rows(ran.says("counts once").rows(), json!([[8]]));
    sandbox.ok("check out/merged.rpdb");
}

#[test]
fn every_port_requires_the_token() {
    let mut sandbox = Sandbox::with_run(1, 1);
    sandbox.fails("cluster scheduler --listen 127.0.0.1:0", TOKEN);
    let cluster = Cluster::start(&mut sandbox, 1);
    let summary = cluster.with(&format!("summary {RUN}"));
    let executor = format!("cluster executor --scheduler {}", cluster.address);
    sandbox.write("token", "a secret of this test\n");
    sandbox.variables.clear();
    sandbox.ok(&format!("{summary} --token-file token"));
    for (token, message) in [("", "needs a shared secret"), ("a guess", "token is wrong")] {
        sandbox.variables = vec![(TOKEN.into(), token.into())];
        sandbox.fails(&summary, message);
        sandbox.fails(&executor, message);
    }
    // An executor's port serves Arrow Flight.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let address = format!("http://{}", cluster.executors[0].1);
    let endpoint = tonic::transport::Endpoint::from_shared(address).unwrap();
    let refusal = runtime.block_on(async {
        let channel = endpoint.connect().await.unwrap();
        arrow_flight::flight_service_client::FlightServiceClient::new(channel)
            .do_get(arrow_flight::Ticket::default())
            .await
            .unwrap_err()
    });
    assert_eq!(refusal.code(), tonic::Code::Unauthenticated);
}

#[test]
fn what_is_missing_is_said_promptly_and_nothing_is_written() {
    let mut sandbox = Sandbox::with_run(2, 1);
    let mut cluster = Cluster::start(&mut sandbox, 0);
    let merge = cluster.with(&format!("merge {RUN} -d out -f parquet"));
    sandbox.fails(&merge, "no executors");
    // This path names the client's working folder to the client, and another to the executor.
    let mut elsewhere = sandbox.command(&format!(
        "cluster executor --scheduler {} --threads 1",
        cluster.address
    ));
    let mut executor = Running(elsewhere.current_dir(sandbox.path("tmp")).spawn().unwrap());
    executor.line();
    cluster.executors.push((executor, String::new()));
    sandbox
        .fails(
            &merge.replace("-d out", "-d /proc/self/cwd/out"),
            "on an executor",
        )
        .says("cwd/out");
    drop(cluster);
    sandbox.fails(&merge, "cannot reach the scheduler");
    assert!(!sandbox.path("out").exists());
}

#[test]
fn ctrl_c_cancels_the_job_on_the_executors_too() {
    let mut sandbox = Sandbox::with_run(2, 60);
    let cluster = Cluster::start(&mut sandbox, 1);
    let executor = &cluster.executors[0].0;
    let before = cpu_time(executor);
    let query = sandbox.start(&cluster.with(&format!("query {RUN} --query '{ENDLESS}'")));
    wait_until_busy(executor, before + 100);
    query.signal(libc::SIGINT);
    query.finish("").exits(130);
    // The one slot is free again.
    assert_eq!(sandbox.kernels(&cluster.with(RUN)), 2 * 60 * 42);
}

#[test]
fn the_slurm_script_starts_a_cluster_runs_a_job_and_stops_it() {
    let sandbox = Sandbox::with_run(2, 1);
    // Stand-ins for Slurm, with one node on loopback.
    sandbox.write("bin/hostname", "#!/bin/sh\necho 127.0.0.1");
    sandbox.write(
        "bin/srun",
        "#!/bin/sh\nshift 3; echo $$ > executor.pid; exec \"$@\"",
    );
    let script = project().join("examples/cluster.sbatch");
    let ran = sandbox.script(&format!(
        "ln -s $0 bin/rankfold; chmod +x bin/hostname bin/srun
         export PATH=$PWD/bin:$PATH SLURM_CPUS_ON_NODE=1 SLURM_JOB_NUM_NODES=1
         bash '{}' merge {RUN} -f parquet -d out && ! kill -0 $(cat executor.pid)",
        script.display()
    ));
    ran.exits(0).prints("Merged 2 processes");
    assert_eq!(sandbox.names_in("tmp"), [""; 0]);
}
