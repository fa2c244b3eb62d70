//! A model, its faulty copies and the watched tensors, which built-in and custom observers both use.

use std::collections::HashMap;

use super::copies::FaultyCopies;
use super::stored::{self, StoredSums};
use crate::engine::{Counts, Engine, Request, Sighting, Watch, mixed};
use crate::error::{Error, Result};
use crate::fault::site::{self, Site};
use crate::fault::{Corruption, Place};
use crate::model::Model;
use crate::model::network::ValueId;
use crate::model::tensor::Tensor;
use crate::monitor::Monitor;
use crate::outcome::Comparison;
use crate::settings::ObserveSettings;
use crate::subject::{InMemory, Subject};

pub struct Scene {
    /// The settings, with the defaults that depend on the model filled in.
    pub settings: ObserveSettings,
    pub subject: Subject,
    pub copies: FaultyCopies,
    /// The watched tensors, in the order in which an inference uses them.
    pub watched: Vec<Site>,
    /// For each watched stored tensor, its statistics with no fault. They are reused for every copy in which no fault
    /// changes the tensor.
    untouched: Vec<Comparison>,
}

/// One watched tensor in one faulty copy of the model, on one input.
pub struct Version<'a> {
    /// The tensor's position in [`Scene::watched`].
    pub site: usize,
    pub copy: u64,
    /// The input's index. It is zero for a stored tensor that all inputs share.
    pub input: usize,
    pub values: Values<'a>,
}

pub enum Values<'a> {
    Computed { golden: &'a [f32], faulty: &'a [f32] },
    Stored { golden: &'a Tensor, changes: &'a [(usize, f32)] },
}

/// A callback that is given every version of every watched tensor once, in no fixed order.
pub type Viewer<'a> = &'a mut dyn FnMut(Version<'_>);

impl Scene {
    pub fn load(mut settings: ObserveSettings, memory: InMemory<'_>, monitor: &dyn Monitor) -> Result<Self> {
        let load = if settings.dry_run { Subject::load_for_dry_run } else { Subject::load };
        let mut subject = load(&settings.subject, memory, &|all| FaultyCopies::aim(&settings, all), monitor)?;
        let (copies, mut sites) = (FaultyCopies::new(&mut settings, &mut subject)?, subject.sites());
        sites.retain(|site| site.guards.is_none() && site.place.in_array().is_none());
        sites.retain(|site| match (site.place, &subject.model) {
            (Place::Value(value), Model::Network(network)) => !network.value(value).name.is_empty(),
            (place, _) => matches!(place, Place::Stored(_)),
        });
        let watched = matching(sites, &settings.watch)?;
        let untouched = watched.iter().map(|site| match site.place {
            Place::Stored(id) => stored::untouched(&subject.model.tensors()[id.0]),
            Place::Value(_) | Place::Array(_) => Comparison::default(),
        });
        Ok(Self { untouched: untouched.collect(), watched, settings, subject, copies })
    }

    /// How many versions of the tensor `site` each copy has: one for each input, or one that all inputs share.
    pub fn reads(&self, site: &Site) -> usize {
        self.copies.reads(site.place, self.subject.dataset.len())
    }

    /// Runs one batch of `copies`, which are numbered from `first`, and compares each watched tensor with golden.
    pub fn compare(
        &self,
        engine: &mut dyn Engine,
        first: u64,
        copies: &[Corruption],
        mut viewer: Option<Viewer<'_>>,
        watch: &dyn Watch,
    ) -> Result<Counts> {
        let (mut comparisons, mut values) = (vec![Comparison::default(); self.watched.len()], Vec::new());
        let mut positions: HashMap<ValueId, usize> = HashMap::new();
        let decoded: Vec<Corruption> =
            copies.iter().map(|copy| self.subject.protection.memory.read(copy).left).collect();
        for (position, site) in self.watched.iter().enumerate() {
            let golden = match site.place {
                Place::Stored(id) => &self.subject.model.tensors()[id.0],
                Place::Value(value) => {
                    positions.insert(value, position);
                    values.push(value);
                    continue;
                }
                Place::Array(_) => unreachable!("an array's registers are not watched"),
            };
            let (mut sums, reads) = (StoredSums::new(golden), self.reads(site));
            for (copy, corruption) in (first..).zip(&decoded) {
                for input in 0..reads {
                    let changes = &stored::changes(golden, corruption.masks(site.place, input));
                    // Check for an interrupt, since finding changes can take long. Skip the check for unchanged
                    // tensors, which under a single fault are nearly all.
                    if !changes.is_empty() {
                        watch.advance(0)?;
                    }
                    sums.add(changes);
                    if let Some(viewer) = &mut viewer {
                        viewer(Version { site: position, copy, input, values: Values::Stored { golden, changes } });
                    }
                }
            }
            comparisons[position] = sums.finish(&self.untouched[position]);
        }
        if values.is_empty() {
            // No computed tensor is watched, so single faults can run with the engine's shortcuts, which skip tensors.
            let mut counts = match self.copies.place_of_copy(first) {
                Some(place) => mixed::run(engine, place, Request::copies(copies), watch)?,
                None => engine.run(Request::copies(copies), watch)?,
            };
            counts.comparisons = comparisons;
            return Ok(counts);
        }
        let positions = &positions;
        let mut sink = viewer.map(|viewer| {
            move |Sighting { value, copy, input, golden, faulty }: Sighting<'_>| {
                let values = Values::Computed { golden, faulty };
                viewer(Version { site: positions[&value], copy: first + copy as u64, input, values });
            }
        });
        let mut counts =
            engine.run(Request::copies(copies).observing(&values, sink.as_mut().map(|sink| sink as _)), watch)?;
        values.iter().zip(counts.comparisons).for_each(|(value, found)| comparisons[positions[value]] = found);
        counts.comparisons = comparisons;
        Ok(counts)
    }
}

/// The tensors among `sites` whose names match any of `patterns`, or all of them if there are no patterns.
fn matching(mut sites: Vec<Site>, patterns: &[String]) -> Result<Vec<Site>> {
    let patterns = site::rejoined("--watch", patterns, &sites)?;
    let matchers: Vec<_> = patterns.iter().map(|pattern| site::matcher(pattern)).collect();
    for (pattern, matches) in patterns.iter().zip(&matchers) {
        if !sites.iter().any(|site| site.is_called(matches)) {
            let nearest = sites.iter().min_by_key(|site| strsim::levenshtein(&site.name, pattern));
            let hint = nearest.map(|site| format!("; the nearest is {}", site.name)).unwrap_or_default();
            let cause = format!("--watch {pattern}: no tensor has such a name{hint} (`bitstorm inspect` lists them)");
            return Err(Error::Usage(cause));
        }
    }
    sites.retain(|site| patterns.is_empty() || matchers.iter().any(|matches| site.is_called(matches)));
    Ok(sites)
}
