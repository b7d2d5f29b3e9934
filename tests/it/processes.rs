//! Which processes a file holds, and which rank each is.

use rusqlite::Connection;

use crate::support::*;

const KERNELS_BY_PID: &str =
    "SELECT pid, count(*), sum(duration) FROM kernels GROUP BY 1 ORDER BY 1";

fn info(sandbox: &Sandbox, input: &str) -> Json {
    serde_json::from_str(&sandbox.ok(&format!("info {input} --json")).stdout).unwrap()
}

#[test]
fn ranks_come_from_every_known_variable() {
    let sandbox = Sandbox::with_run(1, 1);
    let chosen = r#""ROCPROF_MPI_RANK_VAR": "MY_RANK", "ROCPROF_MPI_SIZE_VAR": "MY_SIZE""#;
    let environments = [
        r#""MPI_COMM_WORLD_RANK":5,"MPI_COMM_WORLD_SIZE":8"#.to_owned(),
        r#""MPI_COMM_WORLD_RANK": "5", "MPI_COMM_WORLD_SIZE": "8""#.to_owned(),
        format!(r#"{chosen}, "MY_RANK": "5", "MY_SIZE": "8", "SLURM_PROCID": "0", "RANK": "1""#),
        format!(r#"{chosen}, "SLURM_PROCID": "5", "SLURM_NTASKS": "8""#),
    ];
    for environment in environments {
        sandbox.edit(
            RANK_0,
            &format!("UPDATE rocpd_info_process@ SET environment = '{{{environment}}}'"),
        );
        let info = info(&sandbox, RANK_0);
        assert_eq!(info["processes"][0]["rank"], 5, "{environment}");
        assert_eq!(info["world_size"], 8, "{environment}");
    }
}

#[test]
fn a_viewers_tables_make_no_new_process_and_are_not_lost() {
    let sandbox = Sandbox::with_run(1, 2);
    sandbox.copy(RANK_0, "viewed.db");
    sandbox.edit(
        "viewed.db",
        "CREATE TABLE roc_optiq_levels (id INT); INSERT INTO roc_optiq_levels VALUES (7)",
    );
    let both = format!("{RANK_0} viewed.db");
    assert_eq!(sandbox.kernels(&both), sandbox.kernels(RANK_0));
    sandbox
        .ok(&format!("merge {both} -d out"))
        .says("counts once");
    assert_eq!(
        sandbox.number("out/merged.db", "SELECT id FROM roc_optiq_levels"),
        7
    );
}

#[test]
fn check_names_the_viewer_that_changed_a_packaged_file() {
    let sandbox = Sandbox::with_run(1, 1);
    sandbox.ok(&format!("package {RUN} -c --copy -d run"));
    let database = sandbox.databases("run.rpdb").remove(0);
    sandbox.edit(
        database.to_str().unwrap(),
        "CREATE TABLE roc_optiq_levels (id INT)",
    );
    sandbox
        .run("check run.rpdb")
        .exits(1)
        .prints("AMD's viewer");
}

/// Appends the events of ranks 1 and 2 to the file of rank 0, each in a block of ids of its own.
fn rpd_of_three_processes(sandbox: &Sandbox) -> Connection {
    sandbox.simulate_rpd("apart", 3, 2);
    sandbox.copy("apart/trace_0.rpd", "one/trace_7.rpd");
    let rpd = Connection::open(sandbox.path("one/trace_7.rpd")).unwrap();
    for rank in 1..3i64 {
        let other = sandbox.path(format!("apart/trace_{rank}.rpd"));
        rpd.execute("ATTACH ?1 AS other", [other.to_str()]).unwrap();
        let block = rank << 32;
        let own = |column| {
            format!(
                "(SELECT s.id FROM main.rocpd_string s
            JOIN other.rocpd_string o USING (string) WHERE o.id = {column})"
            )
        };
        let [name, arguments, description, kind] =
            ["apiName_id", "args_id", "description_id", "opType_id"].map(own);
        rpd.execute_batch(&format!(
            "INSERT OR IGNORE INTO rocpd_string (string) SELECT string FROM other.rocpd_string;
             INSERT INTO rocpd_api
                 SELECT id + {block}, pid, tid, start, end, {name}, {arguments}
                 FROM other.rocpd_api;
             INSERT INTO rocpd_op
                 SELECT id + {block}, gpuId, queueId, start, end, {description}, {kind}
                 FROM other.rocpd_op;
             INSERT INTO rocpd_api_ops
                 SELECT NULL, api_id + {block}, op_id + {block} FROM other.rocpd_api_ops;
             DETACH other"
        ))
        .unwrap();
    }
    rpd
}

#[test]
fn an_rpd_file_gives_a_partition_for_each_process() {
    let sandbox = Sandbox::new();
    let rpd = rpd_of_three_processes(&sandbox);
    let expected = sandbox.query("apart", KERNELS_BY_PID);
    assert_eq!(expected.len(), 3);
    assert_eq!(sandbox.query("one", KERNELS_BY_PID), expected);
    let calls = "SELECT pid, count(*) FROM regions GROUP BY 1 ORDER BY 1";
    assert_eq!(sandbox.query("one", calls), sandbox.query("apart", calls));
    assert_eq!(
        sandbox.number("one", "SELECT count(DISTINCT rank) FROM ranks"),
        3
    );
    assert_eq!(info(&sandbox, "one")["formats"], json!(["rpd"]));
    sandbox.ok("merge one -d out");
    assert_sound(sandbox.path("out/merged.db"));

    // An operation without a call goes by its block of ids, or else by its GPU.
    rpd.execute_batch("DELETE FROM rocpd_api_ops WHERE id % 2")
        .unwrap();
    assert_eq!(sandbox.query("one", KERNELS_BY_PID), expected);
    let unlinked = "id NOT IN (SELECT op_id FROM rocpd_api_ops)";
    rpd.execute_batch(&format!(
        "UPDATE rocpd_op SET id = id + (8 << 32) WHERE {unlinked}"
    ))
    .unwrap();
    assert_eq!(sandbox.query("one", KERNELS_BY_PID), expected);
    rpd.execute_batch("UPDATE rocpd_op SET gpuId = 0").unwrap();
    sandbox
        .ok("info one")
        .says("does not say which of its processes");
    assert_eq!(sandbox.kernels("one"), sandbox.kernels("apart"));
}

#[test]
fn rpd_grids_are_in_work_items() {
    let sandbox = Sandbox::new();
    sandbox.simulate_rpd("rpd", 1, 1);
    let rpd = Connection::open(sandbox.path("rpd/trace_0.rpd")).unwrap();
    rpd.execute_batch(
        "UPDATE rocpd_kernelapi
         SET gridX = 512, gridY = 6, gridZ = 1, workgroupX = 256, workgroupY = 2, workgroupZ = 1;
         INSERT INTO rocpd_string VALUES (9000, 'the call');
         UPDATE rocpd_api SET apiName_id = 9000
         WHERE id IN (SELECT api_ptr_id FROM rocpd_kernelapi)",
    )
    .unwrap();
    let cases = [
        ("hipLaunchKernel", [512 * 256, 12, 1]),
        ("hipModuleLaunchKernel", [512 * 256, 12, 1]),
        ("hipExtModuleLaunchKernel", [512, 6, 1]),
    ];
    for (call, grid) in cases {
        rpd.execute("REPLACE INTO rocpd_string VALUES (9000, ?1)", [call])
            .unwrap();
        let grids = sandbox.query("rpd", "SELECT DISTINCT grid_x, grid_y, grid_z FROM kernels");
        assert_eq!(json!(grids), json!([grid]), "{call}");
    }
}
