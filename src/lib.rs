//! Fault injection for neural networks and tree ensembles, on the GPU.

#[cfg(test)]
mod damage;
mod dataset;
mod engine;
mod error;
mod fault;
mod limits;
mod model;
mod number;
mod observe;
mod outcome;
mod text;

pub use error::{Error, Result};
