//! How long work speaks to whoever started it, since the library itself never prints.

use std::time::{Duration, Instant};

use crate::engine::Watch;
use crate::error::{Error, Result};

/// Hears of warnings and progress, and can stop the work.
pub trait Monitor: Sync {
    /// Something that may make the results mean less than they seem to.
    fn warn(&self, message: &str);

    /// Something worth knowing that is no cause for worry.
    fn note(&self, _message: &str) {}

    /// How far the work is; `None` once it has ended.
    fn progress(&self, _progress: Option<Progress>) {}

    /// Whether the work should stop as soon as it can.
    fn stop_requested(&self) -> bool {
        false
    }

    /// Fails with [`Error::Interrupted`] if the work should stop.
    fn check(&self) -> Result<()> {
        if self.stop_requested() { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// Keeps the warnings.
impl Monitor for std::sync::Mutex<Vec<String>> {
    fn warn(&self, message: &str) {
        self.lock().unwrap_or_else(std::sync::PoisonError::into_inner).push(message.to_owned());
    }
}

/// How far some work is.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// What is counted, in the plural.
    pub noun: &'static str,
    pub done: u64,
    pub total: u64,
    pub per_second: f64,
    /// The share of the expected cost that is behind us.
    pub share: f64,
    pub left: Option<Duration>,
}

impl Progress {
    /// Of units that all cost the same.
    pub fn even(noun: &'static str, done: u64, total: u64, started: Instant) -> Self {
        let (share, seconds) = (done as f64 / total as f64, started.elapsed().as_secs_f64());
        let left = Duration::try_from_secs_f64(seconds * (1.0 - share) / share).ok();
        Self { noun, done, total, per_second: done as f64 / seconds, share, left }
    }
}

/// Lets a monitor stop an engine's work, without showing its progress.
pub struct StopOnly<'a>(pub &'a dyn Monitor);

impl Watch for StopOnly<'_> {
    fn advance(&self, _trials: u64) -> Result<()> {
        self.0.check()
    }
}
