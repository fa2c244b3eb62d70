//! Handles Ctrl-C and SIGTERM, so that a job stops cleanly and can be resumed.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::exit::Exit;

/// How long after a signal the work may take to stop by itself. Some work, such as compiling a shader, cannot be
/// interrupted.
const GRACE: Duration = Duration::from_millis(1700);

static STOP: AtomicBool = AtomicBool::new(false);
/// Whether the running job keeps a journal, from which it can be resumed.
pub static CAN_RESUME: AtomicBool = AtomicBool::new(false);

pub fn farewell() -> &'static str {
    match CAN_RESUME.load(Ordering::Relaxed) {
        true => "interrupted; run the same command again, without --overwrite, to resume",
        false => "interrupted",
    }
}

pub fn stop_requested() -> bool {
    STOP.load(Ordering::Relaxed)
}

/// Installs a signal handler that asks the work to stop, and ends the process after [`GRACE`]. The journal survives
/// that.
pub fn install() {
    let handler = move || {
        STOP.store(true, Ordering::Relaxed);
        std::thread::sleep(GRACE);
        let _ = writeln!(std::io::stderr(), "{}", farewell());
        exit_at_once(Exit::Interrupted as i32);
    };
    // Without a handler a signal just ends the process, so a failure to set one loses little.
    keeping_dispositions(|| drop(ctrlc::set_handler(handler)));
}

/// Runs `install` but keeps SIGHUP ignored under `nohup`. Also ignores SIGXFSZ, so that a limit on file size gives an
/// error, as a full disk does.
#[cfg(unix)]
fn keeping_dispositions(install: impl FnOnce()) {
    // SAFETY: ignoring a signal sets no handler, so no code of ours can come to run in a signal's context.
    let ignore = |signal| unsafe { libc::signal(signal, libc::SIG_IGN) };
    ignore(libc::SIGXFSZ);
    let under_nohup = ignore(libc::SIGHUP) == libc::SIG_IGN;
    install();
    if under_nohup {
        ignore(libc::SIGHUP);
    }
}

#[cfg(not(unix))]
fn keeping_dispositions(install: impl FnOnce()) {
    install();
}

/// Ends the process without running exit handlers, since a GPU driver's handler can crash while its other threads still
/// run.
fn exit_at_once(code: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(code) }
}
