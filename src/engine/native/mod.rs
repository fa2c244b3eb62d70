//! The fast engines for a machine with no GPU: vector instructions that are chosen at run time, on all cores.

mod network;

pub use network::{NetworkEngine, instructions};
