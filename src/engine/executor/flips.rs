//! The masks of one faulty copy, which are drawn once, and the faulty values that they give.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::fault::ber::Redraw;
use crate::fault::{ArrayPlace, Corruption, Mask, Place};
use crate::model::network::{Network, ValueId};
use crate::model::tensor::TensorId;
use crate::plan::array_position;

const LARGEST_MILD_VALUE: f32 = 256.0;

pub struct Flips<'a> {
    network: &'a Network,
    corruption: &'a Corruption,
    /// The flipped bits of one faulty copy, for each tensor or activation that the copy can change.
    places: BTreeMap<Place, Drawn>,
    /// The number of flips that all inputs share.
    shared: u64,
}

enum Drawn {
    Changes(Vec<(u32, f32)>),
    Masks(Vec<(u32, Mask)>),
    /// Each input meets its own masks, which are drawn as it is run. The vector counts the flips that each input has
    /// met.
    AtEachRead(Vec<AtomicU32>),
}

impl<'a> Flips<'a> {
    pub fn draw(network: &'a Network, corruption: &'a Corruption, inputs: usize) -> Self {
        let mut flips = Self { network, corruption, places: BTreeMap::new(), shared: 0 };
        // A tensor that is computed from others, such as a dequantised kernel, can be evaluated only once the masks of
        // all its sources are drawn.
        let has_formulas = network.tensors.iter().any(|tensor| tensor.formula.is_some());
        for (place, redraw) in corruption.places() {
            if redraw == Redraw::Read {
                flips.places.insert(place, Drawn::AtEachRead((0..inputs).map(|_| AtomicU32::new(0)).collect()));
                continue;
            }
            let masks = corruption.masks(place, 0);
            flips.shared += u64::from(bits_in(&masks));
            match place {
                _ if masks.is_empty() => None,
                Place::Stored(tensor) if !has_formulas => flips
                    .places
                    .insert(place, Drawn::Changes(network.changes(tensor, &|_| flips.words_of(tensor, &masks)))),
                _ => flips.places.insert(place, Drawn::Masks(masks)),
            };
        }
        flips
    }

    /// About how many words [`Self::draw`] will hold.
    pub fn words(corruption: &Corruption, inputs: usize) -> usize {
        let Some(pass) = corruption.pass() else { return 4 };
        let words = pass.exposures.iter().map(|exposure| match exposure.redraw {
            Redraw::Read => inputs,
            Redraw::Repeat => (4.0 * f64::from(exposure.elements) * (32.0 * pass.ber).min(1.0)) as usize + 4,
        });
        words.sum()
    }

    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.places.keys().copied()
    }

    pub fn redraws_stored(&self) -> bool {
        self.places.iter().any(|drawn| matches!(drawn, (Place::Stored(_), Drawn::AtEachRead(_))))
    }

    /// The stored tensors in which every input meets a NaN.
    pub fn tensors_with_nan(&self) -> impl Iterator<Item = TensorId> {
        self.places.iter().filter_map(|drawn| match drawn {
            (Place::Stored(tensor), Drawn::Changes(changes)) if changes.iter().any(|(_, it)| it.is_nan()) => {
                Some(*tensor)
            }
            _ => None,
        })
    }

    /// Whether the copy is known to change only stored values, and none of them to a large one. Its trials are then
    /// unlikely to end in NaN.
    pub fn is_mild(&self) -> bool {
        let is_small = |(_, value): &(u32, f32)| value.abs() <= LARGEST_MILD_VALUE;
        self.places.values().all(|drawn| matches!(drawn, Drawn::Changes(changes) if changes.iter().all(is_small)))
    }

    /// The faulty values that `input` meets in a tensor, each with its stored index.
    pub fn changes(&self, tensor: TensorId, input: usize) -> Cow<'_, [(u32, f32)]> {
        match self.places.get(&Place::Stored(tensor)) {
            Some(Drawn::Changes(changes)) => changes.into(),
            _ => self.network.changes(tensor, &|id| self.words_of(id, &self.masks_in(Place::Stored(id), input))).into(),
        }
    }

    /// The masks that `input` meets in a value, each with where its element is held.
    pub fn masks(&self, value: ValueId, input: usize) -> Cow<'_, [(u32, Mask)]> {
        let (mut masks, value) = (self.masks_in(Place::Value(value), input), self.network.value(value));
        if value.is_reordered() {
            masks.to_mut().iter_mut().for_each(|(index, _)| *index = value.position(*index));
        }
        masks
    }

    /// The copy's fault in a systolic array, with its [`array_position`].
    pub fn in_array(&self) -> Option<(ArrayPlace, u32, Mask)> {
        let (place, index, mask) = self.corruption.in_array()?;
        Some((place, array_position(self.network.systolic_array(), place, index), mask))
    }

    /// How many bits were flipped, once every input has been run.
    pub fn count(&self) -> u64 {
        let reads = self.places.values().flat_map(|it| if let Drawn::AtEachRead(met) = it { &met[..] } else { &[] });
        self.shared + reads.map(|met| u64::from(met.load(Ordering::Relaxed))).sum::<u64>()
    }

    fn masks_in(&self, place: Place, input: usize) -> Cow<'_, [(u32, Mask)]> {
        match self.places.get(&place) {
            Some(Drawn::Masks(masks)) => masks.into(),
            Some(Drawn::AtEachRead(met)) => {
                let masks = self.corruption.masks(place, input);
                met[input].store(bits_in(&masks), Ordering::Relaxed);
                masks.into()
            }
            Some(Drawn::Changes(_)) | None => Cow::Borrowed(&[]),
        }
    }

    fn words_of(&self, tensor: TensorId, masks: &[(u32, Mask)]) -> Vec<(u32, u32)> {
        let words = &self.network.tensor(tensor).words;
        masks.iter().map(|&(index, mask)| (index, mask.apply(words.get(index as usize)))).collect()
    }
}

fn bits_in(masks: &[(u32, Mask)]) -> u32 {
    masks.iter().fold(0, |bits, (_, mask)| bits.saturating_add(mask.faulty_bits()))
}
