//! How long work speaks to whoever started it, since the library itself never prints.

use std::time::Duration;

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

/// Lets a monitor stop an engine's work, without showing its progress.
pub struct StopOnly<'a>(pub &'a dyn Monitor);

impl Watch for StopOnly<'_> {
    fn advance(&self, _trials: u64) -> Result<()> {
        self.0.check()
    }
}
