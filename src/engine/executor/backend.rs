//! What a fast engine must supply: a way to run plans.

use std::sync::Arc;
use std::time::Duration;

use super::flips::Flips;
use super::recorder::Recorder;
use crate::dataset::Dataset;
use crate::engine::{Sighting, Watch};
use crate::error::Result;
use crate::fault::{ArrayPlace, Mask};
use crate::model::network::{Network, ValueId};
use crate::outcome::Comparison;
use crate::plan::{Damage, Hit, Plan};

pub trait Backend {
    /// Takes each of `copies` through `plan` on the inputs that `recorder` asks for, and records every trial in it.
    fn run(
        &mut self,
        plan: &Arc<Plan>,
        copies: Copies<'_>,
        recorder: &mut Recorder<'_>,
        watch: &dyn Watch,
    ) -> Result<()>;

    /// Like [`Self::run`], for a plan with no filter, whose results after the first are the values that `observer` asks
    /// for.
    fn observe(
        &mut self,
        plan: &Arc<Plan>,
        copies: &[Flips<'_>],
        recorder: &mut Recorder<'_>,
        observer: &mut Observer<'_, '_>,
        watch: &dyn Watch,
    ) -> Result<()>;

    /// The joined outputs of another `network` on each input of `dataset`, with no fault, on the same device.
    fn outputs(&self, network: Network, dataset: Dataset, watch: &dyn Watch) -> Result<Vec<Vec<f32>>>;

    /// The thread pool that the host's own work must use, or `None` for all threads.
    fn threads(&self) -> Option<&rayon::ThreadPool> {
        None
    }

    /// The time spent so far in each of the backend's stages.
    fn times(&self) -> Vec<(&'static str, Duration)>;
}

#[derive(Clone, Copy)]
pub enum Copies<'a> {
    /// Copies with one fault each, in order of channel.
    Hits(&'a [Hit]),
    Masks(&'a [Flips<'a>]),
}

impl Copies<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::Hits(hits) => hits.len(),
            Self::Masks(flips) => flips.len(),
        }
    }

    /// The row and the column of the pixel that a copy's fault hits, around which `plan` crops its tensors.
    pub fn pixel(self, plan: &Plan, copy: u32) -> [usize; 2] {
        match (self, plan.struck_plane) {
            (Self::Hits(hits), Some([rows, columns]))
                if let Damage::Word { element, .. } = hits[copy as usize].damage =>
            {
                [element as usize / columns % rows, element as usize % columns]
            }
            _ => [0; 2],
        }
    }

    /// The position and the mask of a copy's fault in the systolic array, if it has one in `place`.
    pub fn array_fault(self, copy: usize, place: ArrayPlace) -> Option<(u32, Mask)> {
        match self {
            Self::Hits(hits) if let Damage::Word { element, mask } = hits[copy].damage => Some((element, mask)),
            Self::Hits(_) => None,
            Self::Masks(flips) => flips[copy].in_array().filter(|own| own.0 == place).map(|(_, at, mask)| (at, mask)),
        }
    }

    /// Whether each input gets different masks in the stored tensors, so that inputs cannot share one faulty copy of
    /// the weights.
    pub fn one_input_at_a_time(self) -> bool {
        matches!(self, Self::Masks(copies) if copies.iter().any(Flips::redraws_stored))
    }
}

/// Where observed values go.
pub struct Observer<'a, 'sink> {
    pub values: &'a [ValueId],
    /// A comparison with golden for each observed value.
    pub comparisons: &'a mut [Comparison],
    /// A function that, if given, sees the whole tensor of each observed value in each trial.
    pub sink: Option<&'sink mut dyn FnMut(Sighting<'_>)>,
}
