//! `bitstorm._native`: the calls of `bitstorm::embedding`, without the GIL and with errors as exceptions.

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bitstorm::embedding::{self, Answer, Contents, Monitor, OwnRule, Progress, Request};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyByteArray;

pyo3::create_exception!(
    bitstorm,
    Error,
    PyException,
    "Something could not be done. The message is the command line's."
);

pyo3::create_exception!(
    bitstorm,
    FileError,
    Error,
    "A file could not be read or written, or holds something unusable."
);
pyo3::create_exception!(bitstorm, UsageError, Error, "The settings are wrong in themselves, whatever the files hold.");
pyo3::create_exception!(
    bitstorm,
    InvalidError,
    Error,
    "The model, the inputs and the settings do not fit together, or the results cannot be trusted."
);
pyo3::create_exception!(bitstorm, DeviceError, Error, "The device is missing, was lost or gave wrong results.");
pyo3::create_exception!(bitstorm, OutOfMemoryError, Error, "The work needs more memory than it can have.");

/// The Python exception for an error of the library.
fn exception(error: &bitstorm::Error) -> PyErr {
    let message = error.to_string();
    match error {
        bitstorm::Error::File { .. } => FileError::new_err(message),
        bitstorm::Error::Usage(_) => UsageError::new_err(message),
        bitstorm::Error::Invalid(_) => InvalidError::new_err(message),
        bitstorm::Error::Device(_) => DeviceError::new_err(message),
        bitstorm::Error::OutOfDeviceMemory | bitstorm::Error::OutOfMemory(_) => OutOfMemoryError::new_err(message),
        _ => Error::new_err(message),
    }
}

type Settings = Vec<(String, OsString)>;
/// The setting, the name and the bytes of each file that exists only in memory.
type InMemory = Vec<(String, String, PyBackedBytes)>;

fn borrowed(contents: &InMemory) -> Vec<Contents<'_>> {
    contents.iter().map(|(setting, name, bytes)| Contents { setting, name, bytes }).collect()
}

/// The progress, messages and stop request that a running call shares with its caller's thread.
#[pyclass(frozen)]
#[derive(Default)]
struct Watch {
    stop: AtomicBool,
    will_report: AtomicBool,
    progress: Mutex<Option<Progress>>,
    /// Each message that has not been fetched, and whether it is a warning.
    messages: Mutex<Vec<(bool, String)>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[pymethods]
impl Watch {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    /// The progress: the noun for what is counted, the number done, the total, the share of the cost that is done, and
    /// the seconds left.
    fn state(&self) -> Option<(&'static str, u64, u64, f64, Option<f64>)> {
        locked(&self.progress)
            .map(|now| (now.noun, now.done, now.total, now.share, now.left.map(|left| left.as_secs_f64())))
    }

    /// The Unsafe rate so far, and the ends of its interval.
    fn unsafe_rate(&self) -> Option<(f64, f64, f64)> {
        let rate = (*locked(&self.progress))?.unsafe_rate?;
        Some((rate.estimate?, rate.low?, rate.high?))
    }

    /// Whether a stop is followed by writing results.
    fn will_report(&self) -> bool {
        self.will_report.load(Ordering::Relaxed)
    }

    fn take_messages(&self) -> Vec<(bool, String)> {
        std::mem::take(&mut locked(&self.messages))
    }
}

impl Monitor for Watch {
    fn warn(&self, message: &str) {
        locked(&self.messages).push((true, message.to_owned()));
    }

    fn note(&self, message: &str) {
        locked(&self.messages).push((false, message.to_owned()));
    }

    fn progress(&self, progress: Option<Progress>) {
        *locked(&self.progress) = progress;
    }

    fn will_report_when_stopped(&self) {
        self.will_report.store(true, Ordering::Relaxed);
    }

    fn stop_requested(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

/// The stack size of a main thread on Linux. In a forked process, a whole call runs on a pool's thread.
const STACK_BYTES: usize = 8 << 20;

/// The id of the process that made the first call, and so holds the threads of rayon's global pool.
static FIRST_CALLER: AtomicU32 = AtomicU32::new(0);

/// Whether this process is a fork of one that has made a call. A fork inherits the global pool without its threads.
fn is_forked() -> bool {
    let this = std::process::id();
    FIRST_CALLER.compare_exchange(0, this, Ordering::Relaxed, Ordering::Relaxed).is_err_and(|first| first != this)
}

/// Runs `work` so that its parallel loops find threads. In a fork, only the calling thread gets a pool: work that the
/// library hands to a thread of its own must use no parallel loop.
fn with_threads<T: Send>(work: impl FnOnce() -> bitstorm::Result<T> + Send) -> PyResult<T> {
    if !is_forked() {
        return work().map_err(|error| exception(&error));
    }
    let pool = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build();
    let pool = pool.map_err(|cause| Error::new_err(format!("the threads could not be started ({cause})")))?;
    pool.install(|| work().map_err(|error| exception(&error)))
}

/// Runs `work` without the GIL. A panic would otherwise become an exception that `except Exception` does not catch.
fn detached<T: Send>(python: Python<'_>, work: impl FnOnce() -> bitstorm::Result<T> + Send) -> PyResult<T> {
    python.detach(|| catch_unwind(AssertUnwindSafe(|| with_threads(work)))).unwrap_or_else(|_| {
        Err(Error::new_err("bitstorm has met a fault of its own; please report it with the message above"))
    })
}

/// The rule that calls `judge` with the bytes of the golden and the faulty outputs and the number of trials. It returns
/// a byte for each trial, or `None` to stop the command.
fn own_rule(judge: Py<PyAny>) -> OwnRule {
    Arc::new(move |golden, faulty, trials| {
        Python::attach(|python| {
            let bytes = |floats: &[f32]| {
                PyByteArray::new_with(python, size_of_val(floats), |bytes| {
                    bytes.as_chunks_mut().0.iter_mut().zip(floats).for_each(|(to, float)| *to = float.to_ne_bytes());
                    Ok(())
                })
            };
            let verdicts = judge.call1(python, (bytes(golden)?, bytes(faulty)?, trials))?;
            verdicts.extract::<Option<Vec<u8>>>(python)
        })
        .map_err(|error| bitstorm::Error::Invalid(format!("the rule could not be called: {error}")))?
        .map(|verdicts| verdicts.into_iter().map(|verdict| verdict != 0).collect())
        .ok_or(bitstorm::Error::Interrupted)
    })
}

#[pyfunction]
fn carry_out(
    python: Python<'_>,
    command: &str,
    settings: Settings,
    contents: InMemory,
    keep_in: Option<PathBuf>,
    judge: Option<Py<PyAny>>,
    watch: &Watch,
) -> PyResult<Answer> {
    let (contents, rule) = (&borrowed(&contents), judge.map(own_rule));
    let request = Request { command, settings: &settings, contents, keep_in: keep_in.as_deref(), rule: rule.as_ref() };
    detached(python, || embedding::carry_out(&request, watch))
}

#[pyfunction]
fn keep_copies(python: Python<'_>, folder: PathBuf, contents: InMemory) -> PyResult<()> {
    detached(python, || embedding::keep_copies(&folder, &borrowed(&contents)))
}

#[pyfunction]
fn inspect(python: Python<'_>, model: PathBuf, settings: Settings) -> PyResult<String> {
    detached(python, || embedding::inspect(&model, &settings))
}

#[pyfunction]
fn masks(python: Python<'_>, tensors: &str, settings: Settings) -> PyResult<Vec<(String, Vec<u32>)>> {
    detached(python, || embedding::masks(tensors, &settings))
}

#[pyfunction]
fn devices(python: Python<'_>) -> PyResult<String> {
    detached(python, embedding::devices)
}

#[pyfunction]
fn report(python: Python<'_>, folders: Vec<PathBuf>, out: PathBuf) -> PyResult<()> {
    detached(python, || embedding::report(&folders, &out).map(drop))
}

#[pyfunction]
fn command_line(python: Python<'_>, arguments: Vec<OsString>) -> u8 {
    python.detach(|| embedding::command_line(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    use super::{
        DeviceError, Error, FileError, InvalidError, OutOfMemoryError, UsageError, Watch, carry_out, command_line,
        devices, inspect, keep_copies, masks, report,
    };
}
