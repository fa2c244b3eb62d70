//! Dispatches that are ready to be timed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::device::{Buffer, Device};
use super::kernel::{Dispatch, Kernel};
use super::params::{Params, params};
use crate::error::Result;

params! { struct PeakParams { turns: u32, factor: f32 } }

/// One dispatch with its buffers, which can be run again and again.
pub struct Probe {
    pub device: Arc<Device>,
    pub dispatch: Dispatch<Buffer>,
    /// The number of multiply-adds in one run, or zero for a kernel that has almost none.
    pub products: u64,
    /// The number of elements that one run reads or writes, whichever are more.
    pub elements: u64,
}

impl Probe {
    /// A probe of arithmetic alone, enough of it to keep `device` busy for a moment.
    pub fn peak(device: &Arc<Device>) -> Result<Self> {
        const TURNS: u32 = 1024;
        const PRODUCTS_PER_TURN: u64 = 192;
        let invocations = if device.info().software { 1 << 13 } else { 1 << 18 };
        let dispatch = Dispatch {
            kernel: Arc::new(Kernel::new("peak", "peak.wgsl", 128)),
            params: Params::of(PeakParams { turns: TURNS, factor: 0.5 }),
            reads: Vec::new(),
            writes: vec![device.buffer(4)?],
            invocations,
        };
        let products = invocations as u64 * u64::from(TURNS) * PRODUCTS_PER_TURN;
        Ok(Self { device: device.clone(), dispatch, products, elements: 0 })
    }

    /// Runs the dispatch `times` times in one submission, and waits.
    pub fn run(&self, times: usize) -> Result<Duration> {
        let started = Instant::now();
        self.device.run(&vec![self.dispatch.borrowed(); times], &[])?;
        Ok(started.elapsed())
    }

    /// The dispatch's multiply-adds per second.
    pub fn rate(&self) -> Result<f64> {
        Ok(self.products as f64 / self.seconds()?)
    }

    /// The seconds of one run, from the best of three submissions that are long enough to hide their own cost.
    pub fn seconds(&self) -> Result<f64> {
        const ENOUGH: Duration = Duration::from_millis(10);
        // The first run may have to compile the kernel.
        self.run(1)?;
        let mut times = 1;
        let mut best = self.run(times)?;
        while best < ENOUGH {
            times *= 4;
            best = self.run(times)?;
        }
        Ok(best.min(self.run(times)?).min(self.run(times)?).as_secs_f64() / times as f64)
    }
}
