//! The exit statuses of the command line.

/// The exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    WrongUsage = 2,
    GateFailed = 3,
    /// The sample is too small to tell whether the Unsafe rate is within the limit that `--baseline` sets.
    Undecided = 4,
    Interrupted = 130,
}
