//! Writes result files so that they are never overwritten without `--overwrite`, and never seen half written.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::error::{Error, Result};

pub const SUMMARY: &str = "summary.json";
pub const JOURNAL: &str = "journal.bin";
/// The subfolder in which a protected campaign keeps the same campaign with no protection.
pub const UNPROTECTED: &str = "unprotected";

/// The names of the result files. A folder with any of them holds results.
const RESULTS: &[&str] = &[
    SUMMARY,
    "faults.csv",
    "tensors.csv",
    "fmeda.csv",
    "regressions.csv",
    "sweep.csv",
    "observers.csv",
    "map.npz",
    "channels.csv",
    "predicted.csv",
    "critical.csv",
    "bits.csv",
    "cells.csv",
    "test-inputs.csv",
    "report.html",
];

/// Makes `folder` ready for a command that keeps no journal. Results in it are refused, or removed if `overwrite`.
pub fn claim(folder: &Path, overwrite: bool) -> Result<()> {
    create_folder(folder)?;
    let journal = folder.join(JOURNAL);
    if !overwrite {
        refuse_results(folder)?;
        if journal.exists() {
            return Err(occupied(folder, JOURNAL));
        }
    } else if let Ok(file) = File::options().write(true).open(&journal) {
        lock(file.try_lock(), folder)?;
        fs::remove_file(&journal).map_err(|cause| Error::file(&journal, cause))?;
    }
    tempfile::tempfile_in(folder).map_err(|cause| unwritable(folder, cause))?;
    remove_results(folder)
}

/// Refuses to put results into `folder` if that would replace or remove the file at `path`, which `flag` reads.
pub fn spare(folder: &Path, flag: &str, path: &Path) -> Result<()> {
    let is_array = [".golden.npy", ".faulty.npy"].iter().any(|ending| path.to_string_lossy().ends_with(ending));
    let arrays = ["last", "sample"].map(|name| folder.join(name).join(path.file_name().unwrap_or_default()));
    let mut written =
        RESULTS.iter().chain([&JOURNAL]).map(|name| folder.join(name)).chain(arrays.into_iter().filter(|_| is_array));
    if written.any(|written| is_same(&written, path)) {
        let cause = format!(
            "{flag} reads this file, and the results would replace it; copy it elsewhere, or choose another --out"
        );
        return Err(Error::file(path, cause));
    }
    Ok(())
}

/// Whether both paths lead to one file or folder that exists.
pub fn is_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

pub fn create_folder(folder: &Path) -> Result<()> {
    if folder.is_file() {
        return Err(Error::file(folder, "is a file, but --out must name a folder"));
    }
    fs::create_dir_all(folder).map_err(|cause| unwritable(folder, cause))
}

pub fn unwritable(path: &Path, cause: io::Error) -> Error {
    Error::file(path, format!("cannot be written: {cause}"))
}

/// Interprets an `attempt` to lock a journal. Returns whether the lock is held, since some network file systems have no
/// locks. Fails if another process holds it.
pub fn lock(attempt: Result<(), fs::TryLockError>, folder: &Path) -> Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(fs::TryLockError::Error(_)) => Ok(false),
        Err(fs::TryLockError::WouldBlock) => Err(Error::file(
            folder,
            "is in use by another bitstorm process; wait for it to end, or give each its own --out",
        )),
    }
}

/// Fails if `folder` holds results. A dry run's summary does not count as results.
pub fn refuse_results(folder: &Path) -> Result<()> {
    let is_plan =
        |name: &str| name == SUMMARY && read_summary(folder).is_some_and(|summary| summary["dry_run"] == true);
    let found = RESULTS.iter().find(|name| folder.join(name).exists() && !is_plan(name));
    found.map_or(Ok(()), |name| Err(occupied(folder, name)))
}

/// The summary in `folder`, if there is one; null if it is not JSON.
pub fn read_summary(folder: &Path) -> Option<serde_json::Value> {
    fs::read(folder.join(SUMMARY)).ok().map(|text| serde_json::from_slice(&text).unwrap_or_default())
}

fn occupied(folder: &Path, name: &str) -> Error {
    Error::file(folder, format!("already holds results ({name}); choose another --out, or add --overwrite"))
}

pub fn remove_results(folder: &Path) -> Result<()> {
    for path in RESULTS.iter().map(|name| folder.join(name)).filter(|path| path.exists()) {
        fs::remove_file(&path).map_err(|cause| unwritable(&path, cause))?;
    }
    Ok(())
}

/// A file that appears under its name only once it is whole.
pub struct AtomicFile {
    path: PathBuf,
    partial: PathBuf,
    file: BufWriter<File>,
}

impl AtomicFile {
    pub fn create(path: &Path) -> Result<Self> {
        // The temporary name is fixed, so that the next attempt replaces what a killed process left.
        let partial = path.with_added_extension("partial");
        let file = File::create(&partial).map_err(|cause| unwritable(path, cause))?;
        Ok(Self { path: path.to_owned(), partial, file: BufWriter::new(file) })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(|cause| unwritable(&self.path, cause))
    }

    /// The file, for a writer that seeks in it.
    pub fn writer(&mut self) -> &mut BufWriter<File> {
        &mut self.file
    }

    pub fn commit(mut self) -> Result<()> {
        let stored = self.file.flush().and_then(|()| self.file.get_ref().sync_data());
        stored.and_then(|()| fs::rename(&self.partial, &self.path)).map_err(|cause| unwritable(&self.path, cause))
    }
}

impl Drop for AtomicFile {
    fn drop(&mut self) {
        // Removing fails after a commit, which has renamed the file, so the error is ignored.
        let _ = fs::remove_file(&self.partial);
    }
}

/// Replaces the file at `path` in one step.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    file.write(bytes)?;
    file.commit()
}

/// Writes `summary.json` in `folder`.
pub fn write_summary(folder: &Path, summary: &impl Serialize) -> Result<()> {
    let path = folder.join(SUMMARY);
    let json = super::json::text(summary).map_err(|cause| Error::file(&path, cause))?;
    write(&path, &json)
}
