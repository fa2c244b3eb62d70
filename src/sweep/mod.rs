//! Sweeps: accuracy and outcomes against the bit error rate, from settings to result files.

mod ledger;
mod plan;
mod work;

pub use ledger::SweepLedger;
pub use work::{spell_out, sweep};
