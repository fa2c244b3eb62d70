//! What the memory's error-correcting codes do to a campaign's whole population of faults. It follows from the sample's
//! design, with no model.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::fault::target::Bits;
use crate::protect::{Decoders, PileUps, Runs, Scheme, Upsets};
use crate::subject::{Coding, SampleDesign};

pub struct Decoding {
    /// For each group, the share of its faults that leave a flip after decoding, and the share that leave a flip and
    /// raise no alarm.
    pub shares_left: Vec<[f64; 2]>,
    pub coded: Vec<CodedTensor>,
    pile_ups: OnceCell<Vec<TensorPileUps>>,
}

/// A data tensor that is protected by one or more codes.
pub struct CodedTensor {
    /// The index of the tensor's first group in the design.
    pub group: usize,
    pub name: String,
    decoders: Decoders,
    elements: u64,
    /// The upsets in the tensor's data and in its check bits.
    upsets: Vec<Upsets>,
}

/// The pile-ups (two upsets in one code word) of one tensor, for each of its runs of words.
pub type TensorPileUps = Vec<(Runs, Rc<PileUps>)>;

impl Decoding {
    /// Every coded tensor has `scheme`, unless `design` records a scheme of its own from a plan.
    pub fn new(design: &SampleDesign, scheme: Option<&Scheme>) -> Self {
        let mut decoding =
            Self { shares_left: vec![[1.0; 2]; design.tensors.len()], coded: Vec::new(), pile_ups: OnceCell::new() };
        let kinds_of_fault: u64 = design.fault_models.iter().map(|model| model.kinds().len() as u64).sum();
        let (weights, mut positions) = (design.weights(), HashMap::new());
        let per_weight = design.exposed_bits().values().sum::<u64>() as f64 / design.mass(|_| true);
        for (group, tensor) in design.tensors.iter().enumerate() {
            let (name, array) = match &tensor.coding {
                Some(Coding::Data) => (&tensor.name, 0),
                Some(Coding::Check { data, code }) => (data, code + 1),
                None => continue,
            };
            if array == 0 && !positions.contains_key(name) {
                let own = tensor.scheme.as_ref().and_then(|own| own.parse().ok());
                let Some(scheme) = own.as_ref().or(scheme) else { continue };
                positions.insert(name, decoding.coded.len());
                let (decoders, elements) =
                    (Decoders::new(scheme, tensor.width), tensor.bit_population / kinds_of_fault);
                decoding.coded.push(CodedTensor { group, name: name.clone(), decoders, elements, upsets: Vec::new() });
            }
            let Some(coded) = positions.get(name).map(|&at| &mut decoding.coded[at]) else { continue };
            let size = tensor.burst.map_or(1, |burst| burst.size);
            let upsets = Upsets { array, bits: Bits(tensor.bits), size, rate: weights[group] * per_weight };
            decoding.shares_left[group] = coded.decoders.shares_left(coded.elements, upsets);
            coded.upsets.push(upsets);
        }
        decoding
    }

    /// The pile-ups (two upsets in one code word) of each coded tensor.
    pub fn pile_ups(&self) -> &[TensorPileUps] {
        self.pile_ups.get_or_init(|| self.decode_pairs())
    }

    /// Decodes every pair of upsets in each coded tensor. Tensors that are coded alike share one computation.
    fn decode_pairs(&self) -> Vec<TensorPileUps> {
        let mut known: Vec<(&CodedTensor, u64, Rc<PileUps>)> = Vec::new();
        let mut all = Vec::new();
        for tensor in &self.coded {
            let mut own = Vec::new();
            for runs in tensor.decoders.runs(tensor.elements) {
                let is_alike = |(other, length, _): &(&CodedTensor, u64, _)| {
                    (&other.decoders, &other.upsets, *length) == (&tensor.decoders, &tensor.upsets, runs.length)
                };
                let position = known.iter().position(is_alike).unwrap_or_else(|| {
                    known.push((tensor, runs.length, Rc::new(tensor.decoders.pile_ups(runs.length, &tensor.upsets))));
                    known.len() - 1
                });
                own.push((runs, known[position].2.clone()));
            }
            all.push(own);
        }
        all
    }
}
