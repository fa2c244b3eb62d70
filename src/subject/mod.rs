//! A model, its inputs and its rule, loaded and checked, and the faults that can be drawn from it.

mod accuracy;
mod allowances;
mod array;
mod bursts;
pub mod damage;
mod design;
mod faults;
mod golden;
mod groups;
mod guards;
mod guess;
mod hardware;
mod hashes;
pub mod inspection;
mod language;
mod listed;
mod loading;
pub mod models;
mod parts;
mod protection;
mod reach;
mod storage;
mod task;
mod tolerances;

pub use design::{Coding, SampleDesign, TensorDesign};
pub use faults::FaultPlan;
pub use hardware::Hardware;
pub use hashes::{sha256, sha256_of};
pub use loading::{InMemory, Subject};
pub use protection::protectable;
pub use reach::Reach;
