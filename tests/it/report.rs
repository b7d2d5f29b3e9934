//! The report: its words, and its pictures read back from their SVG, beside the views.

use std::collections::BTreeMap;

use fastrand::Rng;
use regex::Regex;

use crate::support::*;

const TITLES: [&str; 11] = [
    "Diagnosis",
    "One step across ranks",
    "Step time",
    "Time by rank",
    "Findings",
    "Compute by rank and time",
    "Stragglers",
    "Top kernels",
    "Overlap",
    "Clock quality",
    "What was skipped",
];
const ALL_REDUCE: &str = "ncclDevKernel_AllReduce";
const COMPUTE: &str = "#6c9fd8";
const WAITING: &str = "#fadfb8";
/// Of the picture of a step.
const ROW_HEIGHT: usize = 18;

fn report(sandbox: &Sandbox, inputs: &str) -> String {
    sandbox.ok(&format!("report {inputs} -o -")).stdout
}

/// The groups of each match.
fn found<'t, const N: usize>(pattern: &str, text: &'t str) -> Vec<[&'t str; N]> {
    let pattern = Regex::new(pattern).unwrap();
    let matches = pattern.captures_iter(text);
    matches.map(|groups| groups.extract().1).collect()
}

fn titles(page: &str) -> Vec<&str> {
    found::<1>("<h2>(.*?)</h2>", page).concat()
}

#[track_caller]
fn section<'p>(page: &'p str, title: &str) -> &'p str {
    let (_, rest) = page.split_once(&format!("<h2>{title}</h2>")).expect(title);
    rest.split_once("</section>").unwrap().0
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in: {text:.3000}");
}

/// The colour of each unit of width, by the top of its rectangle.
fn cells(picture: &str) -> BTreeMap<usize, BTreeMap<usize, &str>> {
    let mut rows: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for [colour, path] in found(r#"<path fill="([^"]*)" d="([^"]*)"/>"#, picture) {
        for numbers in found::<3>(r"M(\d+) (\d+)h(\d+)", path) {
            let [x, y, width] = numbers.map(|number| number.parse::<usize>().unwrap());
            let row = rows.entry(y).or_default();
            row.extend((x..x + width).map(|column| (column, colour)));
        }
    }
    rows
}

/// For each row of the picture of a step, how many columns of the critical path lie on it.
fn path_by_row(picture: &str) -> BTreeMap<usize, usize> {
    let mut columns = BTreeMap::new();
    for numbers in found::<3>(r"M(\d+) (\d+)H(\d+)", picture) {
        let [start, y, end] = numbers.map(|number| number.parse::<usize>().unwrap());
        *columns.entry(y / ROW_HEIGHT).or_default() += end - start;
    }
    columns
}

#[test]
fn the_report_is_offline_and_names_stay_text_in_a_browser() {
    let sandbox = Sandbox::with_run(8, 3);
    for file in sandbox.databases(RUN) {
        sandbox.edit(
            file.to_str().unwrap(),
            "UPDATE rocpd_info_kernel_symbol@
             SET display_name = '<script>document.title = 1</script><img src=x>' || id
             WHERE display_name NOT LIKE 'nccl%';
             UPDATE rocpd_info_node@ SET hostname = '<img src=y>' WHERE hostname = 'node000'",
        );
    }
    sandbox.write("job/captures/broken.db", "");
    sandbox
        .run(&format!(
            "report {RUN} -d out --align collectives --skip-bad"
        ))
        .exits(3);
    let page = sandbox.read("out/out_report.html");
    assert!(page.contains("Rank 5 on node001 is holding the job up"));
    assert!(page.contains("broken.db"));
    assert!(!page.contains("http"));
    if has_program("chromium") {
        let options = "--headless --disable-gpu --disable-quic --disable-sync \
            --disable-background-networking --disable-component-update --no-first-run \
            --user-data-dir=tmp/browser --dump-dom";
        let mut browser = sandbox.program("chromium");
        // Chromium does not start as root without this.
        browser.args(
            rustix::process::geteuid()
                .is_root()
                .then_some("--no-sandbox"),
        );
        let dom = finish(
            browser
                .args(options.split(' '))
                .arg("--host-resolver-rules=MAP * ~NOTFOUND")
                .arg(sandbox.path("out/out_report.html")),
        )
        .exits(0)
        .stdout;
        assert!(dom.contains("<title>GPU profile report</title>"));
        assert!(dom.contains("&lt;script&gt;"));
        assert!(!dom.contains("<img"));
        assert!(!dom.contains("<script"));
        assert_eq!(titles(&dom), TITLES);
    }
}

#[test]
fn the_report_opens_with_what_diagnose_says() {
    let sandbox = Sandbox::with_run(8, 6);
    let diagnosis = sandbox.ok(&format!("diagnose {RUN} -f json -o -")).json();
    let cause = &diagnosis["causes"][0];
    assert_eq!(cause["ranks"], json!([5]));
    let page = report(&sandbox, RUN).replace("&#39;", "'");
    assert_eq!(titles(&page), TITLES);
    let opening = section(&page, "Diagnosis");
    assert_says(opening, cause["summary"].as_str().unwrap());
    assert_says(opening, cause["advice"].as_str().unwrap());
    let gain = cause["gain_percent"].as_f64().unwrap();
    assert_says(opening, &format!("gains {gain:.1}%"));
}

#[test]
fn the_path_is_drawn_on_the_rank_that_the_others_wait_for_without_aligned_clocks() {
    let sandbox = Sandbox::with_run(8, 6);
    let page = report(&sandbox, RUN);
    let picture = section(&page, "One step across ranks");
    let path = path_by_row(picture);
    assert!(path[&5] > 800, "{path:?}");
    assert_says(picture, "All of it lies on rank 5");
    let rows: Vec<_> = cells(picture).into_values().collect();
    assert_eq!(rows.len(), 8);
    let columns = |row: usize, colour| rows[row].values().filter(|each| **each == colour).count();
    for peer in [0, 4] {
        assert!(columns(5, COMPUTE) > columns(peer, COMPUTE) + 100);
        assert!(columns(peer, WAITING) > columns(5, WAITING) + 100);
    }
    // Ranks 0 and 4 are on different hosts, and do the same at the same time.
    let alike = (0..960).filter(|column| rows[0][column] == rows[4][column]);
    assert!(alike.count() > 750);
}

/// Kernels of two GPUs within one microsecond, in which the page shows times to the nanosecond.
fn random_capture(random: &mut Rng) -> Capture {
    let mut capture = Capture::default();
    let traced_percent = random.u8(..=100);
    for _ in 0..random.usize(1..30) {
        let name = if random.bool() { "gemm" } else { ALL_REDUCE };
        let start = SECOND + 10 * random.i64(0..90);
        let end = start + random.i64(0..70);
        if random.u8(..100) < traced_percent {
            capture.kernel_called_at(start - US - random.i64(0..80), name, start, end);
        } else {
            capture.untraced_kernel(name, start, end);
        }
    }
    capture.untraced_kernel("lost", 0, SECOND);
    capture.add(&format!(
        "UPDATE rocpd_kernel_dispatch@ SET agent_id = {OTHER_GPU} WHERE id % 3 = 0"
    ));
    capture
}

#[test]
fn overlap_idle_time_and_the_heat_map_equal_their_views() {
    let views = "SELECT format('%d', o.rank), format('%d', o.gpu), format('%d ns', compute_ns),
            format('%d ns', communication_ns), format('%d ns', both_ns),
            format('%d ns', neither_ns), coalesce(launch_bound_ns || ' ns', 'unknown')
        FROM overlap o JOIN idle USING (guid, gpu)";
    let stretches = r#"SELECT rank, start, "end" FROM compute_stretches JOIN ranks USING (guid)"#;
    let extent = r#"SELECT min(start), max("end") FROM kernels WHERE start > 0"#;
    let gpus = "SELECT count(*) FROM overlap GROUP BY rank ORDER BY rank";
    for seed in 0..rounds(3) {
        let mut random = Rng::with_seed(seed as u64);
        let sandbox = Sandbox::with_captures(&[(); 4].map(|()| random_capture(&mut random)));
        let page = report(&sandbox, RUN);
        let row = format!(
            "<tr><td>(.*?)</td><td>.*?</td>{}</tr>",
            "<td>(.*?)</td>".repeat(6)
        );
        let rows = found::<7>(&row, section(&page, "Overlap"));
        let rows: Rows = serde_json::from_value(json!(rows)).unwrap();
        let expected = sandbox.query(RUN, views);
        assert!(same_rows(&rows, &expected, false), "{rows:?}\n{expected:?}");

        let numbers = |sql: &str| -> Vec<Vec<f64>> {
            serde_json::from_value(json!(sandbox.query(RUN, sql))).unwrap()
        };
        let extent = numbers(extent).remove(0);
        let width = (extent[1] - extent[0]) / 120.0;
        let stretches = numbers(stretches);
        let gpus = numbers(gpus).concat();
        let map = cells(section(&page, "Compute by rank and time"));
        assert_eq!(
            map.values().map(BTreeMap::len).collect::<Vec<_>>(),
            [120; 4]
        );
        for (rank, row) in map.values().enumerate() {
            for (column, colour) in row {
                let start = extent[0] + *column as f64 * width;
                let own = stretches.iter().filter(|each| each[0] == rank as f64);
                let within = own.map(|each| each[2].min(start + width) - each[1].max(start));
                let share = within.map(|ns| ns.max(0.0)).sum::<f64>() / width / gpus[rank];
                let lightness = colour.trim_end_matches("%)").rsplit(',').next().unwrap();
                let drawn = (97.0 - lightness.parse::<f64>().unwrap()) / 75.0;
                assert!(
                    (drawn - share).abs() < 0.007,
                    "seed {seed}: {drawn} for {share}"
                );
            }
        }
    }
}

#[test]
fn a_window_or_a_choice_of_ranks_is_never_called_the_whole_run() {
    let sandbox = Sandbox::with_run(4, 4);
    let whole = "No time window or --ranks applies";
    assert_says(&report(&sandbox, RUN), whole);
    sandbox.ok(&format!("merge {RUN} --start 30% -d out"));
    for inputs in [&format!("{RUN} --start 30%"), "out/merged.db"] {
        let page = report(&sandbox, inputs);
        assert!(!page.contains(whole));
        assert_says(&page, "outside the time window are left out");
        assert_says(
            &page,
            &format!("{} kernels in the window", sandbox.kernels(inputs)),
        );
    }
    let empty = report(&sandbox, &format!("{RUN} --start 1 --end 2"));
    assert_says(&empty, "have no kernels in the window: 0-3");
    assert_says(&empty, "There is no diagnosis");
    let chosen = report(&sandbox, &format!("{RUN} --ranks 1-2"));
    assert!(!chosen.contains(whole));
    assert_says(&chosen, "leaves out: 0,3");
}

/// Ranks 0 and 1 meet, and so do 2 and 3. Nothing in the captures says so.
pub fn two_unnamed_groups() -> Sandbox {
    let mut captures = job("gemm", &[ALL_REDUCE; 24], &[0, 0], None);
    captures.extend(job("gemm", &[ALL_REDUCE; 24], &[MS, MS], Some(1)));
    Sandbox::with_captures(&captures)
}

#[test]
fn unknown_groups_or_a_wrong_layout_get_the_reason_and_clear_no_rank() {
    let sandbox = two_unnamed_groups();
    let unknown = report(&sandbox, RUN);
    let misfit = report(&sandbox, &format!("{RUN} --parallel dp=4"));
    for (page, reason) in [(&unknown, "as in --parallel"), (&misfit, "does not fit")] {
        let opening = section(page, "Diagnosis");
        assert_says(opening, "There is no diagnosis");
        assert_says(opening, reason);
        assert_says(page, "Stragglers cannot be told");
        assert!(!page.contains("stands out") && !page.contains("Critical path"));
    }
    assert_eq!(ranks_by_line(&unknown), [[0, 1, 2, 3]]);
    for title in ["Overlap", "Compute by rank and time"] {
        assert_eq!(section(&misfit, title), section(&unknown, title));
    }
}

#[test]
fn a_large_job_shows_its_slow_rank_among_a_few_rows_and_every_rank_as_a_bar() {
    let sandbox = Sandbox::new();
    sandbox.simulate("job", "--ranks 132 --steps 4 --straggler 77");
    let page = report(&sandbox, RUN);
    let picture = section(&page, "One step across ranks");
    assert!((16..=32).contains(&cells(picture).len()));
    assert_says(picture, "of 132 GPUs");
    assert_says(picture, r#"class="marked">rank 77<"#);
    let bars = found::<2>(
        r"Rank (\d+): Compute ([\d.]+)%",
        section(&page, "Time by rank"),
    );
    assert_eq!(bars.len(), 132);
    let busiest = bars
        .iter()
        .max_by_key(|[_, percent]| percent.parse::<f64>().unwrap() as i64);
    assert_eq!(busiest.unwrap()[0], "77");
    assert!(page.len() < 500_000, "{}", page.len());
}

#[test]
fn a_simulated_pipeline_is_arranged_by_stage() {
    let sandbox = Sandbox::new();
    let layout = "--parallel tp=2,dp=2,pp=2";
    sandbox.simulate("job", &format!("{layout} --fault stage:1 --steps 4"));
    let page = report(&sandbox, &format!("{RUN} {layout}"));
    assert_says(section(&page, "Diagnosis"), "Heavy stage");
    assert_says(section(&page, "Time by rank"), "the tensor groups");
    assert_eq!(ranks_by_line(&page), [[0, 1, 2, 3], [4, 5, 6, 7]]);
}

#[test]
fn a_real_pipeline_is_arranged_by_stage() {
    let Some(folder) = shared("data/pipelines/heavy-last-stage") else {
        return;
    };
    let page = report(&Sandbox::new(), folder.to_str().unwrap());
    assert_says(section(&page, "Diagnosis"), "Heavy stage");
    assert_eq!(ranks_by_line(&page), [[0, 1], [2, 3], [4, 5], [6, 7]]);
}

fn ranks_by_line(page: &str) -> Vec<Vec<i64>> {
    let lines = section(page, "Time by rank").split("<figure").skip(1);
    let ranks = |line| found::<1>(r"Rank (\d+):", line).into_iter();
    lines
        .map(|line| ranks(line).map(|[rank]| rank.parse().unwrap()).collect())
        .collect()
}
