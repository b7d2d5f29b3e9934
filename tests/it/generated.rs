//! Seeded, generated statements give SQLite's answers.
//!
//! Tame statements keep to what DataFusion is promised to run, so each one must be answered with
//! that engine forced. Wild ones mix types and overflow: the automatic choice must answer them, and
//! a forced DataFusion must give the same rows or one of the reasons in `REASONS`.
//!
//! Statements come in batches, whose number is their seed and picks their input and threads.
//! `RANKFOLD_FUZZ_ROUNDS=50000` sets how many statements there are of each temper, and
//! `RANKFOLD_FUZZ_SEED=7` the number of the first batch.

use fastrand::Rng;

use crate::support::*;

const BATCH: usize = 42;
const THREADS: [usize; 3] = [1, 2, 8];
const SUBJECTS: [Subject; 2] = [WHOLE_RUN, SINGLE_INPUT];

/// A long run stops at the end of the batch in which it has found this many faults.
const MOST_FAULTS: usize = 20;

/// Why DataFusion may refuse a wild statement. Any other reason, such as an error of its planner,
/// is a fault that the automatic choice would hide.
const REASONS: [&str; 11] = [
    "a comparison of text with a number",
    "a comparison of a real with an integer above 2^53",
    "a compound SELECT whose sides differ in type",
    "an expression whose values have several types",
    "values of several types from",
    "arithmetic that overflows",
    "a sum that overflows",
    "text as a condition",
    "over a sliding frame",
    "a window frame by values that are not integers",
    "group_concat of such values",
];

// In a pattern, `$` and a letter stand for a part: `$I` an integer, `$R` a real, `$N` either, `$T`
// a text, `$C` a condition, `$K` a constant condition, `$Q` one without columns, `$B` a bound on a
// column, `$A` an aggregate, `$W` a window call and `$L` a limit. `$O` is a comparison's operator,
// `$F` a frame by value, `$D` a direction, `$S` a subquery as a condition and `$V` one as a value.

/// A grammar's choices for one kind of value.
struct Choices {
    leaves: &'static [&'static str],
    branches: &'static [&'static str],
}

/// At the depth used, no product of these reaches 2^53.
const INTEGERS: Choices = Choices {
    leaves: &[
        "k.id",
        "k.duration",
        "k.lds_size",
        "k.stack_id",
        "k.grid_x",
        "0",
        "1",
        "-3",
        "7",
    ],
    branches: &[
        "($I + $I)",
        "($I - $I)",
        "(($I % 1000) * $I)",
        "($I / $I)",
        "($I % $I)",
        "(- $I)",
        "abs($I)",
        "length($T)",
        "coalesce($I, $I)",
        "iif($C, $I, $I)",
        "iif($C, $I, NULL)",
        "max($I, $I)",
        "nullif($I, $I)",
        "CAST($R AS INTEGER)",
        "($I & 6)",
        "CASE $I WHEN $I THEN $I END",
    ],
};

const REALS: Choices = Choices {
    leaves: &[
        "2.5",
        "1e3",
        "-0.5",
        "(k.duration / 8.0)",
        "(k.lds_size + 0.25)",
    ],
    branches: &[
        "($R + $N)",
        "($N - $R)",
        "($R * ($I % 1000))",
        "($N / $R)",
        "(- $R)",
        "abs($R)",
        "coalesce($R, $R)",
        "iif($C, $R, $R)",
        "min($R, $R)",
        "CAST($I AS REAL)",
        "round($N)",
    ],
};

/// Integers and reals together, with some above 2^53.
const WILD_NUMBERS: Choices = Choices {
    leaves: &[
        "k.id",
        "k.duration",
        "k.kernel_id",
        "k.lds_size",
        "k.stack_id",
        "k.grid_x",
        "k.start",
        "0",
        "1",
        "-3",
        "7",
        "2.5",
        "1e3",
        "NULL",
    ],
    branches: &[
        "($N + $N)",
        "($N - $N)",
        "($N * $N)",
        "($N / $N)",
        "($N % $N)",
        "(- $N)",
        "abs($N)",
        "length($T)",
        "coalesce($N, $N)",
        "iif($C, $N, $N)",
        "max($N, $N)",
        "nullif($N, $N)",
        "CAST($N AS INTEGER)",
        "CAST($N AS REAL)",
        "round($N)",
        "($N & 6)",
        "CASE $N WHEN $N THEN $N END",
    ],
};

const TEXTS: Choices = Choices {
    leaves: &[
        "k.name",
        "k.category",
        "k.region",
        "k.queue",
        "'gemm%'",
        "'12'",
        "''",
        "'%A%'",
    ],
    branches: &[
        "lower($T)",
        "substr($T, $N)",
        "($T || $T)",
        "typeof($N)",
        "ifnull($T, $T)",
        "CAST($N AS TEXT)",
        "CASE WHEN $C THEN $T ELSE $T END",
    ],
};

const CONDITIONS: Choices = Choices {
    leaves: &[
        "(k.id % 3 = 0)",
        "(k.duration > 20000)",
        "(k.name IS NULL)",
        "(k.lds_size = 0)",
        "$K",
    ],
    branches: &[
        "($N < $N)",
        "($N = $N)",
        "($N >= $N)",
        "($T = $T)",
        "($T > $T)",
        "($N IS NOT $N)",
        "($T LIKE $T)",
        "($N BETWEEN $N AND $N)",
        "($N IN ($N, $N))",
        "($N NOT IN (1, NULL))",
        "(NOT $C)",
        "($C AND $C)",
        "($C OR $C)",
    ],
};

/// An optimiser folds these, and with them whole parts of a plan. None is a bare integer, which
/// `ORDER BY` would take for a column's number.
const CONSTANT_CONDITIONS: &[&str] = &[
    "(1 = 1)",
    "(1 = 0)",
    "(NULL = 1)",
    "(NOT 0)",
    "(NULL IS NULL)",
    "('a' > 'b')",
    "(2.5 > 1)",
];

const FOLDABLE_CONDITIONS: &[&str] = &["(k.id = k.id)", "(k.lds_size <> k.lds_size)"];

const AGGREGATES: &[&str] = &[
    "sum($I % 1000)",
    "count($N)",
    "avg(k.duration)",
    "total(k.lds_size)",
    "min($T)",
    "max(k.id * $C)",
    "count(DISTINCT $T)",
    "sum(k.id) FILTER (WHERE $C)",
];

const WINDOW_FUNCTIONS: &[&str] = &[
    "row_number()",
    "lag($N)",
    "lead($T, 2)",
    "sum(k.lds_size)",
    "count($N)",
    "first_value($N)",
    "last_value(k.stack_id)",
    "ntile(4)",
    "avg(k.stack_id)",
    "min(k.duration)",
    "max($T)",
];

const GROWING_FRAMES: &[&str] = &["", "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"];
const SLIDING_FRAMES: &[&str] = &[
    "ROWS 2 PRECEDING",
    "ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING",
];

/// Counts around the 84 kernels of a rank and the 420 of the run. A negative limit is none.
const LIMITS: &[i64] = &[0, 1, 2, 9, 10, 50, 84, 500, -1];
const OFFSETS: &[i64] = &[0, 1, 2, 3, 10, 80, 84, 415, -2];

/// Statements whose rows may come in any order.
const UNORDERED: &[&str] = &[
    "SELECT $N, $T, $C FROM kernels k WHERE $C",
    "SELECT k.kernel_id % 3, $C, $A FROM kernels k WHERE $C GROUP BY 1, 2",
    "SELECT $A, count(*) FROM kernels k WHERE $C",
    "SELECT k.name, $A AS x FROM kernels k GROUP BY k.name HAVING count(*) > 12",
    "SELECT k.guid, k.id, $W FROM kernels k",
    "SELECT rank() OVER w, sum(k.id) OVER w, cume_dist() OVER w FROM kernels k \
     WINDOW w AS (ORDER BY k.lds_size DESC, $C)",
    "SELECT r.name, $A FROM kernels k \
     LEFT JOIN regions r ON r.guid = k.guid AND r.stack_id = k.stack_id AND $C GROUP BY 1",
    "SELECT DISTINCT $T FROM kernels k WHERE k.id IN (SELECT k.id FROM kernels k WHERE $C)",
    "SELECT $T FROM kernels k WHERE $C UNION SELECT $T FROM kernels k",
    "SELECT count(*), (SELECT $A FROM kernels k) FROM kernels k WHERE $C",
    // Constant conditions, wherever a condition can stand.
    "SELECT $A, count(*) FROM kernels k WHERE $K",
    "SELECT k.name, $A FROM kernels k WHERE $K OR $C GROUP BY 1 HAVING count(*) > 1 AND $Q",
    "SELECT count(*), count(c.id), $A FROM kernels k \
     LEFT JOIN memory_copies c ON c.guid = k.guid AND $K",
    "SELECT k.id FROM kernels k WHERE $K UNION ALL SELECT count(*) FROM kernels k WHERE $K",
    "SELECT $A, count(*) FROM kernels k WHERE $C HAVING $Q",
    "SELECT * FROM (SELECT $A AS x FROM kernels k) WHERE x IS NOT NULL AND $Q",
    "SELECT x FROM (SELECT $Q AS c, $A AS x FROM kernels k) WHERE c",
    "SELECT m.id, x FROM memory_copies m LEFT JOIN (SELECT $A AS x FROM kernels k) ON $Q",
    // DataFusion merges the comparisons of one column.
    "SELECT k.id FROM kernels k WHERE $B AND $B AND $B",
    // Columns of subqueries are written out where they are used, and so become large operands.
    "SELECT x BETWEEN 0 AND y, x IN (y, 7), coalesce(x, y), CASE x WHEN y THEN 1 WHEN 0 THEN 2 END \
     FROM (SELECT iif($C, $I, $I) AS x, $I AS y FROM kernels k) WHERE x <> 1 OR $Q",
    // A page within a statement.
    "SELECT count(*), $A FROM (SELECT * FROM kernels k WHERE $C ORDER BY k.guid, k.id $L) k",
    "SELECT k.guid, k.id FROM kernels k \
     WHERE k.id IN (SELECT k.id FROM kernels k WHERE $C ORDER BY 1 DESC $L)",
    "SELECT (SELECT k.duration FROM kernels k WHERE $C ORDER BY 1 $L)",
];

/// Statements with one right order.
const ORDERED: &[&str] = &[
    "SELECT k.guid, k.id, $N AS x FROM kernels k ORDER BY x DESC, $T || '', 1, 2 $L",
    "SELECT k.id FROM kernels k WHERE $C ORDER BY k.id $L",
    "SELECT k.id, $A FROM kernels k WHERE $C GROUP BY 1 ORDER BY 1 DESC $L",
    "SELECT DISTINCT $T FROM kernels k ORDER BY 1 $L",
    "SELECT k.id FROM kernels k WHERE $C UNION ALL SELECT id FROM memory_copies ORDER BY 1 $L",
    "SELECT k.guid, k.id FROM (SELECT * FROM kernels k ORDER BY k.id, k.guid $L) k \
     WHERE $C ORDER BY k.id DESC, k.guid $L",
];

/// In subqueries, `k` is the inner table and `o` the outer one.
const SUBQUERY_CONDITIONS: &[&str] = &[
    "o.lds_size IN (SELECT $I FROM kernels k WHERE $C)",
    "o.stack_id NOT IN (SELECT $N FROM kernels k WHERE $C)",
    "o.name IN (SELECT $T FROM kernels k WHERE $C)",
    "o.name NOT IN (SELECT k.name FROM kernels k WHERE k.id < 9 AND $C)",
    "o.stack_id NOT IN (SELECT k.stack_id FROM kernels k WHERE k.guid = o.guid AND $C)",
    "o.lds_size IN (SELECT k.lds_size FROM kernels k WHERE k.stack_id $O o.id AND k.id < 7)",
    "(o.guid, o.id) NOT IN (SELECT k.guid, k.id + 1 FROM kernels k WHERE $C)",
    "o.id IN (SELECT count(*) FROM kernels k WHERE k.name = o.name AND $C GROUP BY k.guid)",
    "EXISTS (SELECT 1 FROM kernels k WHERE $C)",
    "EXISTS (SELECT * FROM kernels k WHERE k.guid = o.guid AND $I = o.stack_id AND $C)",
    "NOT EXISTS (SELECT o.id FROM kernels k WHERE o.name = k.name AND $N $O o.stack_id)",
    "NOT EXISTS (SELECT 1 FROM kernels k WHERE k.lds_size IS o.lds_size AND k.id = 5 AND $C)",
    "EXISTS (SELECT 1 FROM kernels k WHERE k.guid = o.guid AND k.start $O o.end + 9000 \
     AND k.start > o.end AND $C)",
    "o.duration $O $V",
];

const SUBQUERY_VALUES: &[&str] = &[
    "(SELECT avg(k.duration) FROM kernels k WHERE k.name = o.name AND $C)",
    "(SELECT count(*) + o.id FROM kernels k WHERE k.stack_id = o.stack_id AND $C)",
    "(SELECT total($I % 1000) FROM kernels k WHERE k.guid = o.guid AND k.id = o.id + 80)",
    "(SELECT count($N) FROM kernels k WHERE k.guid = o.guid AND k.stack_id $O o.lds_size)",
    "(SELECT max(k.id) FROM kernels k WHERE k.id < 4 AND (k.name = o.name OR o.name IS NULL))",
    "(SELECT $I FROM kernels k WHERE k.guid = o.guid AND k.id = o.stack_id)",
    "(SELECT k.duration FROM kernels k WHERE k.name = o.name AND $C \
     ORDER BY k.stack_id $D, k.guid, k.id LIMIT 1)",
];

const VALUE_FRAMES: &[&str] = &[
    "RANGE 3 PRECEDING",
    "RANGE BETWEEN 20000 PRECEDING AND 5 FOLLOWING",
    "RANGE BETWEEN 9 PRECEDING AND 2 PRECEDING",
    "RANGE BETWEEN 1 FOLLOWING AND 4096 FOLLOWING",
    "RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING",
    "RANGE BETWEEN 2 FOLLOWING AND UNBOUNDED FOLLOWING",
];

const DIRECTIONS: &[&str] = &["", "DESC", "NULLS LAST", "DESC NULLS FIRST"];

/// Statements that are decorrelated, or that run on operators and functions of our own.
const SHAPES: &[&str] = &[
    "SELECT o.guid, o.id FROM kernels o WHERE $S",
    "SELECT o.guid, o.id FROM kernels o WHERE $S AND $S",
    "SELECT o.guid, o.id FROM kernels o WHERE o.id = 3 OR NOT ($S)",
    "SELECT o.guid, o.id, $S, $V FROM kernels o",
    "SELECT $S AS x, count(*), max($V) FROM kernels o GROUP BY x",
    "SELECT o.name, count(*) IN (SELECT k.id FROM kernels k WHERE $C), \
     (SELECT $A FROM kernels k WHERE k.name = o.name) FROM kernels o GROUP BY 1",
    "SELECT k.guid, k.id FROM kernels k \
     WHERE (k.guid, k.stack_id) IN (SELECT k.guid, $I FROM kernels k WHERE $C)",
    "SELECT k.name, group_concat($N, '; ' ORDER BY k.stack_id $D, k.guid, k.id) FILTER (WHERE $C) \
     FROM kernels k GROUP BY 1",
    "SELECT group_concat(x, '') FROM (SELECT $T AS x FROM kernels k WHERE $C \
     ORDER BY k.id DESC, k.guid)",
    "SELECT k.guid, k.id, count(*) OVER w, sum(k.lds_size) OVER w, min($T) OVER w, \
     avg($I % 1000) OVER w FROM kernels k WINDOW w AS (PARTITION BY $C ORDER BY k.lds_size + $I $D $F)",
    "SELECT k.guid, k.id, max($N) OVER (PARTITION BY k.guid ORDER BY k.stack_id $D $F) \
     FROM kernels k",
    "SELECT o.guid, o.id, count(*), sum(k.id) FROM kernels o JOIN kernels k \
     ON k.guid = o.guid AND k.stack_id >= o.id AND k.stack_id < o.stack_id AND $C GROUP BY 1, 2",
    "SELECT o.guid, o.id, count(k.id), min(k.name) FROM regions o LEFT JOIN kernels k \
     ON k.guid = o.guid AND k.start <= o.end AND k.end > o.start AND $C GROUP BY 1, 2",
    "SELECT count(*), sum(o.id * k.id) FROM kernels k, memory_copies o \
     WHERE o.id BETWEEN $I AND k.stack_id AND $C",
    "SELECT * FROM (SELECT k.guid, k.id, rank() OVER (PARTITION BY $T ORDER BY k.lds_size + $N $D) AS n \
     FROM kernels k) WHERE n $O 3",
    "SELECT * FROM (SELECT k.guid, k.id, dense_rank() OVER w AS d, row_number() OVER w AS n \
     FROM kernels k WINDOW w AS (PARTITION BY k.guid ORDER BY $I $D, k.id)) WHERE d <= 2",
    "SELECT * FROM (SELECT k.id, dense_rank() OVER (ORDER BY k.stack_id $D) AS n \
     FROM kernels k WHERE $C) WHERE 4 > n",
];

/// Statements whose answer depends on the order in which rows are stored. After a join that order
/// is open, so they are not run with their lookups unfolded.
const IN_STORED_ORDER: &[&str] = &[
    "SELECT k.guid, group_concat($T), group_concat(DISTINCT $I) FROM kernels k WHERE $C GROUP BY 1",
    "SELECT k.guid, max($N + 0), k.id, $T FROM kernels k WHERE $C GROUP BY 1",
    "SELECT min(k.lds_size), k.guid, k.id, count(*) FROM kernels k WHERE $C",
];

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Clauses,
    Shapes,
    InStoredOrder,
}

#[derive(Clone, Copy, PartialEq)]
enum Temper {
    Tame,
    Wild,
}

struct Statement {
    sql: String,
    is_ordered: bool,
}

impl AsRef<str> for Statement {
    fn as_ref(&self) -> &str {
        &self.sql
    }
}

struct Generator {
    random: Rng,
    temper: Temper,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn shape(&mut self, patterns: &[&str], number: usize) -> Statement {
        Statement {
            sql: self.expand(patterns[number % patterns.len()], 1),
            is_ordered: false,
        }
    }

    fn statement(&mut self) -> Statement {
        let is_ordered = self.random.usize(..UNORDERED.len() + ORDERED.len()) < ORDERED.len();
        let pattern = self.pick(if is_ordered { ORDERED } else { UNORDERED });
        Statement {
            sql: self.expand(pattern, 2),
            is_ordered,
        }
    }

    /// Fills each part of a pattern, with values that nest `depth` times at most.
    fn expand(&mut self, pattern: &str, depth: u32) -> String {
        let mut pieces = pattern.split('$');
        let mut sql = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let (kind, rest) = piece.split_at(1);
            sql += &self.part(kind, depth);
            sql += rest;
        }
        sql
    }

    fn part(&mut self, kind: &str, depth: u32) -> String {
        match kind {
            "K" if self.random.u8(..4) == 0 => self.pick(FOLDABLE_CONDITIONS).to_owned(),
            "K" | "Q" => self.pick(CONSTANT_CONDITIONS).to_owned(),
            "B" => self.bound(),
            "A" => {
                let aggregate = self.pick(AGGREGATES);
                self.expand(aggregate, depth)
            }
            "W" => self.window_call(depth),
            "L" => self.limit(),
            "O" => self.pick(&["=", "<>", "<", "<=", ">", ">="]).to_owned(),
            "F" => self.pick(VALUE_FRAMES).to_owned(),
            "D" => self.pick(DIRECTIONS).to_owned(),
            "S" | "V" => {
                let subquery = self.pick(match kind {
                    "S" => SUBQUERY_CONDITIONS,
                    _ => SUBQUERY_VALUES,
                });
                self.expand(subquery, depth)
            }
            value => self.value(value, depth),
        }
    }

    fn value(&mut self, kind: &str, depth: u32) -> String {
        let is_wild = self.temper == Temper::Wild;
        let has_wrong_type = is_wild && self.random.u8(..25) == 0;
        let choices = match kind {
            _ if has_wrong_type => self.pick(&[&WILD_NUMBERS, &TEXTS, &CONDITIONS]),
            "T" => &TEXTS,
            "C" => &CONDITIONS,
            _ if is_wild => &WILD_NUMBERS,
            "I" => &INTEGERS,
            "R" => &REALS,
            _ => self.pick(&[&INTEGERS, &INTEGERS, &REALS]),
        };
        let is_leaf = depth == 0 || self.random.u8(..3) == 0;
        let pattern = self.pick(if is_leaf {
            choices.leaves
        } else {
            choices.branches
        });
        self.expand(pattern, depth.saturating_sub(1))
    }

    fn window_call(&mut self, depth: u32) -> String {
        let function = self.pick(WINDOW_FUNCTIONS);
        let slides = self.random.bool();
        let frame = self.pick(if slides {
            SLIDING_FRAMES
        } else {
            GROWING_FRAMES
        });
        let call = format!("{function} OVER (PARTITION BY $C ORDER BY k.guid, k.id {frame})");
        self.expand(&call, depth)
    }

    fn bound(&mut self) -> String {
        let operator = self.pick(&["=", "<", "<=", ">", ">="]);
        let constant = self.pick(&["5", "5", "5", "6", "5.0", "5.5", "NULL"]);
        if self.random.bool() {
            format!("k.id {operator} {constant}")
        } else {
            format!("{constant} {operator} k.id")
        }
    }

    fn limit(&mut self) -> String {
        let limit = self.pick(LIMITS);
        let offset = self.pick(OFFSETS);
        match self.random.u8(..5) {
            0 => format!("LIMIT {limit}"),
            1 => format!("LIMIT {offset}, {limit}"),
            _ => format!("LIMIT {limit} OFFSET {offset}"),
        }
    }
}

/// How an engine's answer is at fault, if it is.
fn fault(temper: Temper, statement: &Statement, ours: &Answer, sqlites: &Answer) -> Option<String> {
    if temper == Temper::Tame
        && let Err(error) = sqlites
    {
        return Some(format!("SQLite itself refuses it: {error}"));
    }
    let is_known = |reason: &str| REASONS.iter().any(|known| reason.contains(known));
    if temper == Temper::Wild && refusal(ours).is_some_and(is_known) {
        return None;
    }
    difference(ours, sqlites, statement.is_ordered)
}

fn faults_of_batch(sandbox: &Sandbox, family: Family, temper: Temper, batch: usize) -> Vec<String> {
    let mut generator = Generator {
        random: Rng::with_seed(batch as u64),
        temper,
    };
    let statement = |number| match family {
        Family::Clauses => generator.statement(),
        Family::Shapes => generator.shape(SHAPES, number),
        Family::InStoredOrder => generator.shape(IN_STORED_ORDER, number),
    };
    let statements: Vec<Statement> = (0..BATCH).map(statement).collect();
    // The lengths have no common factor, so six batches meet every pair.
    let Subject { input, oracle } = SUBJECTS[batch % SUBJECTS.len()];
    let threads = THREADS[batch % THREADS.len()];
    let expected = sandbox.oracle_answers(oracle, &statements);
    let engines: &[&str] = match temper {
        Temper::Tame => &["datafusion", "unfolded"],
        Temper::Wild => &["datafusion", "unfolded", "auto"],
    };
    let mut faults = Vec::new();
    let is_open = |engine: &str| family == Family::InStoredOrder && engine == "unfolded";
    for engine in engines.iter().filter(|engine| !is_open(engine)) {
        let options = format!("{input} --engine {engine} --threads {threads}");
        let answers = sandbox.answers(&options, &statements);
        for ((statement, ours), sqlites) in statements.iter().zip(&answers).zip(&expected) {
            let found = match *engine {
                "auto" => difference(ours, sqlites, statement.is_ordered),
                _ => fault(temper, statement, ours, sqlites),
            };
            if let Some(what) = found {
                faults.push(format!(
                    "batch {batch} on {options}\n{}\n{what}",
                    statement.sql
                ));
            }
        }
    }
    faults
}

fn assert_sqlites_answers(family: Family, temper: Temper) {
    let sandbox = Sandbox::with_sql_run();
    let count = rounds(BATCH * SUBJECTS.len() * THREADS.len());
    let mut faults = Vec::new();
    let first = std::env::var("RANKFOLD_FUZZ_SEED").map_or(0, |seed| seed.parse().unwrap());
    for batch in first..first + count.div_ceil(BATCH) {
        faults.extend(faults_of_batch(&sandbox, family, temper, batch));
        if faults.len() >= MOST_FAULTS {
            break;
        }
    }
    assert_no_faults(&faults);
}

#[test]
fn every_tame_statement_gives_sqlites_answer_in_datafusion() {
    assert_sqlites_answers(Family::Clauses, Temper::Tame);
}

#[test]
fn every_wild_statement_gives_sqlites_answer_or_a_known_reason_to_use_sqlite() {
    assert_sqlites_answers(Family::Clauses, Temper::Wild);
}

#[test]
fn every_tame_shape_gives_sqlites_answer_in_datafusion() {
    assert_sqlites_answers(Family::Shapes, Temper::Tame);
}

#[test]
fn every_wild_shape_gives_sqlites_answer_or_a_known_reason_to_use_sqlite() {
    assert_sqlites_answers(Family::Shapes, Temper::Wild);
}

#[test]
fn aggregates_that_heed_order_take_rows_as_they_are_stored() {
    assert_sqlites_answers(Family::InStoredOrder, Temper::Tame);
    assert_sqlites_answers(Family::InStoredOrder, Temper::Wild);
}
