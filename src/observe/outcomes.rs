//! What the observed copies come to, counted as `run` and `sweep` count it.

use std::path::Path;

use serde::Serialize;

use super::scene::Scene;
use crate::campaign::run::{PerFault, Row, rows};
use crate::campaign::store::files::AtomicFile;
use crate::engine::{Engine, Watch};
use crate::error::Result;
use crate::fault::site::Site;
use crate::fault::{Corruption, Fault};
use crate::outcome::Tally;
use crate::text::csv_cell;

/// A summary's `total`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Counts {
    /// The bits that a rate flipped. Those that are redrawn at each read are summed over the reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flips: Option<u64>,
    pub trials: u64,
    #[serde(flatten)]
    pub tally: Tally,
}

/// Counts the outcomes, and lists single faults in `faults.csv`.
pub struct Counter<'a> {
    scene: &'a Scene,
    sites: Vec<Site>,
    counts: Counts,
    list: Option<(AtomicFile, PerFault)>,
}

impl<'a> Counter<'a> {
    pub fn new(scene: &'a Scene, out: Option<&Path>, per_fault: PerFault) -> Result<Self> {
        let mut list = None;
        if let Some(folder) = out.filter(|_| per_fault != PerFault::None) {
            let mut file = AtomicFile::create(&folder.join(rows::NAME))?;
            file.write(rows::HEADER.as_bytes())?;
            list = Some((file, per_fault));
        }
        Ok(Self { scene, sites: scene.subject.sites(), counts: Counts::default(), list })
    }

    /// `batch` is either passes, or single faults in one place.
    pub fn count(&mut self, engine: &mut dyn Engine, batch: &[Corruption], watch: &dyn Watch) -> Result<()> {
        let single = |copy: &Corruption| match copy {
            Corruption::Fault(place, fault) => Some((*place, *fault)),
            _ => None,
        };
        let Some((place, _)) = batch.first().and_then(single) else {
            for copy in engine.run_copies(batch, watch)? {
                self.counts.tally += copy.tally;
                *self.counts.flips.get_or_insert(0) += copy.flips;
            }
            return Ok(());
        };
        let faults: Vec<Fault> = batch.iter().filter_map(single).map(|(_, fault)| fault).collect();
        let tallies = engine.run_faults(place, &faults, watch)?.by_fault;
        self.counts.tally += tallies.iter().copied().sum();
        let site = self.sites.iter().find(|site| site.place == place);
        let Some(((file, per_fault), site)) = self.list.as_mut().zip(site) else { return Ok(()) };
        let (name, mut text) = (csv_cell(&site.name), String::new());
        for (fault, tally) in faults.into_iter().zip(tallies) {
            if *per_fault == PerFault::All || tally.r#unsafe > 0 {
                rows::add_line(&mut text, &name, &Row::new(&self.scene.subject.model, place, fault, tally));
            }
        }
        file.write(text.as_bytes())
    }

    pub fn finish(self) -> Result<Counts> {
        self.list.map(|(file, _)| file.commit()).transpose()?;
        Ok(Counts { trials: self.counts.tally.trials(), ..self.counts })
    }
}
