//! What can be wrong with a simulated job. `conditions` says what each fault does.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::grid::Grid;
use crate::error::{Error, Result};
use crate::simulate::hosts::host_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    Gpu { rank: usize },
    Stage { stage: usize },
    Link { host: usize },
    Host { rank: usize },
    Pause,
    Batch,
}

impl FromStr for Fault {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (word, number) = match text.split_once(':') {
            Some((word, number)) => (word, number.parse().ok()),
            None => (text, None),
        };
        match (word, number) {
            ("gpu", Some(rank)) => Ok(Self::Gpu { rank }),
            ("stage", Some(stage)) => Ok(Self::Stage { stage }),
            ("link", Some(host)) => Ok(Self::Link { host }),
            ("host", Some(rank)) => Ok(Self::Host { rank }),
            _ if text == "pause" => Ok(Self::Pause),
            _ if text == "batch" => Ok(Self::Batch),
            _ => Err(Error::usage(format!(
                "{text:?} is none of the faults gpu:RANK, stage:N, link:HOST, host:RANK, pause \
                 and batch"
            ))),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gpu { rank } => write!(f, "gpu:{rank}"),
            Self::Stage { stage } => write!(f, "stage:{stage}"),
            Self::Link { host } => write!(f, "link:{host}"),
            Self::Host { rank } => write!(f, "host:{rank}"),
            Self::Pause => f.write_str("pause"),
            Self::Batch => f.write_str("batch"),
        }
    }
}

impl Fault {
    /// Refuses a fault that such a job cannot have.
    pub fn check(self, grid: &Grid) -> Result<()> {
        let ranks = grid.ranks();
        let stages = grid.pipeline.size;
        let hosts = host_of(ranks - 1) + 1;
        let why = match self {
            Self::Gpu { rank } | Self::Host { rank } if rank >= ranks => {
                format!("the last rank is {}", ranks - 1)
            }
            Self::Stage { .. } if stages == 1 => "it has no pipeline".to_owned(),
            Self::Stage { stage } if stage >= stages => format!("the last stage is {}", stages - 1),
            Self::Link { .. } if hosts == 1 => "it runs on one host".to_owned(),
            Self::Link { host } if host >= hosts => format!("the last host is {}", hosts - 1),
            Self::Batch if grid.data.size == 1 => "it has one replica".to_owned(),
            _ => return Ok(()),
        };
        Err(Error::usage(format!(
            "this job cannot have the fault {self}: {why}"
        )))
    }
}
