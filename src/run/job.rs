//! The job that a run recorded. Each part is worked out when it is first needed, and then kept.

use std::sync::Arc;

use super::open::Run;
use crate::error::Result;
use crate::job::peers::Comparison;
use crate::job::{Model, Workload, matching, workload};

impl Run {
    /// Fails if the user's layout does not fit the traces.
    pub fn model(&self) -> Result<Arc<Model>> {
        let build = || matching::build(&self.partitions, &self.settings, &self.context);
        self.job.model.get_or_compute(build)
    }

    /// As [`Run::model`], for a result that lacks what is not matched. It warns of that.
    pub fn model_with_warning(&self) -> Result<Arc<Model>> {
        let model = self.model()?;
        if let Some(doubt) = &model.doubt {
            self.context.warn(doubt);
        }
        Ok(model)
    }

    /// One for each GPU of the model.
    pub fn workloads(&self) -> Result<Arc<Vec<Workload>>> {
        let read = || workload::read(&self.partitions, &self.settings, &self.context);
        self.job.workloads.get_or_compute(read)
    }

    pub fn comparison(&self) -> Result<Arc<Comparison>> {
        let compare = || Ok(Comparison::of(&*self.model()?, &self.workloads()?));
        self.job.comparison.get_or_compute(compare)
    }
}
