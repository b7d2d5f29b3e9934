//! A claim on a run's name, as two application transactions whose version is the claim's number.
//!
//! One has only the name in its id, and so gives the latest claim. The other has the fingerprint
//! too, and so tells whose claim that is.

use deltalake_core::kernel::Transaction;

use super::snapshot::Snapshot;
use crate::error::Result;
use crate::lake::ledger::Delivery;

/// The ids of the transactions that make up a claim.
pub struct ClaimIds {
    pub name: String,
    content: String,
}

impl ClaimIds {
    pub fn new(run: &str, fingerprint: &str) -> Self {
        Self {
            name: format!("rankfold/run/{run}"),
            content: format!("rankfold/content/{fingerprint}/{run}"),
        }
    }

    pub fn of(delivery: &Delivery<'_>) -> Self {
        Self::new(delivery.run, delivery.fingerprint)
    }

    /// Whether the claim with this number is for this content.
    pub fn has(&self, table: &Snapshot<'_>, claim: i64) -> Result<bool> {
        Ok(claim > 0 && table.transaction(&self.content)? == claim)
    }

    pub fn numbered(&self, claim: i64) -> Vec<Transaction> {
        vec![
            Transaction::new(&self.name, claim),
            Transaction::new(&self.content, claim),
        ]
    }
}
