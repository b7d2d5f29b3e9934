//! SQL over a run. SQLite checks each statement; DataFusion runs it if it can give SQLite's answer, and
//! embedded SQLite runs it otherwise.

use std::collections::HashMap;

use datafusion::logical_expr::LogicalPlanBuilder;

use super::catalog::Catalog;
use super::dialect::{self, BindContext};
use super::embedded::{self, Embedded};
use super::setup::Engine;
use super::spelling::{may_describe_any_table, respell};
use super::{advice, native};
use crate::cells::{Answer, Chunk, Forward, Kind, Sink};
use crate::error::{Error, ErrorKind, Result};
use crate::exec::{Executor, PlanResult, Planned, Stop, executor};
use crate::runtime::Context;
use crate::sqlite::tokens::{quote_name, split_statements, tokenize};
use crate::text::nearest;

/// Until a result has this many rows, the statement can still move to SQLite unnoticed.
const HELD_BACK_ROWS: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Whose {
    /// It sees temporary views, and may go to a cluster.
    Users { may_leave: bool },
    /// It fills a table of embedded SQLite.
    Copy,
}

pub struct Session {
    pub catalog: Catalog,
    pub(super) engine: Engine,
    pub(super) context: Context,
    pub(super) executor: Executor,
    pub(super) embedded: Embedded,
}

impl Session {
    /// The whole result of one statement of ours.
    pub fn answer(&mut self, sql: &str) -> Result<Answer> {
        let mut answer = Answer::default();
        self.stream(sql, &mut answer).map(|()| answer)
    }

    /// Runs a user's statements. Only the last one's rows go to `sink`.
    pub fn execute(&mut self, script: &str, sink: &mut dyn Sink) -> Result<()> {
        let statements = split_statements(script.trim_start_matches('\u{feff}')).0;
        for (position, sql) in statements.iter().enumerate() {
            let processes = self
                .catalog
                .run
                .as_ref()
                .map_or(0, |run| run.partitions.len());
            if let Some(join) = advice::join_without_guid(sql).filter(|_| processes > 1) {
                self.context.warn(format!("`{join}` matches ids without guid. Ids repeat in each of the {processes} processes, so rows multiply; match guid too"));
            }
            let mut discard = Forward(&mut |_| Ok(()));
            self.stream(
                sql,
                if position + 1 == statements.len() {
                    &mut *sink
                } else {
                    &mut discard
                },
            )?;
        }
        Ok(())
    }

    pub fn stream(&mut self, sql: &str, sink: &mut dyn Sink) -> Result<()> {
        let sql = respell(sql);
        self.embedded.declare(&self.catalog, &sql)?;
        if may_describe_any_table(&sql) {
            let partitions = self.catalog.run.iter().flat_map(|run| &run.partitions);
            let own = partitions.flat_map(|partition| {
                partition
                    .tables()
                    .iter()
                    .map(|table| partition.table_name(table))
            });
            let names: Vec<String> = self
                .catalog
                .names()
                .map(str::to_owned)
                .chain(own)
                .map(|name| quote_name(&name))
                .collect();
            self.embedded.declare(&self.catalog, &names.join(" "))?;
        }
        let result = self.dispatch(&sql, sink);
        self.catalog.odd_cells.report(&self.context);
        result
    }

    /// The name and declared type of each column of a table or view.
    pub fn columns_of(&mut self, name: &str) -> Result<Vec<(String, String)>> {
        self.embedded.declare(&self.catalog, &quote_name(name))?;
        self.embedded
            .columns_of(name)
            .map_err(|error| self.with_suggestion(error, ""))
    }

    /// All tables and views, the user's too.
    pub fn names(&self) -> Result<Vec<String>> {
        let mut names: Vec<String> = self
            .catalog
            .names()
            .map(str::to_owned)
            .chain(self.embedded.temporary()?.into_keys())
            .collect();
        names.sort();
        names.dedup();
        Ok(names)
    }

    fn dispatch(&self, sql: &str, sink: &mut dyn Sink) -> Result<()> {
        let tokens = tokenize(sql);
        let prefix = tokens
            .iter()
            .take_while(|token| token.is_any(&["EXPLAIN", "ANALYZE", "VERBOSE", "QUERY", "PLAN"]))
            .count();
        let explaining = if tokens.first().is_some_and(|token| token.is("EXPLAIN")) {
            prefix
        } else {
            0
        };
        let body = tokens.get(explaining).map_or("", |token| &sql[token.at..]);
        let names = match self.embedded.column_names(body) {
            Ok(names) => names,
            Err(error) if native::is_meant(self, body) => {
                return native::run(self, sql, sink).map_err(|native| {
                    Error::query(format!(
                        "{error}; and in DataFusion's own dialect: {native}"
                    ))
                });
            }
            Err(error) => return Err(self.with_suggestion(error, sql)),
        };
        if explaining > 0 {
            let has = |word: &str| tokens[..explaining].iter().any(|token| token.is(word));
            return self.explain(body, has("VERBOSE"), has("ANALYZE"), sink);
        }
        let is_query = tokens
            .first()
            .is_some_and(|token| token.is_any(&["SELECT", "WITH"]));
        if is_query && self.engine != Engine::Sqlite {
            let mut outcome =
                self.in_datafusion(sql, &names, Whose::Users { may_leave: true }, sink);
            if let (Err(stop @ (Stop::Declined(_) | Stop::Misguessed(..))), true) =
                (&outcome, self.executor.remote.is_some())
            {
                self.context
                    .warn(format!("this statement cannot be distributed, because of {stop}; it runs on this machine"));
                outcome = self.in_datafusion(sql, &names, Whose::Users { may_leave: false }, sink);
            }
            match outcome {
                Ok(()) => return Ok(()),
                Err(Stop::Failed(error)) => return Err(error),
                Err(stop) if self.engine != Engine::Auto => {
                    return Err(Error::query(format!(
                        "only SQLite can run this statement, because of {stop}"
                    )));
                }
                Err(_) => {}
            }
        }
        self.embedded.run(
            &self.catalog,
            sql,
            &|table, columns, visit| self.copy(table, columns, visit),
            self.engine != Engine::Sqlite,
            sink,
        )
    }

    pub(super) fn plan(
        &self,
        sql: &str,
        guesses: &HashMap<String, Kind>,
        sees_temporary: bool,
    ) -> PlanResult<Planned> {
        let temporary = if sees_temporary {
            self.embedded.temporary()?
        } else {
            HashMap::new()
        };
        dialect::plan(
            sql,
            &BindContext {
                catalog: &self.catalog,
                temporary: &temporary,
                guesses,
                folds_lookups: self.engine != Engine::Unfolded,
            },
        )
    }

    /// Plans again when an expression turns out to give another kind of value, once for each expression.
    fn in_datafusion(
        &self,
        sql: &str,
        names: &[String],
        whose: Whose,
        sink: &mut dyn Sink,
    ) -> PlanResult<()> {
        let mut guesses = HashMap::new();
        loop {
            let planned = self.plan(sql, &guesses, whose != Whose::Copy)?;
            let kinds: Vec<Kind> = planned
                .plan
                .schema()
                .fields()
                .iter()
                .map(|field| executor::kind_of(field.data_type()))
                .collect();
            if kinds.len() != names.len() {
                return Err(Stop::Declined("its list of columns".to_owned()));
            }
            let (mut held, mut rows) = (Some(Vec::new()), 0);
            let release = |held: &mut Option<Vec<Chunk>>, sink: &mut dyn Sink| {
                held.take().map_or(Ok(()), |chunks| {
                    sink.begin(names, &kinds)
                        .and_then(|()| chunks.into_iter().try_for_each(|chunk| sink.chunk(chunk)))
                })
            };
            let result = self.executor.run(
                &planned,
                whose == Whose::Users { may_leave: true },
                &mut |batch| {
                    let chunk = executor::chunk_of(&batch)?;
                    rows += chunk.rows();
                    match &mut held {
                        _ if chunk.rows() == 0 => {}
                        Some(chunks) => chunks.push(chunk),
                        None => sink.chunk(chunk)?,
                    }
                    if rows > HELD_BACK_ROWS {
                        release(&mut held, sink)?;
                    }
                    Ok(())
                },
            );
            let stop = match result {
                Ok(()) => return Ok(release(&mut held, sink)?),
                Err(stop @ Stop::Failed(_)) => return Err(stop),
                Err(stop) => stop,
            };
            if held.is_none() && !sink.restart()? {
                return Err(Error::query(format!("after {rows} rows, the statement turned out to need SQLite, because of {stop}; run it with --engine sqlite")).into());
            }
            match stop {
                Stop::Misguessed(expression, kind) if !guesses.contains_key(&expression) => {
                    guesses.insert(expression, kind)
                }
                stop => return Err(stop),
            };
        }
    }

    fn copy(
        &self,
        table: &str,
        columns: &[String],
        visit: &mut dyn FnMut(Option<Chunk>) -> Result<()>,
    ) -> Result<bool> {
        let sql = format!(
            "SELECT {} FROM {}",
            columns
                .iter()
                .map(|column| quote_name(column))
                .collect::<Vec<_>>()
                .join(", "),
            quote_name(table)
        );
        match self.in_datafusion(&sql, columns, Whose::Copy, &mut Forward(visit)) {
            Ok(()) => Ok(true),
            Err(Stop::Failed(error)) => Err(error),
            Err(_) => visit(None).and_then(|()| {
                self.catalog
                    .read_exactly(table, columns, &mut |chunk| visit(Some(chunk)))
            }),
        }
    }

    fn explain(&self, sql: &str, verbose: bool, analyze: bool, sink: &mut dyn Sink) -> Result<()> {
        let mut answer = Answer::new(&["plan_type", "plan"], Vec::new());
        let explained = self.plan(sql, &HashMap::new(), true).and_then(|planned| {
            let plan = LogicalPlanBuilder::from(planned.plan)
                .explain(verbose, analyze)?
                .build()?;
            self.executor
                .run(&Planned { plan, ..planned }, false, &mut |batch| {
                    Ok(answer.chunk(executor::chunk_of(&batch)?)?)
                })
        });
        match explained {
            Ok(()) => {}
            Err(Stop::Failed(error)) => return Err(error),
            Err(stop) => {
                answer.rows = vec![vec![
                    "sqlite".into(),
                    format!("runs in embedded SQLite, because of {stop}").into(),
                ]]
            }
        }
        answer.pour(sink)
    }

    fn with_suggestion(&self, error: Error, sql: &str) -> Error {
        let message = error.to_string();
        let Some((what, typed)) = message
            .strip_prefix("no such ")
            .and_then(|rest| rest.split_once(": "))
            .filter(|_| error.kind() == ErrorKind::Query)
        else {
            return error;
        };
        let names = self.names().unwrap_or_default();
        let candidates: Vec<String> = match what {
            "table" => names,
            "function" => self.embedded.function_names(),
            _ => embedded::mentioned(sql)
                .iter()
                .filter(|name| names.contains(name))
                .flat_map(|name| self.embedded.columns_of(name).unwrap_or_default())
                .map(|(name, _)| name)
                .collect(),
        };
        match nearest(
            typed.rsplit('.').next().unwrap_or(typed),
            candidates.iter().map(String::as_str),
        ) {
            Some(near) => Error::query(format!("{message}; did you mean {near}?")),
            None => error,
        }
    }
}
