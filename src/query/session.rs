//! Runs statements one after another, and chooses the engine for each.
//!
//! 1. SQLite compiles the statement against empty tables. Its errors and column names are ours.
//! 2. A query is bound and run on DataFusion, on the cluster if there is one.
//! 3. If SQLite's part in that plan gave another kind of value than was guessed, it is bound again.
//! 4. If it is declined, before or while it runs, SQLite runs it over a copy of what it reads.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::logical_expr::LogicalPlanBuilder;

use super::catalog::Catalog;
use super::dialect::{self, BindContext};
use super::embedded::{Embedded, Inputs};
use super::engine::Engine;
use super::held_back::HeldBack;
use super::spelling::{self, Explain};
use super::temporary::TemporaryTables;
use super::{advice, native, nesting, suggestion};
use crate::cells::{Answer, Chunk, Forward, Kind, Sink};
use crate::error::{Error, ErrorKind, Result};
use crate::exec::{Executor, PlanResult, Planned, Remote, Stop, batch, decline};
use crate::runtime::Context;
use crate::sqlite::tokens::{quote_name, split_statements};

/// Once this many rows have been copied for SQLite, the user is told why.
const MANY_ROWS: usize = 100_000;

/// Why DataFusion is asked to run a statement.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// For the user, on the cluster if there is one.
    Distributed,
    /// For the user, on this machine.
    Local,
    /// To fill a table of embedded SQLite. The user's temporary views are not seen.
    Copy,
}

pub struct Session {
    pub catalog: Catalog,
    engine: Engine,
    context: Context,
    executor: Executor,
    embedded: Embedded,
    tables: TemporaryTables,
    /// Whether a statement that runs out of memory is tried again, with joins that spill and then
    /// in SQLite. A user's is not: its join is as likely to be a mistake that would fill the disk.
    retries_with_spilling: bool,
}

impl Session {
    pub(super) fn new(
        catalog: Catalog,
        engine: Engine,
        remote: Option<Arc<dyn Remote>>,
        context: &Context,
    ) -> Result<Self> {
        Ok(Self {
            catalog,
            engine,
            context: context.clone(),
            executor: Executor::new(context, remote)?,
            embedded: Embedded::new(context.memory_limit)?,
            tables: TemporaryTables::new(context.memory_limit),
            retries_with_spilling: true,
        })
    }

    /// The whole result of one statement of ours.
    pub fn answer(&mut self, sql: &str) -> Result<Answer> {
        let mut answer = Answer::default();
        self.stream(sql, &mut answer)?;
        Ok(answer)
    }

    /// Runs a user's statements. Only the last one's rows go to `sink`.
    pub fn execute(&mut self, script: &str, sink: &mut dyn Sink) -> Result<()> {
        self.retries_with_spilling = false;
        let (statements, _) = split_statements(script.trim_start_matches('\u{feff}'));
        for (position, sql) in statements.iter().enumerate() {
            self.advise_on(sql);
            self.catalog.warn_of_anomalies(sql)?;
            let outcome = if position + 1 == statements.len() {
                self.stream(sql, sink)
            } else {
                self.stream(sql, &mut Forward(&mut |_| Ok(())))
            };
            outcome.and(self.catalog.warn_after_statement())?;
        }
        Ok(())
    }

    pub fn stream(&mut self, sql: &str, sink: &mut dyn Sink) -> Result<()> {
        let sql = spelling::respell(sql);
        self.embedded.declare_mentioned(&self.catalog, &sql)?;
        if spelling::may_describe_any_table(&sql) {
            for name in self.catalog.names_with_those_of_processes() {
                self.embedded.declare(&self.catalog, &name)?;
            }
        }
        let result = self.dispatch(&sql, sink);
        self.catalog.odd_cells.report(&self.context);
        result
    }

    /// The name and declared type of each column of a table or view.
    pub fn columns_of(&mut self, name: &str) -> Result<Vec<(String, String)>> {
        self.embedded.declare(&self.catalog, name)?;
        let columns = self.embedded.columns_of(name);
        columns.map_err(|error| self.with_suggestion(error, ""))
    }

    /// All tables and views, the user's too.
    pub fn names(&self) -> Result<Vec<String>> {
        let mut names: Vec<String> = self.embedded.temporary()?.into_keys().collect();
        names.extend(self.catalog.names().map(str::to_owned));
        names.sort();
        names.dedup();
        Ok(names)
    }

    fn advise_on(&self, sql: &str) {
        let processes = self
            .catalog
            .run
            .as_ref()
            .map_or(0, |run| run.partitions.len());
        if processes > 1
            && let Some(join) = advice::join_without_guid(sql)
        {
            self.context.warn(format!(
                "`{join}` matches ids without guid. Ids repeat in each of the {processes} \
                 processes, so rows multiply; match guid too"
            ));
        }
    }

    fn dispatch(&self, sql: &str, sink: &mut dyn Sink) -> Result<()> {
        let depth = nesting::query_depth(sql, &self.embedded.temporary()?)?;
        let explain = Explain::of(sql);
        let statement = explain.as_ref().map_or(sql, |explain| explain.statement);
        let names = match self.embedded.column_names(statement) {
            Ok(names) => names,
            Err(error) if native::is_meant(statement, &self.executor, &self.embedded) => {
                return self
                    .in_native_dialect(sql, sink)
                    .map_err(|stop| match stop {
                        Stop::Failed(failure) if failure.kind() != ErrorKind::Query => failure,
                        _ => Error::query(format!(
                            "{error}; and in DataFusion's own dialect: {stop}"
                        )),
                    });
            }
            Err(error) => return Err(self.with_suggestion(error, sql)),
        };
        if let Some(explain) = explain {
            return self.explain(&explain)?.pour(sink);
        }
        if self.engine == Engine::Sqlite {
            return self.in_sqlite(sql, depth, None, sink);
        }
        if !spelling::is_query(sql) {
            return match self.create_table(sql) {
                Ok(()) => Ok(()),
                Err(Stop::Failed(error)) => Err(error),
                Err(stop) => self.in_sqlite(sql, depth, Some(&stop), sink),
            };
        }
        match self.on_cluster_or_here(sql, &names, sink) {
            Ok(()) => Ok(()),
            Err(stop) if self.may_retry(&stop) && self.engine == Engine::Auto => {
                self.in_sqlite(sql, depth, None, sink)
            }
            Err(Stop::Failed(error)) => Err(error),
            Err(stop) if self.engine == Engine::Auto => {
                self.in_sqlite(sql, depth, Some(&stop), sink)
            }
            Err(stop) => Err(Error::query(format!(
                "only SQLite can run this statement, because of {stop}"
            ))),
        }
    }

    /// Runs `CREATE TABLE … AS SELECT`, and declines any other statement.
    fn create_table(&self, sql: &str) -> PlanResult<()> {
        let Some((name, query)) = spelling::table_from_query(sql) else {
            return decline("its kind: it is neither a query nor a plain CREATE TABLE … AS");
        };
        if self.embedded.is_in_transaction() {
            return decline("an open transaction");
        }
        let names = self.embedded.column_names(query)?;
        let mut rows = self.tables.collector();
        let outcome = self.with_plans(query, Purpose::Local, &mut |planned| {
            rows.begin(&names, &kinds_of(planned, &names)?)?;
            self.executor.run_in_parts(planned, &mut |part, batch| {
                Ok(rows.push(part, batch::chunk_of(&batch)?)?)
            })
        });
        match (outcome, rows.obstacle) {
            (_, Some(obstacle)) => return decline(obstacle),
            (Err(stop), _) if stop.is_out_of_memory() => return decline("the memory limit"),
            (outcome, _) => outcome?,
        }
        self.embedded.create_empty(&name, sql)?;
        Ok(self.tables.fill(&name, rows, &self.embedded)?)
    }

    fn on_cluster_or_here(
        &self,
        sql: &str,
        names: &[String],
        sink: &mut dyn Sink,
    ) -> PlanResult<()> {
        if self.executor.remote.is_some() {
            match self.in_datafusion(sql, names, Purpose::Distributed, sink) {
                outcome @ (Ok(()) | Err(Stop::Failed(_))) => return outcome,
                Err(stop) => self.context.warn(format!(
                    "this statement cannot be distributed, because of {stop}; \
                     it runs on this machine"
                )),
            }
        }
        self.in_datafusion(sql, names, Purpose::Local, sink)
    }

    fn plan(
        &self,
        sql: &str,
        guesses: &HashMap<String, Kind>,
        purpose: Purpose,
    ) -> PlanResult<Planned> {
        let temporary = match purpose {
            Purpose::Copy => HashMap::new(),
            Purpose::Distributed | Purpose::Local => self.embedded.temporary()?,
        };
        let context = BindContext {
            catalog: &self.catalog,
            temporary: &temporary,
            temporary_table: &|name| self.tables.table(name, &self.embedded),
            guesses,
            is_distributed: purpose == Purpose::Distributed,
            folds_lookups: self.engine != Engine::Unfolded,
        };
        dialect::plan(sql, &context)
    }

    fn in_datafusion(
        &self,
        sql: &str,
        names: &[String],
        purpose: Purpose,
        sink: &mut dyn Sink,
    ) -> PlanResult<()> {
        self.with_plans(sql, purpose, &mut |planned| {
            self.run_plan(planned, names, purpose, sink)
        })
    }

    /// Plans again when an expression turns out to give another kind of value, once for each.
    fn with_plans(
        &self,
        sql: &str,
        purpose: Purpose,
        run: &mut dyn FnMut(&Planned) -> PlanResult<()>,
    ) -> PlanResult<()> {
        let mut guesses = HashMap::new();
        let mut joins_by_sorting = false;
        loop {
            let planned = Planned {
                joins_by_sorting,
                ..self.plan(sql, &guesses, purpose)?
            };
            match run(&planned) {
                Err(stop) if self.may_retry(&stop) && !joins_by_sorting => joins_by_sorting = true,
                Err(Stop::Misguessed(expression, kind)) if !guesses.contains_key(&expression) => {
                    guesses.insert(expression, kind);
                }
                outcome => return outcome,
            }
        }
    }

    fn may_retry(&self, stop: &Stop) -> bool {
        stop.is_out_of_memory() && self.retries_with_spilling
    }

    /// Unless it succeeds or fails for good, `sink` is left as it was.
    fn run_plan(
        &self,
        planned: &Planned,
        names: &[String],
        purpose: Purpose,
        sink: &mut dyn Sink,
    ) -> PlanResult<()> {
        let mut held = HeldBack::new(sink, names, kinds_of(planned, names)?);
        let may_leave = purpose == Purpose::Distributed;
        let outcome = self.executor.run(planned, may_leave, &mut |rows| {
            Ok(held.push(batch::chunk_of(&rows)?)?)
        });
        match outcome {
            Ok(()) => Ok(held.release()?),
            Err(stop @ Stop::Failed(_)) if !self.may_retry(&stop) => Err(stop),
            Err(stop) if held.withdraw()? => Err(stop),
            // Rows have gone out, so this must not look like a reason to try again.
            Err(Stop::Failed(error)) => Err(Stop::Failed(Error::query(format!(
                "after {} rows, {error}",
                held.rows()
            )))),
            Err(stop) => Err(Stop::Failed(Error::query(format!(
                "after {} rows, the statement turned out to need SQLite, because of {stop}; \
                 run it with --engine sqlite",
                held.rows()
            )))),
        }
    }

    /// `reason` is why DataFusion does not run the statement.
    fn in_sqlite(
        &self,
        sql: &str,
        depth: usize,
        reason: Option<&Stop>,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        if spelling::only_reads(sql) {
            let mut names = spelling::mentioned_names(sql);
            for view in self.embedded.temporary()?.values().flatten() {
                names.extend(spelling::mentioned_names(view));
            }
            self.tables
                .settle(&self.embedded, |name| names.contains(name))?;
        } else if !spelling::creates_view(sql) {
            self.tables.give_up(&self.embedded)?;
        }
        // Our own statements are none of the user's concern.
        let untold = Cell::new(reason.filter(|_| !self.retries_with_spilling));
        let copied = Cell::new(0);
        let count = |chunk: &Option<Chunk>| {
            copied.set(copied.get() + chunk.as_ref().map_or(0, Chunk::rows));
            if copied.get() >= MANY_ROWS
                && let Some(reason) = untold.take()
            {
                self.context.note(format!(
                    "note: this statement runs in SQLite, on one thread and over a copy of what \
                     it reads, because of {reason}"
                ));
            }
        };
        let inputs = Inputs {
            catalog: &self.catalog,
            read: &|table, columns, visit| {
                self.read_for_sqlite(table, columns, &mut |chunk| {
                    count(&chunk);
                    visit(chunk)
                })
            },
            copies_views: self.engine != Engine::Sqlite,
        };
        self.embedded.run(sql, depth, &inputs, sink)
    }

    fn read_for_sqlite(
        &self,
        table: &str,
        columns: &[String],
        visit: &mut dyn FnMut(Option<Chunk>) -> Result<()>,
    ) -> Result<bool> {
        let quoted: Vec<String> = columns.iter().map(|column| quote_name(column)).collect();
        let sql = format!("SELECT {} FROM {}", quoted.join(", "), quote_name(table));
        match self.in_datafusion(&sql, columns, Purpose::Copy, &mut Forward(visit)) {
            Ok(()) => Ok(true),
            Err(stop) if self.may_retry(&stop) => self.read_without_plan(table, columns, visit),
            Err(Stop::Failed(error)) => Err(error),
            Err(_) => self.read_without_plan(table, columns, visit),
        }
    }

    fn read_without_plan(
        &self,
        table: &str,
        columns: &[String],
        visit: &mut dyn FnMut(Option<Chunk>) -> Result<()>,
    ) -> Result<bool> {
        visit(None)?;
        self.catalog
            .read_exactly(table, columns, &mut |chunk| visit(Some(chunk)))
    }

    fn in_native_dialect(&self, sql: &str, sink: &mut dyn Sink) -> PlanResult<()> {
        let temporary = self.embedded.temporary()?;
        nesting::check_for_native_dialect(sql, &temporary)?;
        let mut views = Vec::new();
        for name in spelling::mentioned_names(sql) {
            if temporary.contains_key(&name) || self.catalog.find(&name).is_some() {
                let select = format!("SELECT * FROM {}", quote_name(&name));
                let plan = self.plan(&select, &HashMap::new(), Purpose::Local)?.plan;
                let columns = self.embedded.columns_of(&name)?.into_iter();
                views.push(native::View {
                    name,
                    plan,
                    columns: columns.map(|(column, _)| column).collect(),
                });
            }
        }
        native::run(sql, views, &self.executor, &self.context, sink)
    }

    fn explain(&self, explain: &Explain<'_>) -> Result<Answer> {
        let mut answer = Answer::new(&["plan_type", "plan"], Vec::new());
        match self.explain_plan(explain, &mut answer) {
            Ok(()) => {}
            Err(Stop::Failed(error)) => return Err(error),
            Err(stop) => {
                let reason = format!("runs in embedded SQLite, because of {stop}");
                answer.rows = vec![vec!["sqlite".into(), reason.into()]];
            }
        }
        Ok(answer)
    }

    fn explain_plan(&self, explain: &Explain<'_>, answer: &mut Answer) -> PlanResult<()> {
        let mut planned = self.plan(explain.statement, &HashMap::new(), Purpose::Local)?;
        planned.plan = LogicalPlanBuilder::from(planned.plan)
            .explain(explain.is_verbose, explain.analyzes)?
            .build()?;
        self.executor.run(&planned, false, &mut |rows| {
            Ok(answer.chunk(batch::chunk_of(&rows)?)?)
        })
    }

    fn with_suggestion(&self, error: Error, sql: &str) -> Error {
        suggestion::added(error, sql, self.names().unwrap_or_default(), &self.embedded)
    }
}

/// `names` are those that SQLite gives the statement's columns.
fn kinds_of(planned: &Planned, names: &[String]) -> PlanResult<Vec<Kind>> {
    let kinds = batch::kinds_of(planned.plan.schema().fields());
    if kinds.len() != names.len() {
        return decline("its list of columns");
    }
    Ok(kinds)
}
