//! The reference engines, on the CPU: patch the model, run all of it, compare.
//!
//! They share no shortcut with the GPU engines, which is what makes them a check.

mod network;

pub use network::NetworkEngine;
