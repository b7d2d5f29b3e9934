//! `cluster`, and the options by which other commands use one.

use std::path::PathBuf;

use super::Status;
use super::options::Running;
use crate::cluster::{self, Token, executor, scheduler};
use crate::error::Result;
use crate::output::print;
use crate::runtime::Context;

#[derive(clap::Args)]
struct Secret {
    /// A file with the cluster's shared secret [default: the variable RANKFOLD_CLUSTER_TOKEN]
    #[arg(long, value_name = "FILE", env = "RANKFOLD_CLUSTER_TOKEN_FILE")]
    token_file: Option<PathBuf>,
}

impl Secret {
    fn token(&self) -> Result<Token> {
        Token::find(self.token_file.as_deref())
    }
}

#[derive(clap::Args)]
pub struct Client {
    /// Run on the cluster whose scheduler is here
    #[arg(long, value_name = "HOST:PORT")]
    cluster: Option<String>,
    #[command(flatten)]
    secret: Secret,
}

impl Client {
    pub fn is_given(&self) -> bool {
        self.cluster.is_some()
    }

    pub fn connect(&self, context: &Context) -> Result<Option<cluster::Cluster>> {
        self.cluster
            .as_deref()
            .map(|address| cluster::Cluster::connect(address, self.secret.token()?, context))
            .transpose()
    }
}

/// Run a scheduler or an executor for --cluster; both need a shared secret
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  export RANKFOLD_CLUSTER_TOKEN=$(openssl rand -hex 32)\n  rankfold cluster scheduler &\n  \
                        rankfold cluster executor --scheduler 127.0.0.1:50050 &\n  rankfold summary captures/ --cluster 127.0.0.1:50050"
)]
pub struct Cluster {
    #[command(subcommand)]
    role: Role,
}

#[derive(clap::Subcommand)]
enum Role {
    /// Hand out the tasks of jobs to executors
    #[command(
        after_help = "Example:\n  rankfold cluster scheduler --listen 0.0.0.0:50050 --token-file ~/.rankfold-token"
    )]
    Scheduler {
        /// Where to listen; port 0 picks a free one
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
        listen: String,
        #[command(flatten)]
        secret: Secret,
    },
    /// Run tasks, as many at a time as --threads, reading and writing files as this user
    #[command(
        after_help = "Example:\n  rankfold cluster executor --scheduler node001:50050 --listen 0.0.0.0 --threads 32"
    )]
    Executor {
        /// The scheduler
        #[arg(long, value_name = "HOST:PORT")]
        scheduler: String,
        /// Where to serve results; without a port, a free one
        #[arg(long, value_name = "HOST[:PORT]", default_value = "127.0.0.1")]
        listen: String,
        /// The name by which others reach this machine [default: the address of --listen, or the hostname]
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
                scheduler::serve(&listen, secret.token()?, |address| {
                    print(format_args!("scheduler listening on {address}"))
                })
            }
            Role::Executor {
                scheduler,
                listen,
                advertise,
                secret,
                running,
            } => {
                let has_port = listen
                    .rsplit_once(':')
                    .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
                let listen = if has_port {
                    listen
                } else {
                    format!("{listen}:0")
                };
                let settings = executor::Settings {
                    scheduler: &scheduler,
                    listen: &listen,
                    advertise: advertise.as_deref(),
                };
                executor::serve(&settings, secret.token()?, &running.context(), |address| {
                    print(format_args!("executor listening on {address}"))
                })
            }
        }?;
        Ok(Status::Done)
    }
}
