//! Deviations and percentiles, as aggregates and window functions of embedded SQLite.
//!
//! Each keeps the values of its group or frame, so that rows can leave a frame without any loss of
//! precision.

use std::collections::VecDeque;

use rusqlite::Connection;
use rusqlite::functions::{Aggregate, Context, FunctionFlags, WindowAggregate};

use super::argument::number;
use crate::runtime::cancel;

#[derive(Clone, Copy)]
enum Statistic {
    Variance(Population),
    Deviation(Population),
    Median,
    /// `whole` is the second argument that stands for the maximum.
    Percentile {
        whole: f64,
        interpolates: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Population {
    Sampled,
    Whole,
}

const STATISTICS: [(&str, Statistic); 10] = [
    ("stddev", Statistic::Deviation(Population::Sampled)),
    ("stddev_samp", Statistic::Deviation(Population::Sampled)),
    ("stddev_pop", Statistic::Deviation(Population::Whole)),
    ("variance", Statistic::Variance(Population::Sampled)),
    ("var_samp", Statistic::Variance(Population::Sampled)),
    ("var_pop", Statistic::Variance(Population::Whole)),
    ("median", Statistic::Median),
    ("percentile", Statistic::percentile(100.0, true)),
    ("percentile_cont", Statistic::percentile(1.0, true)),
    ("percentile_disc", Statistic::percentile(1.0, false)),
];

struct Function {
    name: &'static str,
    statistic: Statistic,
}

struct Sample {
    values: VecDeque<f64>,
    /// Where a percentile lies, from 0 to 1.
    share: f64,
}

pub fn register(sqlite: &Connection, flags: FunctionFlags) -> rusqlite::Result<()> {
    for (name, statistic) in STATISTICS {
        let arguments = match statistic {
            Statistic::Percentile { .. } => 2,
            _ => 1,
        };
        sqlite.create_window_function(name, arguments, flags, Function { name, statistic })?;
    }
    Ok(())
}

impl Statistic {
    const fn percentile(whole: f64, interpolates: bool) -> Self {
        Self::Percentile {
            whole,
            interpolates,
        }
    }

    fn of(self, sample: &Sample) -> Option<f64> {
        let values = || Vec::from(sample.values.clone());
        match self {
            Self::Variance(population) => variance(&sample.values, population),
            Self::Deviation(population) => variance(&sample.values, population).map(f64::sqrt),
            Self::Median => percentile(&mut values(), 0.5, true),
            Self::Percentile { interpolates, .. } => {
                percentile(&mut values(), sample.share, interpolates)
            }
        }
    }
}

fn variance(values: &VecDeque<f64>, population: Population) -> Option<f64> {
    let freedom = values
        .len()
        .saturating_sub(usize::from(population == Population::Sampled));
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (freedom > 0).then(|| squares / freedom as f64)
}

/// Reorders `values`. Without interpolation it gives the value at or below the position.
pub fn percentile(values: &mut [f64], share: f64, interpolates: bool) -> Option<f64> {
    let position = share * values.len().checked_sub(1)? as f64;
    let (_, &mut below, greater) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    if !interpolates || position.fract() == 0.0 {
        return Some(below);
    }
    let above = greater.iter().copied().min_by(f64::total_cmp)?;
    Some(below + (above - below) * position.fract())
}

impl Aggregate<Sample, Option<f64>> for Function {
    fn init(&self, call: &mut Context<'_>) -> rusqlite::Result<Sample> {
        let mut share = 0.0;
        if let Statistic::Percentile { whole, .. } = self.statistic {
            let Some(given) = number(call, 1).filter(|given| (0.0..=whole).contains(given)) else {
                let name = self.name;
                let fault = format!("the second argument of {name} must lie between 0 and {whole}");
                return Err(rusqlite::Error::UserFunctionError(fault.into()));
            };
            share = given / whole;
        }
        Ok(Sample {
            values: VecDeque::new(),
            share,
        })
    }

    fn step(&self, call: &mut Context<'_>, sample: &mut Sample) -> rusqlite::Result<()> {
        sample.values.extend(number(call, 0));
        Ok(())
    }

    fn finalize(
        &self,
        _: &mut Context<'_>,
        mut sample: Option<Sample>,
    ) -> rusqlite::Result<Option<f64>> {
        self.value(sample.as_mut())
    }
}

impl WindowAggregate<Sample, Option<f64>> for Function {
    fn value(&self, sample: Option<&mut Sample>) -> rusqlite::Result<Option<f64>> {
        // SQLite counts this as one step, however large the frame.
        cancel::check().map_err(|error| rusqlite::Error::UserFunctionError(error.into()))?;
        Ok(sample.and_then(|sample| self.statistic.of(sample)))
    }

    fn inverse(&self, call: &mut Context<'_>, sample: &mut Sample) -> rusqlite::Result<()> {
        if number(call, 0).is_some() {
            sample.values.pop_front();
        }
        Ok(())
    }
}
