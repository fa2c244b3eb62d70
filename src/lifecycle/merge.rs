//! Joins the journals of a campaign's shards.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::header::Header;
use super::invocation::Books;
use super::job::Accumulator;
use super::journal::Journal;
use super::store::Store;
use crate::error::{Error, Result};
use crate::model::Task;
use crate::monitor::Monitor;
use crate::results::files;
use crate::settings::{OutputSettings, Shard};

/// How many missing shards a message lists.
const NAMED: usize = 40;

/// The journals of all shards of one campaign, each finished and present exactly once.
pub struct Shards {
    /// The header of the whole campaign.
    pub header: Header,
    journals: Vec<Journal>,
}

impl Shards {
    pub fn read(folders: &[PathBuf]) -> Result<Self> {
        let mut shards: BTreeMap<u32, (&Path, Journal)> = BTreeMap::new();
        let mut first: Option<(&Path, Header)> = None;
        let mut unfinished = Vec::new();
        for folder in folders {
            let (header, journal) = read_journal(folder)?;
            let (first_folder, first) = first.get_or_insert_with(|| (folder, header.clone()));
            let mut differences = header.differences(first, "there");
            differences.extend(header.rule_conflict(first, "there"));
            first.join(&header);
            if header.shard.count != first.shard.count {
                differences.push(format!("it is shard {}, but {} is there", header.shard, first.shard));
            }
            if !differences.is_empty() {
                let (other, differences) = (first_folder.display(), differences.join("; "));
                return Err(Error::file(folder, format!("holds a different campaign than {other}: {differences}")));
            }
            if !journal.is_finished(&header) {
                unfinished.push(format!("{} (shard {})", folder.display(), header.shard));
            }
            if let Some((twin, _)) = shards.insert(header.shard.index, (folder, journal)) {
                let cause = format!("shard {} is given twice, here and in {}", header.shard, twin.display());
                return Err(Error::file(folder, cause));
            }
        }
        let (_, mut header) = first.ok_or_else(|| Error::Usage("name the folders of the shards to merge".into()))?;
        let count = std::mem::replace(&mut header.shard, Shard::WHOLE).count;
        let mut problems = Vec::new();
        let absent = count as usize - shards.len();
        if absent > 0 {
            let missing = (0..count).filter(|index| !shards.contains_key(index)).take(NAMED);
            let missing: Vec<String> = missing.map(|index| Shard { index, count }.to_string()).collect();
            let more = if absent > NAMED { format!(" and {} more", absent - NAMED) } else { String::new() };
            problems.push(format!("missing shards: {}{more}", missing.join(", ")));
        }
        if !unfinished.is_empty() {
            problems.push(format!("unfinished or damaged: {}", unfinished.join(", ")));
        }
        if !problems.is_empty() {
            return Err(Error::Invalid(format!("{}. Run or resume them, then merge again", problems.join("; "))));
        }
        Ok(Self { header, journals: shards.into_values().map(|(_, journal)| journal).collect() })
    }

    /// Takes the `task` that the user has named, if any, as confirming the one that the shards were run with.
    pub fn confirming(mut self, task: Option<Task>) -> Result<Self> {
        match task.zip(self.header.task()) {
            Some((given, own)) if given != own => {
                return Err(Error::Usage(format!("--task {given}: these shards were judged as {own}; run them again")));
            }
            Some((given, _)) => self.header.confirm(given),
            None => {}
        }
        Ok(self)
    }

    /// Writes the whole campaign's journal and results into `out`.
    pub fn merge<L: Accumulator>(self, out: &Path, overwrite: bool, monitor: &dyn Monitor) -> Result<L::Summary> {
        Books::<L>::read(self.join(out, overwrite, monitor)?, None)?.finish(None, monitor)
    }

    /// Puts the whole campaign's journal into `out`, unless it is there already.
    fn join(self, out: &Path, overwrite: bool, monitor: &dyn Monitor) -> Result<Store> {
        let target = out.join(files::JOURNAL).canonicalize().ok();
        if self.journals.iter().any(|journal| journal.path().canonicalize().ok() == target) {
            return Err(Error::Usage(format!("--out {} is one of the shards; choose a new folder", out.display())));
        }
        let open = |overwrite| {
            let options = OutputSettings { out: Some(out.to_owned()), overwrite, ..OutputSettings::default() };
            Store::open(&options, self.header.clone(), Instant::now(), monitor)
        };
        let mut store = open(overwrite)?;
        if store.is_finished() {
            store.begin(&self.header.context)?;
            return Ok(store);
        }
        if store.journal.header.is_some() {
            // `out` holds a part of this same campaign, as a killed merge leaves it. The shards hold all of that part,
            // so it is overwritten.
            drop(store);
            store = open(true)?;
        }
        store.begin(&self.header.context)?;
        for journal in &self.journals {
            monitor.check()?;
            store.journal.add_all(journal)?;
        }
        store.journal.sync()?;
        Ok(store)
    }
}

fn read_journal(folder: &Path) -> Result<(Header, Journal)> {
    let path = folder.join(files::JOURNAL);
    let file = File::open(&path);
    let file = file.map_err(|cause| Error::file(&path, format!("{cause}; name the --out folders of the shards")))?;
    files::lock(file.try_lock_shared(), folder)?;
    let (journal, _) = Journal::read(file, &path)?;
    let header = journal.header.clone().ok_or_else(|| Error::file(&path, "holds nothing; run this shard again"))?;
    Ok((header, journal))
}
