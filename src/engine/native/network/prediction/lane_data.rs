//! The golden tensors, gradients and probes of one lane group of inputs.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::super::batch::Golden;
use super::super::tensor::{LANES, Octet};
use super::reader::Needs;
use crate::dataset::Dataset;
use crate::engine::executor::GoldenSet;
use crate::error::Result;
use crate::gradient::probes::{Probe, Probes};
use crate::gradient::{BackwardPass, Evaluate, Wanted};
use crate::plan::Graph;

pub struct LaneData {
    /// The number of lanes that hold inputs.
    pub inputs: usize,
    pub golden: GoldenSet<Golden>,
    /// Each gradient, with the probes of one element after another.
    pub gradients: HashMap<Wanted, Vec<Octet>>,
    /// For each element of a tensor that is only moved to the outputs, the reciprocals of how far it may fall and rise.
    pub reciprocal_bounds: HashMap<Wanted, Vec<Octet>>,
    /// The lower and upper bound, and the vote, of each probe.
    pub probes: Vec<[Octet; 3]>,
}

/// Where the tensors come from.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub graph: &'a Graph,
    pub pass: &'a BackwardPass,
    pub dataset: &'a Dataset,
    pub evaluate: Evaluate<'a>,
}

impl LaneData {
    /// The data of each lane group of `inputs`, each of which has its entry in `probes`.
    pub fn fetch(source: Source<'_>, needs: &Needs, inputs: Range<usize>, probes: &[Probes]) -> Result<Vec<Self>> {
        let count = probes.iter().map(|own| own.list.len()).fold(1, usize::max);
        let golden = Vec::from_iter(needs.golden.iter().copied().map(Wanted::golden));
        let first = inputs.start;
        let fetch = |wanted: &[Wanted], each, weights: &dyn Fn(usize, usize) -> _| {
            source.tensors(wanted, &inputs, each, &|input, probe| weights(input - first, probe))
        };
        let values = fetch(&golden, 1, &|_, _| &[][..])?;
        let gradients = fetch(&needs.gradients, count, &|input, probe| {
            probes[input].list.get(probe).map_or(&[], |it| &it.weights)
        })?;
        let bounds = fetch(&needs.bounds, 2, &|input, side| &probes[input].reciprocal_bounds[side])?;

        let lane_group = |(((values, gradients), bounds), probes): (((Vec<_>, Vec<_>), Vec<_>), &[Probes])| Self {
            inputs: probes.len(),
            golden: needs.golden.iter().copied().zip(values.into_iter().map(|it| Arc::new(vec![it]))).collect(),
            gradients: needs.gradients.iter().cloned().zip(gradients).collect(),
            reciprocal_bounds: needs.bounds.iter().cloned().zip(bounds).collect(),
            probes: (0..count).map(|probe| side_by_side(probes, probe)).collect(),
        };
        Ok(values.into_iter().zip(gradients).zip(bounds).zip(probes.chunks(LANES)).map(lane_group).collect())
    }
}

impl Source<'_> {
    /// For each lane group of `inputs`, each of the `wanted` tensors under `each` sets of `weights` of the outputs.
    fn tensors<'w>(
        &self,
        wanted: &[Wanted],
        inputs: &Range<usize>,
        each: usize,
        weights: &dyn Fn(usize, usize) -> &'w [(u32, f32)],
    ) -> Result<Vec<Vec<Vec<Octet>>>> {
        let zeros = |wanted: &Wanted| bytemuck::zeroed_vec::<Octet>(each * self.graph.elements(wanted.value));
        let mut all = Vec::from_iter(inputs.clone().step_by(LANES).map(|_| Vec::from_iter(wanted.iter().map(zeros))));
        let rows = inputs.clone().flat_map(|input| (0..each).map(move |probe| (input, probe)));
        let rows = Vec::from_iter(rows.map(|(input, probe)| (self.dataset.input(input), weights(input, probe))));
        self.pass.fetch(wanted, &rows, self.evaluate, |at, row, elements| {
            let (input, probe) = (row / each, row % each);
            let targets = all[input / LANES][at][probe..].iter_mut().step_by(each);
            targets.zip(elements).for_each(|(target, &element)| target.0[input % LANES] = element);
        })?;
        Ok(all)
    }
}

/// The bounds and the vote of the probe at `position` of each input. A lane that lacks the probe has no vote.
fn side_by_side(inputs: &[Probes], position: usize) -> [Octet; 3] {
    let absent = Probe { bounds: [f32::NEG_INFINITY, f32::INFINITY], ..Probe::default() };
    let of_lane = |lane: usize| inputs.get(lane).and_then(|own| own.list.get(position)).unwrap_or(&absent);
    let figures = |lane: usize| [of_lane(lane).bounds[0], of_lane(lane).bounds[1], of_lane(lane).vote];
    [0, 1, 2].map(|figure| Octet(std::array::from_fn(|lane| figures(lane)[figure])))
}
