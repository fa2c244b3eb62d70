//! Fault injection for neural networks and tree ensembles, on the GPU.
//!
//! [`Settings`] go in, with the names and values of the command line's flags, and a [`Summary`] comes out:
//!
//! ```
//! let settings = bitstorm::Settings::new("models/lenet5.onnx", "models/digits-images.idx.gz")
//!     .set("limit", "10")
//!     .set("count", "1000");
//! let summary = bitstorm::run(&settings)?;
//! assert_eq!(summary.total.trials, 10_000);
//! println!("{:?}", summary.total.rates.r#unsafe);
//! # Ok::<(), bitstorm::Error>(())
//! ```
//!
//! [`sweep()`] measures accuracy against the bit error rate, [`compare`] runs a list of protection schemes or number
//! formats on the same faults, and [`observe()`] shows each tensor of each trial to an [`Observer`] of your own.

#![warn(missing_docs)]

mod api;
#[cfg(feature = "benchmarks")]
#[doc(hidden)]
pub mod benchmarks;
mod cli;
mod code;
#[cfg(test)]
mod damage;
mod dataset;
mod engine;
mod error;
mod fault;
mod gradient;
mod import;
mod lifecycle;
mod limits;
mod map;
mod memory;
mod model;
mod monitor;
mod number;
mod observe;
mod outcome;
mod plan;
mod protect;
mod report;
mod results;
mod run;
mod settings;
mod stats;
mod subject;
mod sweep;
mod text;

pub use api::library::{Comparison, Curve, Point, Summary, Sweep, compare, compare_sweeps, run, run_until, sweep};
#[doc(hidden)]
pub use cli::{command_line, embedding};
pub use error::{Error, Result};
pub use monitor::Progress;
pub use observe::custom::{Observation, Observed, Observer, observe};
pub use results::{Outcomes, Rates};
pub use settings::Settings;
pub use stats::Rate;
