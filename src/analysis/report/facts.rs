//! All that a report is made from. Its sentences, pictures and tables share these, and so agree.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::one_step::OneStep;
use super::step_times::StepTimes;
use super::sweep::Sweep;
use crate::cells::{Answer, Cell};
use crate::diagnosis::{self, Study, WORTH_FIXING_PERCENT};
use crate::error::{ErrorKind, Result};
use crate::job::anomalies::{self, Subject};
use crate::job::steps::JobSteps;
use crate::job::{Model, Workload};
use crate::query::Setup;
use crate::run::Run;

const STRAGGLERS: &str = "SELECT * FROM stragglers";
const TOP_KERNELS: &str = "SELECT name, total_calls, total_duration * 1000 AS total_ns, \
                           average * 1000 AS mean_ns, percentage AS share_percent FROM top_kernels";
const CLOCKS: &str = "SELECT * FROM clocks LEFT JOIN (
        SELECT hostname, max(uncertainty_ns) AS uncertainty_ns FROM clock_quality GROUP BY hostname
    ) USING (hostname) ORDER BY uncertainty_ns DESC, residual_ns DESC, hostname";

pub struct Facts {
    /// Or why there is no diagnosis.
    pub study: Result<Study>,
    /// Empty where the job cannot be modelled.
    pub model: Arc<Model>,
    /// One for each GPU of the model.
    pub workloads: Arc<Vec<Workload>>,
    pub step_times: StepTimes,
    pub one_step: Option<OneStep>,
    pub sweep: Sweep,
    /// Or why the collectives could not be matched.
    pub stragglers: Result<Answer>,
    pub kernels: Answer,
    pub clocks: Answer,
    /// A sentence for each kind of anomaly that the run has.
    pub anomalies: Vec<String>,
    /// A sentence for each thing that the trace cannot show.
    pub blind_spots: Vec<String>,
}

/// A refusal leaves out a part of the report. Any other error ends it.
fn allow_refusal<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if error.kind() != ErrorKind::Refused => Err(error),
        other => Ok(other),
    }
}

impl Facts {
    pub fn collect(run: &Run, setup: &Setup) -> Result<Self> {
        let study = allow_refusal(diagnosis::study(run, StepTimes::typical_number))?;
        let (model, workloads) = match allow_refusal(run.model())? {
            Ok(model) => (model, run.workloads()?),
            Err(why) => {
                let warning = format!("the report has no diagnosis and no steps: {why}");
                run.context.warn(warning);
                Default::default()
            }
        };
        let numbers = JobSteps::of(&model, &workloads);
        let step_times = StepTimes::of(study.as_ref().ok(), &workloads, &numbers);
        let number = step_times.typical().map(|step| step.number);
        let one_step = OneStep::of(number, &model, &workloads, &numbers, study.as_ref().ok());
        let sweep = Sweep::over(run, &model, one_step.as_ref())?;
        let processes = run.observe(Subject::Everything)?;
        let collectives = &run.settings.collectives;
        let blind_spot =
            |subject| anomalies::blind_spot(&run.partitions, &processes, subject, collectives);
        let mut session = setup.session(run)?;
        Ok(Self {
            study,
            model,
            workloads,
            step_times,
            one_step,
            sweep,
            stragglers: allow_refusal(session.answer(STRAGGLERS))?,
            kernels: session.answer(TOP_KERNELS)?,
            clocks: session.answer(CLOCKS)?,
            anomalies: anomalies::sentences(&run.partitions, &processes),
            blind_spots: [Subject::Overlap, Subject::Launches]
                .into_iter()
                .filter_map(blind_spot)
                .collect(),
        })
    }

    /// The ranks that the diagnosis names.
    pub fn suspects(&self) -> BTreeSet<i64> {
        let causes = self.study.iter().flat_map(|study| &study.diagnosis.causes);
        causes.flat_map(|cause| &cause.ranks).copied().collect()
    }

    /// Whether the diagnosis priced the job, and found that little can be gained.
    pub fn is_sound(&self) -> bool {
        let gain = self
            .study
            .iter()
            .find_map(|study| study.diagnosis.gain_percent);
        gain.is_some_and(|gain| gain < WORTH_FIXING_PERCENT)
    }

    /// Those that the view `stragglers` marks, worst first.
    pub fn slow_ranks(&self) -> impl Iterator<Item = i64> {
        self.stragglers.iter().flat_map(|answer| {
            let rows = answer.rows.iter();
            let slow = rows.filter(|row| answer.get(row, "slow") == Cell::Integer(1));
            slow.filter_map(|row| answer.get(row, "rank").integer())
        })
    }
}
