//! The logical plan: what a fault makes dirty, which steps work that out, and what they cost.
//!
//! In a trial each value is *clean* (golden serves), *narrow* (one channel differs) or *wide*. Which is which follows
//! from the graph and the faulted place alone, so it is decided here once. The fast engines lower a plan to their own
//! kernels and layouts, and decide nothing of their own.

pub mod channels;
mod cost;
mod graph;
mod injection;
mod step;
mod walk;

pub use cost::{inference_cost, trial_costs};
pub use graph::Graph;
pub use injection::{Damage, Hit, Injection, changes_nothing, invert, norm_entry};
pub use step::{Action, Plan, Source, Step, Stored, TempId};
pub use walk::Origin;
