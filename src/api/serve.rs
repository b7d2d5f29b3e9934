//! Serves as a cluster's scheduler or as one of its executors, until the caller cancels.

use super::cluster::Cluster;
use super::options::Options;
use crate::cluster::{executor, scheduler};
use crate::error::Result;

/// Options for [`Cluster::serve_executor`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExecutorOptions {
    listen: Option<String>,
    advertise: Option<String>,
}

impl ExecutorOptions {
    /// A free port of 127.0.0.1.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where to serve results: `HOST:PORT`, or `HOST` for a free port.
    #[must_use]
    pub fn listen(mut self, address: &str) -> Self {
        let port = address.rsplit_once(':').map(|(_, port)| port);
        let has_port = port.is_some_and(|port| port.parse::<u16>().is_ok());
        let any_port = if has_port { "" } else { ":0" };
        self.listen = Some(format!("{address}{any_port}"));
        self
    }

    /// The name by which others reach this machine, if it is not the one that it listens on.
    #[must_use]
    pub fn advertise(mut self, host: impl Into<String>) -> Self {
        self.advertise = Some(host.into());
        self
    }
}

impl Cluster {
    /// Listens at this address and hands out tasks, until [`Options::cancellation`] is set.
    ///
    /// Port 0 picks a free one. `on_ready` gets the address once it can be used.
    pub fn serve_scheduler(
        &self,
        options: &Options,
        on_ready: impl FnOnce(String) -> Result<()>,
    ) -> Result<()> {
        let context = options.context();
        context.enter(|| scheduler::serve(&self.scheduler, self.token()?, on_ready))
    }

    /// Runs this cluster's tasks, one for each thread, until [`Options::cancellation`] is set.
    ///
    /// `on_ready` gets the executor's own address once it can be used.
    pub fn serve_executor(
        &self,
        executor: &ExecutorOptions,
        options: &Options,
        on_ready: impl FnOnce(String) -> Result<()>,
    ) -> Result<()> {
        let settings = executor::Settings {
            scheduler: &self.scheduler,
            listen: executor.listen.as_deref().unwrap_or("127.0.0.1:0"),
            advertise: executor.advertise.as_deref(),
        };
        let context = options.context();
        context.enter(|| executor::serve(&settings, self.token()?, &context, on_ready))
    }
}
