//! Runs a mix of faults in one word and in several, so that each fault in one word keeps its shortcuts.

use super::{Counts, Engine, Faults, Request, Watch};
use crate::error::Result;
use crate::fault::{Corruption, Fault, Place};

/// Some faults, sorted by how they are run. Each comes with its position among all faults of its call.
pub(super) struct Mix {
    place: Place,
    harmless: Vec<usize>,
    single: (Vec<usize>, Vec<Fault>),
    several: (Vec<usize>, Vec<Corruption>),
}

impl Mix {
    /// An empty mix, whose faults in one word of `place` will take the shortcuts.
    pub fn new(place: Place) -> Self {
        Self { place, harmless: Vec::new(), single: Default::default(), several: Default::default() }
    }

    pub fn push(&mut self, position: usize, corruption: Corruption) {
        match corruption {
            Corruption::None => self.harmless.push(position),
            Corruption::Fault(place, fault) if place == self.place => self.single.extend([(position, fault)]),
            other => self.several.extend([(position, other)]),
        }
    }

    pub fn single_faults(&self) -> &[Fault] {
        &self.single.1
    }

    /// Runs the faults with the options of `request`, and gives `take` the positions and the counts of each part.
    pub fn run(
        &self,
        engine: &mut dyn Engine,
        request: &Request<'_>,
        watch: &dyn Watch,
        mut take: impl FnMut(&[usize], Counts),
    ) -> Result<()> {
        if !self.harmless.is_empty() {
            let inputs = request.inputs_of(engine.golden().len()).len();
            watch.advance((self.harmless.len() * inputs) as u64)?;
            take(&self.harmless, Counts::all_masked(self.harmless.len(), inputs));
        }
        let single = Faults::Single { place: self.place, faults: &self.single.1 };
        for (positions, faults) in [(&self.single.0, single), (&self.several.0, Faults::Copies(&self.several.1))] {
            if !positions.is_empty() {
                take(positions, engine.run(request.with_faults(faults).by_input(), watch)?.without_details());
            }
        }
        Ok(())
    }
}

/// Counts the outcomes of the copies in `request`, by fault and by input. A copy that has one broken word, in `place`,
/// runs as a single fault. Nothing is observed.
pub fn run(engine: &mut dyn Engine, place: Place, request: Request<'_>, watch: &dyn Watch) -> Result<Counts> {
    let (copies, mut mix) = (request.as_copies(), Mix::new(place));
    copies.iter().enumerate().for_each(|(position, copy)| mix.push(position, copy.clone()));
    let mut all = Counts::unfilled(copies.len());
    mix.run(engine, &request, watch, |positions, part| all.absorb(positions, part))?;
    Ok(all)
}
