//! Where kernels run, in terms that hold when their names change.
//!
//! The landmarks are the compute kernels that both runs have. If `norm, gemm_a, add` becomes
//! `norm, gemm_b, add`, both products lie between `norm` and `add`.

use std::collections::{BTreeMap, BTreeSet};

use xxhash_rust::xxh3::xxh3_64;

use super::regions::Regions;
use crate::cells::FastMap;
use crate::job::timeline::{Kernel, Timeline};

/// A longer stretch without a landmark gives its kernels no place, which also bounds their number.
const MAX_STRETCH: usize = 32;

/// That of a name.
type Hash = u64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// At one position of the stretch between two landmarks.
    Exact {
        landmarks: [Option<Hash>; 2],
        position: usize,
        length: usize,
        operator: Option<Hash>,
    },
    /// Anywhere in that stretch, as after a fusion.
    Between([Option<Hash>; 2]),
    Operator(Hash),
    /// Among the kernels that communicate, under this operator.
    Communication(Option<Hash>),
}

impl Place {
    pub const VAGUEST: usize = 2;

    pub fn vagueness(self) -> usize {
        match self {
            Self::Exact { .. } => 0,
            Self::Between(_) => 1,
            Self::Operator(_) | Self::Communication(_) => Self::VAGUEST,
        }
    }
}

/// By kernel, its calls in each place. A landmark has only its operators.
#[derive(Default)]
pub struct Places(pub BTreeMap<String, BTreeMap<Place, i64>>);

impl Places {
    /// `shared` has the kernels of both runs.
    pub fn of(timeline: &Timeline, regions: &Regions, shared: &BTreeSet<&str>) -> Self {
        let names = || timeline.names.iter().map(|name| name.text.as_str());
        let is_shared: Vec<bool> = names().map(|name| shared.contains(name)).collect();
        let hashes: Vec<Hash> = names().map(hash).collect();
        let operator = |kernel: &Kernel| regions.operator_of(kernel.event).map(hash);
        let mut found: BTreeMap<(u32, Place), i64> = BTreeMap::new();
        let mut note =
            |kernel: &Kernel, place| *found.entry((kernel.name, place)).or_default() += 1;
        for device in &timeline.devices {
            let mut streams: FastMap<i64, Vec<&Kernel>> = FastMap::default();
            for kernel in &device.kernels {
                if kernel.communicates {
                    note(kernel, Place::Communication(operator(kernel)));
                    continue;
                }
                if let Some(operator) = operator(kernel) {
                    note(kernel, Place::Operator(operator));
                }
                streams.entry(kernel.stream).or_default().push(kernel);
            }
            let is_landmark = |kernel: &&Kernel| is_shared[kernel.name as usize];
            for stream in streams.values() {
                let marks = stream.iter().copied().filter(is_landmark);
                let mut marks = marks.map(|kernel| hashes[kernel.name as usize]);
                let mut landmarks = [None; 2];
                for stretch in stream.split(is_landmark) {
                    landmarks = [landmarks[1], marks.next()];
                    if stretch.len() > MAX_STRETCH || landmarks == [None; 2] {
                        continue;
                    }
                    for (position, kernel) in stretch.iter().enumerate() {
                        let exact = Place::Exact {
                            landmarks,
                            position,
                            length: stretch.len(),
                            operator: operator(kernel),
                        };
                        note(kernel, exact);
                        note(kernel, Place::Between(landmarks));
                    }
                }
            }
        }
        let mut places = Self::default();
        for ((name, place), calls) in found {
            places.note(&timeline.names[name as usize].text, place, calls);
        }
        places
    }

    pub fn add(&mut self, other: &Self) {
        for (name, places) in &other.0 {
            for (place, calls) in places {
                self.note(name, *place, *calls);
            }
        }
    }

    pub fn of_kernel(&self, name: &str) -> impl Iterator<Item = (Place, i64)> {
        let places = self.0.get(name).into_iter().flatten();
        places.map(|(place, calls)| (*place, *calls))
    }

    fn note(&mut self, name: &str, place: Place, calls: i64) {
        let places = self.0.entry(name.to_owned()).or_default();
        *places.entry(place).or_default() += calls;
    }
}

fn hash(name: &str) -> Hash {
    xxh3_64(name.as_bytes())
}
