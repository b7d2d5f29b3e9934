//! The line that a method has found for one host, before it has a timeline's name.

use std::collections::BTreeMap;

use crate::partition::Host;
use crate::time::Clock;

/// Its serialised form goes into a timeline's stored name, so a new field is left out where empty.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Fit {
    pub origin_ns: i64,
    pub offset_ns: i64,
    pub drift_ppm: f64,
    pub anchors: u64,
    /// The median distance of an anchor from the line.
    pub residual_ns: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncertainty_ns: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub via: Vec<String>,
}

pub type Fits<'p> = BTreeMap<Host<'p>, Fit>;

impl Fit {
    pub fn into_clock(self, method: String, timeline: String) -> Clock {
        Clock {
            method,
            timeline,
            origin_ns: self.origin_ns,
            offset_ns: self.offset_ns,
            drift_ppm: self.drift_ppm,
            anchors: self.anchors,
            residual_ns: self.residual_ns,
            uncertainty_ns: self.uncertainty_ns,
            via: self.via,
        }
    }
}
