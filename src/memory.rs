//! The memory that this process may still take. Large needs are checked against it first, because an allocation that
//! fails aborts the process, and one beyond a cgroup's limit gets it killed.

use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering};

use indicatif::HumanBytes;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::error::{Error, Result};

/// The bytes that are kept free for allocations that are not checked.
const MARGIN: usize = 64 << 20;
/// Asking the system for its free memory takes time, so small requests may add up to this many bytes before it is asked
/// again.
pub const SMALL_NEED: usize = 16 << 20;

/// The bytes that [`require`] has granted since it last asked the system.
static GRANTED_UNSEEN: AtomicUsize = AtomicUsize::new(0);

/// The memory that is left under the tightest limit.
#[derive(Clone, Copy, Debug)]
pub struct FreeMemory {
    pub bytes: usize,
    /// The words that name the tightest limit in a message, as in "1 GiB is free on this machine".
    limit: &'static str,
}

impl FreeMemory {
    /// The free memory of a system that reports no limit.
    pub const UNLIMITED: Self = Self { bytes: usize::MAX, limit: "" };

    /// The least of what the machine, the process's cgroup and `ulimit -v` leave.
    pub fn now() -> Self {
        let (Ok(mut system), Ok(id)) = (System::new(), sysinfo::get_current_pid()) else { return Self::UNLIMITED };
        system.refresh_memory();
        let own_memory = ProcessRefreshKind::nothing().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, own_memory);
        let process = system.process(id);
        let machine = (system.total_memory() > 0).then(|| system.available_memory() + system.free_swap());
        // A cgroup's own figure for free memory counts cached files as taken, though the kernel gives those up first.
        let cgroup = process.and_then(|it| it.cgroup_limits()).filter(|it| it.total_memory < system.total_memory());
        let cgroup = cgroup.map(|it| it.total_memory.saturating_sub(it.rss));
        let addresses = address_space_limit().zip(process).map(|(most, it)| most.saturating_sub(it.virtual_memory()));
        let limits =
            [(machine, "on this machine"), (cgroup, "in this container or job"), (addresses, "under `ulimit -v`")];
        let known = limits.into_iter().filter_map(|(bytes, limit)| {
            Some(Self { bytes: usize::try_from(bytes?).unwrap_or(usize::MAX).saturating_sub(MARGIN), limit })
        });
        known.min_by_key(|free| free.bytes).unwrap_or(Self::UNLIMITED)
    }

    /// Like [`Self::now`], but returns no limit without asking the system if `wanted` is below [`SMALL_NEED`].
    pub fn for_wish(wanted: usize) -> Self {
        if wanted < SMALL_NEED { Self::UNLIMITED } else { Self::now() }
    }

    /// The memory that is left once `work` has taken `bytes`. If they are not free, the error ends with `advice`, which
    /// says how to need less.
    pub fn take(self, bytes: usize, work: impl Display, advice: &str) -> Result<Self> {
        let refusal = || {
            let [needed, free] = [bytes, self.bytes].map(|bytes| HumanBytes(bytes as u64));
            Error::OutOfMemory(format!("{work} needs {needed} of memory, and {free} is free {}; {advice}", self.limit))
        };
        Ok(Self { bytes: self.bytes.checked_sub(bytes).ok_or_else(refusal)?, ..self })
    }

    /// A fixed number of free `bytes`, for tests.
    #[cfg(test)]
    pub fn of(bytes: usize) -> Self {
        Self { bytes, limit: "in this test" }
    }
}

/// The advice for a need that no flag lowers.
pub const ALLOW_MORE: &str = "allow the process more memory";

/// Refuses `work` unless the `bytes` that it is about to allocate are free. Small needs cost next to no time.
pub fn require(bytes: usize, work: impl Display, advice: &str) -> Result<()> {
    if bytes < SMALL_NEED && GRANTED_UNSEEN.fetch_add(bytes, Ordering::Relaxed) < SMALL_NEED {
        return Ok(());
    }
    FreeMemory::now().take(bytes, work, advice)?;
    GRANTED_UNSEEN.store(0, Ordering::Relaxed);
    Ok(())
}

/// [`require`] for a reader of models, whose errors are bare causes.
pub fn require_to_load(bytes: usize) -> Result<(), String> {
    require(bytes, "loading it", ALLOW_MORE).map_err(|error| error.to_string())
}

/// Returns freed memory to the system. glibc keeps it for the threads that freed it, where no others can use it.
pub fn release_freed() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// The bytes of address space that `ulimit -v` allows, if it sets a limit. Only Linux is known to enforce it.
pub fn address_space_limit() -> Option<u64> {
    #[cfg(target_os = "linux")]
    return rlimit::Resource::AS.get_soft().ok().filter(|&bytes| bytes != rlimit::INFINITY);
    #[cfg(not(target_os = "linux"))]
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_need_beyond_any_machine_is_refused_with_its_size_and_the_advice() {
        let error = require(usize::MAX / 2, "the work", "lower --size").unwrap_err();
        let Error::OutOfMemory(message) = &error else { panic!("{error}") };
        assert!(message.starts_with("the work needs 8.00 EiB of memory, and ") && message.ends_with("; lower --size"));
        require(SMALL_NEED, "the work", "").unwrap();
    }
}
