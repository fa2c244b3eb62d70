//! Faulty copies as jobs (`Job` in `shaders/forest/job.wgsl`). Stored flips go into a copy's own tables.

use super::batch::{Jobs, Resident};
use super::kernels::JobKind;
use super::tables::{TableWord, Tables, keep_and_flip};
use crate::engine::gpu::device::Buffer;
use crate::error::Result;
use crate::fault::ber::Redraw;
use crate::fault::per_read::{Field, PerRead};
use crate::fault::{Corruption, Mask, Place};
use crate::model::forest::Forest;

/// Uploads `copies`, which are all of one kind. Also returns the flips in each one's stored words.
pub fn upload(copies: &[Corruption], resident: &Resident) -> Result<(Jobs, Vec<u64>)> {
    let (all, device) = (CopyJobs::new(copies, &resident.forest, &resident.tables), &resident.device);
    let own_or = |own: &[u32], golden: &Buffer| if own.is_empty() { Ok(golden.clone()) } else { device.upload(own) };
    let (nodes, words) = (own_or(all.nodes.as_flattened(), &resident.nodes)?, own_or(&all.words, &resident.words)?);
    let records = device.upload(&all.records)?;
    Ok((Jobs { kind: kind(&copies[0]), count: copies.len(), records, nodes, words }, all.stored_flips))
}

#[derive(Default)]
struct CopyJobs {
    records: Vec<[u32; 4]>,
    /// The golden node table followed by the copies' own tables. Empty if no copy has its own.
    nodes: Vec<[u32; 4]>,
    words: Vec<u32>,
    /// For each copy, the number of flips in its stored words.
    stored_flips: Vec<u64>,
}

pub fn kind(copy: &Corruption) -> JobKind {
    let mut kind = JobKind::default();
    for (place, redraw) in copy.places() {
        match redraw {
            Redraw::Read => kind.reads[Field::of(place) as usize] = true,
            Redraw::Repeat => kind.value_masks |= Field::of(place) == Field::FeatureValue,
        }
    }
    kind.follows_golden = kind.reads.contains(&true) && !kind.reads[Field::Leaf as usize] && !has_own_tables(copy);
    kind
}

pub fn has_own_tables(copy: &Corruption) -> bool {
    copy.places().iter().any(|&(_, redraw)| redraw == Redraw::Repeat)
}

impl CopyJobs {
    fn new(copies: &[Corruption], forest: &Forest, tables: &Tables) -> Self {
        let mut all = Self::default();
        for copy in copies {
            let (mut key_and_rate, mut exposed, mut child_widths) = ([0; 4], [0; 5], 0);
            if let Some(pass) = copy.pass() {
                let PerRead { key, rate } = PerRead::new(pass);
                key_and_rate = [key[0], key[1], (rate >> 32) as u32, rate as u32];
                for exposure in pass.exposures.iter().filter(|exposure| exposure.redraw == Redraw::Read) {
                    exposed[Field::of(exposure.place) as usize] |= exposure.bits;
                    if let (Place::Stored(tensor), Field::ChildIndex) = (exposure.place, Field::of(exposure.place)) {
                        child_widths |= 1 << forest.tensor(tensor).codec.format.bits();
                    }
                }
            }
            let [nodes, leaves, value_masks] = all.store(copy, forest, tables).map(|at| at as u32);
            let [threshold, index, value, child, leaf] = exposed;
            all.records.extend([
                key_and_rate,
                [threshold, index, value, child],
                [leaf, child_widths, nodes, leaves],
                [value_masks, 0, 0, 0],
            ]);
        }
        all
    }

    /// Applies a copy's stored masks. Returns where its nodes, leaves and masks of feature values are.
    fn store(&mut self, copy: &Corruption, forest: &Forest, tables: &Tables) -> [usize; 3] {
        let (mut nodes, mut leaves, mut values) = (None, None, None);
        let mut flips = 0;
        for (place, _) in copy.places().into_iter().filter(|&(_, redraw)| redraw == Redraw::Repeat) {
            if Field::of(place) == Field::FeatureValue {
                let untouched = keep_and_flip(Mask::NONE).repeat(forest.features);
                values = Some(append(&mut self.words, &tables.words, &untouched));
            }
            for (element, mask) in copy.masks(place, 0) {
                flips += u64::from(mask.faulty_bits());
                let word = match tables.address(place, element) {
                    TableWord::Node { at, word } => {
                        let own = *nodes.get_or_insert_with(|| append(&mut self.nodes, &tables.nodes, &tables.nodes));
                        &mut self.nodes[own + at][word]
                    }
                    TableWord::Leaf(at) => {
                        let own = *leaves.get_or_insert_with(|| append(&mut self.words, &tables.words, &tables.words));
                        &mut self.words[own + at]
                    }
                    TableWord::Feature(at) => {
                        self.words[values.unwrap_or(0) + 2 * at..][..2].copy_from_slice(&keep_and_flip(mask));
                        continue;
                    }
                };
                *word = mask.apply(*word);
            }
        }
        self.stored_flips.push(flips);
        [nodes, leaves, values].map(Option::unwrap_or_default)
    }
}

/// Appends `own` to a table that starts with `golden`, and returns where it lies.
fn append<T: Copy>(table: &mut Vec<T>, golden: &[T], own: &[T]) -> usize {
    if table.is_empty() {
        table.extend(golden);
    }
    table.extend(own);
    table.len() - own.len()
}
