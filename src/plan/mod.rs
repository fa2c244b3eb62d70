//! Plans a trial: what a fault can change, which steps recompute that, and what they cost. A plan needs no device.

mod array;
pub mod channels;
mod cost;
mod graph;
mod injection;
mod nan;
mod readers;
mod route;
mod step;
mod tokens;
mod trial_work;
mod walk;
mod windows;

pub use array::{Footprint, array_position};
pub use cost::{inference_cost, trial_costs};
pub use graph::Graph;
pub use injection::{Damage, Hit, Injection, changes_nothing, norm_entry};
pub use readers::{FaultGroup, Owners, Readers};
pub use route::{Route, Shortcuts};
pub use step::{Action, Filter, Metric, Plan, Read, Source, Step, StoredState, TempId};
pub use tokens::RowsRead;
pub use walk::Origin;
pub use windows::Crop;
