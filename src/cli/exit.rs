//! How the process ends.

/// The exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    WrongUsage = 2,
    GateFailed = 3,
    /// The samples cannot tell whether the model is within its limit of the baseline.
    Undecided = 4,
    Interrupted = 130,
}
