//! One offline page that says why a job is slow, where its GPU time went and who held it up.
//!
//! `facts` works everything out first, and each section only shows what is there. Pictures have a
//! bounded number of rows or a few bytes for each rank, and tables are cut short, so the page stays
//! small for thousands of ranks. It has no scripts.

mod breakdown;
mod facts;
mod findings;
mod heat_map;
mod markup;
mod one_step;
mod plot;
mod step_times;
mod strip;
mod sweep;
mod tables;
mod usage;
mod verdict;

use self::facts::Facts;
use self::findings::{findings, omissions};
use self::markup::{list, section};
use crate::error::Result;
use crate::output::html;
use crate::query::Setup;
use crate::run::Run;

const RULES: &str = include_str!("page.css");

pub fn render(run: &Run, setup: &Setup) -> Result<String> {
    let facts = Facts::collect(run, setup)?;
    let suspects = facts.suspects();
    let mut body = verdict::section(&facts.study);
    if !facts.anomalies.is_empty() {
        let explanation = "These may distort the figures on this page. All rows are kept, and \
                           the view `anomalies` has them for each rank.";
        body += &section("Anomalies", explanation, &list(&facts.anomalies));
    }
    if let Some(step) = &facts.one_step {
        body += &step.section(&facts.model, &facts.sweep.strips, &suspects);
    }
    body += &facts.step_times.section();
    body += &breakdown::section(run, &facts);
    body += &section("Findings", "", &list(&findings(run, &facts)));
    if let Some(map) = &facts.sweep.heat_map {
        body += &map.section(run, &facts.slow_ranks().collect());
    }
    if let Ok(stragglers) = &facts.stragglers
        && facts
            .model
            .transfers
            .iter()
            .any(|each| facts.model.shows_waits(each))
    {
        body += &tables::STRAGGLERS.section(stragglers);
    }
    body += &tables::KERNELS.section(&facts.kernels);
    body += &tables::OVERLAP.section(&usage::as_answer(&facts.sweep.gpus, run));
    body += &tables::CLOCKS.section(&facts.clocks);
    body += &section("What was skipped", "", &list(&omissions(run)));
    // Only now, or the page would list them again among what was skipped.
    for sentence in facts.anomalies.iter().chain(&facts.blind_spots) {
        run.context.warn(sentence);
    }
    let (before, after) = html::page(&html::template_with(RULES), "GPU profile report")?;
    Ok(before + &body + &after)
}
