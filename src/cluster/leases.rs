//! How long executors keep a job's results: for as long as its client lives.
//!
//! Ballista's own rule is a fixed time after the job's end, which fails a client whose reader is
//! slow. A client frees its results itself, so a lease matters only for one that was killed.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::runtime::lock;

/// A request with this header renews the lease of the job that it names.
pub const LEASE_HEADER: &str = "rankfold-lease";
pub const RENEWAL_INTERVAL: Duration = Duration::from_secs(30);
const TERM: Duration = Duration::from_secs(300);

/// When each job's client was last heard of.
#[derive(Default)]
pub struct Leases(Mutex<HashMap<String, Instant>>);

impl Leases {
    pub fn renew(&self, job: &str, now: Instant) {
        lock(&self.0).insert(job.to_owned(), now);
    }

    pub fn take_expired(&self, now: Instant) -> Vec<String> {
        let mut leases = lock(&self.0);
        let expired = leases.extract_if(|_, renewed| now.duration_since(*renewed) > TERM);
        expired.map(|(job, _)| job).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lease_that_is_not_renewed_expires() {
        let leases = Leases::default();
        let start = Instant::now();
        leases.renew("killed", start);
        leases.renew("slow", start);
        leases.renew("slow", start + TERM);
        assert!(leases.take_expired(start + TERM).is_empty());
        assert_eq!(leases.take_expired(start + 2 * TERM), ["killed"]);
        assert_eq!(leases.take_expired(start + 3 * TERM), ["slow"]);
    }
}
