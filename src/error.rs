//! The library's one error type.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A result whose error is only a cause, to which the caller adds the file and the position in it.
pub(crate) type Built<T> = Result<T, String>;

/// Why something could not be done. The message names the file, the place and, where there is one, the fix.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written, or holds something that we cannot use.
    #[error("{}: {cause}", path.display())]
    File {
        /// The path of the file.
        path: PathBuf,
        /// What is wrong with the file.
        cause: String,
    },
    /// The settings are wrong in themselves, whatever the files hold.
    #[error("{0}")]
    Usage(String),
    /// The model, the inputs and the settings do not fit together, or the results cannot be trusted.
    #[error("{0}")]
    Invalid(String),
    /// The device is missing, was lost or gave wrong results.
    #[error("{0}")]
    Device(String),
    /// The work needs more memory than the process may have. It was refused before it took that memory.
    #[error("{0}")]
    OutOfMemory(String),
    /// The device has no room for the work.
    #[error("the device is out of memory")]
    OutOfDeviceMemory,
    /// The work was stopped on request.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub(crate) fn file(path: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::File { path: path.as_ref().to_owned(), cause: cause.to_string() }
    }
}
