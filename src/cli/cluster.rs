//! `cluster`, which serves until a signal. Scripts wait for the line that gives its address.

use super::options::{Running, Secret};
use super::signals;
use super::status::Status;
use crate::api::{ExecutorOptions, Options};
use crate::error::Result;
use crate::output::print;

/// Run a scheduler or an executor for --cluster; both need a shared secret
#[derive(clap::Args)]
#[command(after_help = "Example:\n  \
    export RANKFOLD_CLUSTER_TOKEN=$(openssl rand -hex 32)\n  \
    rankfold cluster scheduler &\n  \
    rankfold cluster executor --scheduler 127.0.0.1:50050 &\n  \
    rankfold summary captures/ --cluster 127.0.0.1:50050")]
pub struct Cluster {
    #[command(subcommand)]
    role: Role,
}

#[derive(clap::Subcommand)]
enum Role {
    /// Hand out the tasks of jobs to executors
    #[command(after_help = "Example:\n  \
        rankfold cluster scheduler --listen 0.0.0.0:50050 --token-file ~/.rankfold-token")]
    Scheduler {
        /// Where to listen; port 0 picks a free one
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
        listen: String,
        #[command(flatten)]
        secret: Secret,
    },
    /// Run tasks, as many at a time as --threads, reading and writing files as this user
    #[command(after_help = "Example:\n  \
        rankfold cluster executor --scheduler node001:50050 --listen 0.0.0.0 --threads 32")]
    Executor {
        /// The scheduler
        #[arg(long, value_name = "HOST:PORT")]
        scheduler: String,
        /// Where to serve results; without a port, a free one
        #[arg(long, value_name = "HOST[:PORT]", default_value = "127.0.0.1")]
        listen: String,
        /// The name by which others reach this machine [default: the address of --listen, or the
        /// hostname]
        #[arg(long, value_name = "HOST")]
        advertise: Option<String>,
        #[command(flatten)]
        secret: Secret,
        #[command(flatten)]
        running: Running,
    },
}

impl Cluster {
    pub fn run(self) -> Result<Status> {
        match self.role {
            Role::Scheduler { listen, secret } => {
                let options = Options::new().cancellation(&signals::CANCELLATION);
                let announce = |address| print(format_args!("scheduler listening on {address}"));
                secret
                    .cluster(&listen)
                    .serve_scheduler(&options, announce)?;
            }
            Role::Executor {
                scheduler,
                listen,
                advertise,
                secret,
                running,
            } => {
                let mut executor = ExecutorOptions::new().listen(&listen);
                if let Some(host) = advertise {
                    executor = executor.advertise(host);
                }
                let announce = |address| print(format_args!("executor listening on {address}"));
                let cluster = secret.cluster(&scheduler);
                cluster.serve_executor(&executor, &running.options(), announce)?;
            }
        }
        Ok(Status::Done)
    }
}
