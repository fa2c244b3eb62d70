//! A model, its faulty copies and the tensors that are watched: what built-in and custom observers both look at.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use super::ObserveOptions;
use super::copies::Copies;
use super::stored::{self, StoredSums};
use crate::campaign::{Monitor, Progress, Subject};
use crate::engine::{Engine, Sighting, Watch};
use crate::error::{Error, Result};
use crate::fault::site::{self, Site};
use crate::fault::{Corruption, Place};
use crate::model::Model;
use crate::model::tensor::Tensor;
use crate::outcome::Comparison;

pub struct Scene {
    pub subject: Subject,
    pub copies: Copies,
    /// In the order in which an inference meets them.
    pub watched: Vec<Site>,
}

/// One version of one watched tensor.
pub struct Version<'a> {
    /// A position in [`Scene::watched`].
    pub site: usize,
    pub copy: u64,
    /// Zero for a stored tensor that all inputs share.
    pub input: usize,
    pub values: Values<'a>,
}

pub enum Values<'a> {
    Computed { golden: &'a [f32], faulty: &'a [f32] },
    Stored { golden: &'a Tensor, changes: &'a [(usize, f32)] },
}

/// Sees every version of every watched tensor once, in no fixed order.
pub type Viewer<'a> = &'a mut dyn FnMut(Version<'_>);

impl Scene {
    pub fn load(options: &ObserveOptions, monitor: &dyn Monitor) -> Result<Self> {
        let load = if options.dry_run { Subject::load_for_dry_run } else { Subject::load };
        let subject = load(&options.subject, &|all| Copies::aim(options, all), monitor)?;
        let mut sites = subject.sites();
        let copies = Copies::new(options, &subject.model, &sites)?;
        if matches!(subject.model, Model::Forest(_)) {
            sites.retain(|site| matches!(site.place, Place::Stored(_)));
        }
        Ok(Self { watched: matching(sites, &options.watch)?, subject, copies })
    }

    /// How many versions of `site` each copy has.
    pub fn reads(&self, site: &Site) -> usize {
        self.copies.reads(site.place, self.subject.dataset.len())
    }

    /// Compares each watched tensor with golden over all copies, and does `after_batch` as it goes.
    pub fn compare(
        &self,
        engine: &mut dyn Engine,
        mut viewer: Option<Viewer<'_>>,
        mut after_batch: impl FnMut(&mut dyn Engine, &[Corruption]) -> Result<()>,
        monitor: &dyn Monitor,
    ) -> Result<Vec<Comparison>> {
        let (mut computed, mut values, mut stored) = (Vec::new(), Vec::new(), Vec::new());
        for (position, site) in self.watched.iter().enumerate() {
            match site.place {
                Place::Stored(id) => stored.push((position, StoredSums::new(&self.subject.model.tensors()[id.0]))),
                Place::Value(value) => {
                    computed.push(position);
                    values.push(value);
                }
            }
        }
        let mut totals = vec![Comparison::default(); self.watched.len()];
        let meter = Meter::new(self.copies.count().saturating_mul(self.subject.dataset.len() as u64), monitor);
        let mut first = 0;
        for batch in self.copies.batches() {
            for (position, sums) in &mut stored {
                self.compare_stored(*position, sums, (first..).zip(&batch), &mut viewer, monitor)?;
            }
            if values.is_empty() {
                meter.advance((batch.len() * self.subject.dataset.len()) as u64)?;
            } else {
                let has_viewer = viewer.is_some();
                let mut sink = |Sighting { value, copy, input, golden, faulty }: Sighting<'_>| {
                    let site = values.iter().position(|&watched| watched == value).map(|which| computed[which]);
                    if let Some((site, viewer)) = site.zip(viewer.as_mut()) {
                        let values = Values::Computed { golden, faulty };
                        viewer(Version { site, copy: first + copy as u64, input, values });
                    }
                };
                let comparisons = engine.observe(&batch, &values, has_viewer.then_some(&mut sink), &meter)?.comparisons;
                computed.iter().zip(comparisons).for_each(|(&position, part)| totals[position].merge(&part));
            }
            after_batch(engine, &batch)?;
            first += batch.len() as u64;
        }
        stored.into_iter().for_each(|(position, sums)| totals[position] = sums.finish());
        Ok(totals)
    }

    fn compare_stored<'a>(
        &self,
        position: usize,
        sums: &mut StoredSums<'_>,
        copies: impl Iterator<Item = (u64, &'a Corruption)>,
        viewer: &mut Option<Viewer<'_>>,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        let (site, golden) = (&self.watched[position], sums.tensor);
        let reads = self.reads(site);
        for (copy, corruption) in copies {
            for input in 0..reads {
                monitor.check()?;
                let changes = &stored::changes(golden, corruption.masks(site.place, input));
                sums.add(changes);
                if let Some(viewer) = viewer {
                    viewer(Version { site: position, copy, input, values: Values::Stored { golden, changes } });
                }
            }
        }
        Ok(())
    }
}

/// The sites that any of `patterns` fits, or all if there are none.
fn matching(mut sites: Vec<Site>, patterns: &[String]) -> Result<Vec<Site>> {
    let matchers: Vec<_> = patterns.iter().map(|pattern| site::matcher(pattern)).collect();
    for (pattern, matches) in patterns.iter().zip(&matchers) {
        if !sites.iter().any(|site| matches(&site.name)) {
            let nearest = sites.iter().min_by_key(|site| strsim::levenshtein(&site.name, pattern));
            let hint = nearest.map(|site| format!("; the nearest is {}", site.name)).unwrap_or_default();
            let cause = format!("--watch {pattern}: no tensor has such a name{hint} (`bitstorm inspect` lists them)");
            return Err(Error::Usage(cause));
        }
    }
    sites.retain(|site| patterns.is_empty() || matchers.iter().any(|matches| matches(&site.name)));
    Ok(sites)
}

/// Shows progress for as long as it lives. An observed trial costs about the same wherever its fault is.
struct Meter<'a> {
    monitor: &'a dyn Monitor,
    started: Instant,
    done: AtomicU64,
    total: u64,
}

impl<'a> Meter<'a> {
    fn new(total: u64, monitor: &'a dyn Monitor) -> Self {
        Self { monitor, started: Instant::now(), done: AtomicU64::new(0), total }
    }
}

impl Watch for Meter<'_> {
    fn advance(&self, trials: u64) -> Result<()> {
        let done = self.done.fetch_add(trials, Ordering::Relaxed) + trials;
        self.monitor.progress(Some(Progress::even("trials", done, self.total, self.started)));
        self.monitor.check()
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.monitor.progress(None);
    }
}
