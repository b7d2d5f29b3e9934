//! The event model that Perfetto and OTF2 share.
//!
//! A run has millions of events but few distinct texts, so an event holds its texts as numbers.
//! Both formats refer to texts by number too, and use these.

use super::process::Process;
use crate::cells::FastMap;
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EventKind {
    Argument,
    /// A function of a sampled call stack.
    Frame,
    /// A polled value, such as a GPU's power.
    Reading,
    Call,
    Instant,
    Counter,
    Kernel,
    Copy,
    Allocation,
    GraphLaunch,
    Barrier,
}

impl EventKind {
    /// In the order of their declaration, which is the one in which they are selected.
    pub const ALL: [Self; 11] = [
        Self::Argument,
        Self::Frame,
        Self::Reading,
        Self::Call,
        Self::Instant,
        Self::Counter,
        Self::Kernel,
        Self::Copy,
        Self::Allocation,
        Self::GraphLaunch,
        Self::Barrier,
    ];

    /// Its name in `sql/convert/events.sql`.
    pub fn statement(self) -> &'static str {
        match self {
            Self::Argument => "argument",
            Self::Frame => "frame",
            Self::Reading => "reading",
            Self::Call => "call",
            Self::Instant => "instant",
            Self::Counter => "counter",
            Self::Kernel => "kernel",
            Self::Copy => "copy",
            Self::Allocation => "allocation",
            Self::GraphLaunch => "graph_launch",
            Self::Barrier => "barrier",
        }
    }

    /// Among events of equal times, the lower comes first. An annotation shares its owner's.
    pub fn precedence(self) -> u8 {
        match self {
            Self::Argument | Self::Frame | Self::Call => 0,
            Self::Instant | Self::Reading => 1,
            Self::Counter | Self::Kernel => 2,
            Self::Copy => 3,
            Self::Allocation => 4,
            Self::GraphLaunch => 5,
            Self::Barrier => 6,
        }
    }

    /// Whether it is made of samples, which then count as no instants, and their regions as no
    /// calls.
    pub fn is_sampled(self) -> bool {
        matches!(self, Self::Frame | Self::Reading)
    }

    /// Whether it describes the event that follows it, and has that one's times.
    pub fn is_annotation(self) -> bool {
        matches!(self, Self::Argument | Self::Counter)
    }

    /// The coarse category that `rocpd`'s traces give to a row of `category`.
    pub fn coarse_category(self, category: &str) -> String {
        let category = category.to_ascii_lowercase();
        let category = category.trim_start_matches("rocm_");
        let first_word = category.split('_').next().unwrap_or("");
        match (self, first_word) {
            (Self::Kernel, _) => "kernel_dispatch".to_owned(),
            (Self::Copy, _) => "memory_copy".to_owned(),
            (Self::Allocation, _) => "memory_allocation".to_owned(),
            (_, "") => "none".to_owned(),
            (_, "ompt") => "openmp".to_owned(),
            _ if category.contains("_api") => format!("{first_word}_api"),
            _ => category.to_owned(),
        }
    }
}

/// A text's number among its [`Names`].
pub type Name = usize;

#[derive(Default)]
pub struct Names {
    numbers: FastMap<Vec<u8>, Name>,
    texts: Vec<String>,
}

impl Names {
    pub fn intern(&mut self, text: impl AsRef<[u8]>) -> Name {
        let text = text.as_ref();
        if let Some(&known) = self.numbers.get(text) {
            return known;
        }
        let name = self.texts.len();
        self.numbers.insert(text.to_vec(), name);
        self.texts.push(String::from_utf8_lossy(text).into_owned());
        name
    }

    pub fn intern_all(&mut self, texts: &[String]) -> Vec<Name> {
        texts.iter().map(|text| self.intern(text)).collect()
    }

    pub fn text(&self, name: Name) -> &str {
        &self.texts[name]
    }

    pub fn all(&self) -> &[String] {
        &self.texts
    }
}

pub struct Event<'e> {
    pub kind: EventKind,
    pub start: i64,
    /// Never before `start`.
    pub end: i64,
    pub name: Name,
    pub category: Name,
    pub tid: Option<i64>,
    /// The absolute index.
    pub agent: Option<i64>,
    pub queue: Option<i64>,
    pub stream: Option<i64>,
    pub stack_id: Option<i64>,
    pub parent_stack_id: Option<i64>,
    /// Whether `stack_id` ties a call to work on a GPU.
    pub is_linked: bool,
    /// The columns that only this kind has. A real is here as its bits.
    pub details: &'e [Option<i64>],
    pub detail_names: &'e [Name],
    /// An argument's value.
    pub text: &'e [u8],
}

impl Event<'_> {
    /// Of a counter or a reading.
    pub fn value(&self) -> Option<f64> {
        self.details[0].map(|bits| f64::from_bits(bits as u64))
    }

    /// Of a copy or an allocation.
    pub fn bytes(&self) -> i64 {
        self.details[0].unwrap_or(0)
    }

    /// Of a kernel.
    pub fn symbol(&self) -> Option<i64> {
        self.details[0]
    }

    /// Of a reading.
    pub fn units(&self) -> Name {
        self.category
    }

    /// Of an allocation.
    pub fn address(&self) -> Option<i64> {
        self.details[1]
    }
}

pub trait TraceWriter {
    /// Comes first, while no events take memory yet.
    fn begin(&mut self, _: &mut Names) -> Result<()> {
        Ok(())
    }
    /// Comes before each process's events, also if it has none.
    fn begin_process(&mut self, process: Process, names: &mut Names) -> Result<()>;
    /// Annotations come right before their owner.
    fn write_event(&mut self, event: &Event<'_>, names: &mut Names) -> Result<()>;
}
