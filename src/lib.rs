//! Fault injection for neural networks and tree ensembles, on the GPU.

mod dataset;
mod engine;
mod error;
mod fault;
mod model;
mod number;
mod observe;
mod outcome;

pub use error::{Error, Result};
