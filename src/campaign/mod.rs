//! Campaigns: from settings, through blocks of faults and a journal, to counts.

pub mod driver;
pub mod inspection;
mod monitor;
pub mod options;
mod pace;
pub mod run;
mod shard;
pub mod store;
pub mod subject;

pub use monitor::{Monitor, Progress, StopOnly};
pub use subject::Subject;
