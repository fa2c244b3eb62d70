//! A campaign of single faults, from its settings to its result files.

mod ahead;
pub mod api;
mod campaign;
mod estimates;
mod fit;
mod gate;
mod groups;
mod host_rate;
mod ledger;
mod record;
mod rounds;
mod steering;
#[cfg(test)]
mod tests;
mod timing;
mod work;
mod worst_mask;

pub use campaign::{merge, run};
pub use host_rate::host_faults_per_second;
