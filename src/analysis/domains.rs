//! Which tables a summary has, and which events count in each.
//!
//! A domain is one such table. Each view of GPU events is a domain. Regions are grouped by the
//! first word of their category, so `HIP_RUNTIME_API` and `HIP_COMPILER_API` both count in `hip`.

use crate::partition::is_marker_category;

pub const KERNELS: &str = "kernels";
pub const MARKERS: &str = "markers";
pub const REGIONS: &str = "regions";
/// It counts the events of another domain again.
pub const OPERATORS_BY_SHAPE: &str = "operators_by_shape";
const SCRATCH_MEMORY: &str = "scratch_memory";

/// What a kernel goes by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KernelNames {
    /// Its demangled name
    #[default]
    Display,
    /// Its symbol
    Mangled,
    /// Its name without template and function arguments
    Truncated,
    /// Its marker range, where it has one
    Region,
}

#[derive(Default)]
pub struct Request {
    pub by_rank: bool,
    pub kernel_names: KernelNames,
    /// Empty selects everything.
    pub categories: Vec<String>,
}

impl Request {
    fn any_category(&self, selects: impl Fn(&str) -> bool) -> bool {
        let mut values = self.categories.iter();
        self.categories.is_empty() || values.any(|value| selects(&value.to_ascii_lowercase()))
    }

    /// The category `none` asks for every view and no region.
    fn only_views(&self) -> bool {
        matches!(&self.categories[..], [only] if only.eq_ignore_ascii_case("none"))
    }

    fn selects_view(&self, view: &str) -> bool {
        let is_named = |value: &str| {
            let plural = format!("{value}s");
            starts_with_words(view, value) || starts_with_words(view, &plural)
        };
        self.only_views() || self.any_category(is_named)
    }

    fn selects_region(&self, category: &str, group: &str) -> bool {
        let unprefixed = category.trim_start_matches("rocm_");
        self.any_category(|value| {
            value == group
                || starts_with_words(category, value)
                || starts_with_words(unprefixed, value)
        })
    }

    /// The domains that a row of `source` counts in.
    pub(super) fn domains_of(&self, source: &str, class: &str, has_name: bool) -> Vec<String> {
        let mut domains = Vec::new();
        if source == REGIONS {
            let category = class.to_ascii_lowercase();
            let group = group_of(&category);
            // Operators have sources of their own.
            let is_operator = class == "OPERATOR";
            if !is_operator
                && self.selects_region(&category, &group)
                && (has_name || group != MARKERS)
            {
                domains.push(group);
            }
            return domains;
        }
        if self.selects_view(source) {
            domains.push(source.to_owned());
        }
        if class == "SCRATCH" && self.selects_view(SCRATCH_MEMORY) {
            domains.push(SCRATCH_MEMORY.to_owned());
        }
        domains
    }

    /// Whether any selected domain has rows of `source`.
    pub(super) fn needs(&self, source: &str) -> bool {
        match source {
            REGIONS => !self.only_views(),
            "memory_allocations" => self.selects_view(source) || self.selects_view(SCRATCH_MEMORY),
            _ => self.selects_view(source),
        }
    }
}

/// `hip_api` starts with the word `hip`, and `hipblas` does not.
fn starts_with_words(name: &str, words: &str) -> bool {
    name.strip_prefix(words)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
}

/// `hip` for `hip_runtime_api`, and `rocm_hip` for rocprofiler-systems' `rocm_hip_api`.
fn group_of(category: &str) -> String {
    if is_marker_category(category) {
        return MARKERS.to_owned();
    }
    let rest = category.trim_start_matches("rocm_");
    let prefix = &category[..category.len() - rest.len()];
    match rest.split('_').next().unwrap_or(rest) {
        "" => "uncategorized".to_owned(),
        // These names belong to other tables.
        word @ (KERNELS | "domain" | MARKERS) => format!("{word}_regions"),
        word => format!("{prefix}{word}"),
    }
}
