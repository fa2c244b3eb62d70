pub mod channels;
mod cost;
mod graph;
mod injection;
mod nan;
mod route;
mod step;
mod tokens;
mod walk;
mod windows;

pub use cost::{inference_cost, trial_costs};
pub use graph::Graph;
pub use injection::{Damage, Hit, Injection, changes_nothing, invert, norm_entry};
pub use route::{Route, Shortcuts};
pub use step::{Action, Gauge, Plan, Sift, Source, Step, Stored, TempId};
pub use tokens::RowsRead;
pub use walk::Origin;
pub use windows::Crop;
