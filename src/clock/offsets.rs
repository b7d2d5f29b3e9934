//! `--align offsets:FILE`: the nanoseconds to add to each host's times.
//!
//! Every host with events must be named, since one that was forgotten would silently stay apart.

use std::path::Path;

use super::fit::{Fit, Fits};
use super::offsets_text::parse;
use crate::error::{Error, Result};
use crate::partition::Partition;
use crate::runtime::Context;
use crate::store::Location;
use crate::text::some_of;

/// Only the hosts of `witnesses` need an offset.
pub fn read<'p>(
    file: &Path,
    partitions: &[Partition],
    witnesses: &[&'p Partition],
    context: &Context,
) -> Result<Fits<'p>> {
    let text = Location::parse(file)?.read_text()?;
    let offsets = parse(&text).map_err(|cause| Error::input(file, cause))?;
    let is_in_run = |name: &str| {
        partitions
            .iter()
            .any(|partition| partition.facts.hostname == name)
    };
    let unknown = some_of(offsets.keys().filter(|name| !is_in_run(name)));
    if !unknown.is_empty() {
        context.warn(format!(
            "{} names hosts that the run lacks: {unknown}",
            file.display()
        ));
    }
    let mut fits = Fits::new();
    for partition in witnesses {
        let name = &partition.facts.hostname;
        let Some(&offset_ns) = offsets.get(name) else {
            let problem = format!("gives no offset for host {name}; write 0 to leave it alone");
            return Err(Error::input(file, problem));
        };
        let fit = Fit {
            offset_ns,
            ..Fit::default()
        };
        fits.insert(partition.host(), fit);
    }
    Ok(fits)
}
