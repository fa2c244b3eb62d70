//! The one life of a long job: blocks, pace, shards, the journal, resuming and merging.
//!
//! A job supplies a [`Work`], which runs blocks on an engine, and a [`Ledger`], which makes result files of their
//! records without the model. A [`Sitting`] does the rest.

mod driver;
mod frames;
mod header;
mod job;
mod journal;
mod merge;
mod pace;
mod sitting;
mod stopwatch;
mod store;
pub mod verify;

pub use header::Header;
pub use job::{Ledger, Work};
pub use journal::Block;
pub use merge::Shards;
pub use sitting::{Context, Sitting};
pub use stopwatch::Stopwatch;
pub use store::{Store, stored_header};
