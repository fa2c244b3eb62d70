//! The fast engines for a machine with no GPU: vector instructions that are chosen at run time, on all cores.

mod forest;
mod level;
mod network;

use std::sync::Arc;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};
pub use forest::ForestEngine;
pub use network::{
    Draft, KernelRate, LANES, NetworkEngine, Purpose, Writer, arithmetic_peak, instructions, kernel_rates, prediction,
};

/// A pool of this many `threads` for the engines, or of one for each core.
pub fn thread_pool(threads: Option<usize>) -> Result<Arc<ThreadPool>> {
    let refused = |cause| Error::Device(format!("the threads could not be started ({cause}); lower --threads"));
    ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build().map(Arc::new).map_err(refused)
}
