//! Compares an engine with the reference engine on seeded models, for `bench --check`.

use std::sync::Arc;

use super::agreement::disagreement;
use super::samples::detector::detector;
use super::samples::forests::{self, Ensemble, Random, Shape};
use super::samples::networks::{self, Case, KINDS};
use super::samples::{systolic, wider};
use super::{CopyTally, Engine, Request, Watch};
use crate::dataset::Dataset;
use crate::error::Result;
use crate::fault::ber::{Exposure, Pass, Redraw};
use crate::fault::{Corruption, Place};
use crate::model::Model;
use crate::number::Codec;
use crate::outcome::{Prediction, Rule, Tally};

/// How far a fault-free output may be from the reference's, as a share of the largest.
const GOLDEN_TOLERANCE: f32 = 1e-4;

/// A seeded model with its inputs.
pub struct Sample {
    pub name: String,
    pub model: Model,
    pub dataset: Arc<Dataset>,
    pub rule: Rule,
    places: Vec<(Place, usize, u8)>,
}

/// An engine's results on a sample.
pub struct Transcript {
    golden: Vec<Prediction>,
    by_fault: Vec<Tally>,
    by_input: Vec<Tally>,
    copies: Vec<CopyTally>,
}

impl Sample {
    /// A network whose layers fill several tiles.
    pub fn layers() -> Self {
        Self::network("wide layers".into(), networks::layers(&[1, 2, 5, 4], &[(5, 1), (16, 1), (24, 2), (70, 1)], 6))
    }

    /// The network of [`Self::layers`], and one whose planes are large enough for a fault to reach only a window of
    /// them.
    pub fn roomy() -> Vec<Self> {
        vec![Self::layers(), Self::network("wide planes".into(), networks::roomy_case(11))]
    }

    /// Networks with every operation and kind of number format, a detector, systolic arrays, and every kind of forest.
    pub fn all() -> Vec<Self> {
        let mut all = Self::roomy();
        all.push(Self::network("detector".into(), detector(1, -0.5)));
        all.extend((0..KINDS as u64).map(|seed| Self::network(format!("network {seed}"), networks::case(seed))));
        all.extend(wider::cases(0).into_iter().map(|(name, case)| Self::network(format!("{name} network"), case)));
        for (seed, name) in [(5, "f16"), (14, "bf16"), (11, "fixed18.12"), (2, "int8-channel")] {
            let (mut case, format) = (networks::case(seed), name.parse().expect("a format"));
            let network = Arc::make_mut(&mut case.network);
            network.store_weights(format);
            let values = network.storable_values().into_iter();
            network.store_activations(values.map(|value| (value, Codec::spanning(format, 8.0))));
            all.push(Self::network(format!("network {seed} in {name}"), case));
        }
        all.extend(
            systolic::cases().map(|(name, case)| Self {
                places: systolic::places(&case.network),
                ..Self::network(name.into(), case)
            }),
        );
        all.extend((0..).zip(Ensemble::ALL).map(|(seed, ensemble)| Self::forest(seed, ensemble)));
        all
    }

    fn network(name: String, Case { network, dataset, rule }: Case) -> Self {
        Self { name, places: networks::places(&network), model: Model::Network((*network).clone()), dataset, rule }
    }

    pub fn forest(seed: u64, ensemble: Ensemble) -> Self {
        let mut random = Random::new(seed);
        let forest = random.forest(ensemble, &[Shape::Bushy(12), Shape::Leaf, Shape::Chain(30), Shape::Bushy(40)]);
        let rule = Rule { task: forest.task(None).expect("it has a task"), safe_within: 0.05, all_boxes: false };
        let (places, dataset) = (forests::places(&forest), Arc::new(random.data(70, true)));
        Self { name: format!("forest {seed}"), model: Model::Forest(forest), dataset, rule, places }
    }

    /// Runs single faults in every place, and copies with flips in all places at once.
    pub fn run(&self, engine: &mut dyn Engine, watch: &dyn Watch) -> Result<Transcript> {
        let (mut by_fault, mut by_input) = (Vec::new(), Vec::new());
        for &(place, elements, bits) in self.places.iter().filter(|(_, elements, _)| *elements > 0) {
            let tallies = engine.run(Request::faults(place, &networks::faults(0, elements, bits)), watch)?;
            by_fault.extend(tallies.by_fault());
            by_input.extend(tallies.by_input);
        }
        let expose = |&(place, elements, bits): &(Place, usize, u8)| {
            let stays = matches!((&self.model, place), (Model::Network(_), Place::Stored(_)));
            let redraw = if stays { Redraw::Repeat } else { Redraw::Read };
            Exposure { place, elements: elements as u32, bits: u32::MAX >> (32 - bits), redraw }
        };
        let exposures: Vec<_> =
            self.places.iter().filter(|(place, ..)| place.in_array().is_none()).map(expose).collect();
        let pass = |(repeat, ber)| Corruption::Pass(Pass::flipping(exposures.clone(), ber, 0, repeat));
        let copies: Vec<_> = (0..).zip([0.0, 1e-5, 1e-4, 1e-3].repeat(3)).map(pass).collect();
        Ok(Transcript {
            golden: engine.golden().to_vec(),
            by_fault,
            by_input,
            copies: engine.run(Request::copies(&copies), watch)?.by_copy(),
        })
    }

    /// The first way in which `ours` differs from the `reference` by more than rounding explains.
    pub fn disagreement(&self, ours: &Transcript, reference: &Transcript) -> Option<String> {
        if !ours.golden.iter().zip(&reference.golden).all(|(ours, theirs)| is_close(ours, theirs)) {
            return Some("the fault-free outputs differ".into());
        }
        if matches!(self.model, Model::Forest(_)) {
            // Every engine adds a forest's leaves in the same order, so nothing is left to rounding.
            let [ours, theirs] = [ours, reference].map(|of| (&of.by_fault, &of.by_input, &of.copies));
            return (ours != theirs).then(|| "the counts differ".into());
        }
        let [our_copies, their_copies] = [ours, reference].map(Transcript::copy_tallies);
        (disagreement(&ours.by_fault, &reference.by_fault)
            .or_else(|| disagreement(&ours.by_input, &reference.by_input)))
        .map(|what| format!("for single faults, {what}"))
        .or_else(|| disagreement(&our_copies, &their_copies).map(|what| format!("for bit error rates, {what}")))
    }
}

impl Transcript {
    pub fn trials(&self) -> u64 {
        self.by_fault.iter().chain(&self.copy_tallies()).map(Tally::trials).sum()
    }

    fn copy_tallies(&self) -> Vec<Tally> {
        self.copies.iter().map(|copy| copy.tally).collect()
    }
}

fn is_close(ours: &Prediction, theirs: &Prediction) -> bool {
    let [ours, theirs] = [ours, theirs].map(|prediction| match prediction {
        Prediction::Outputs(outputs) => outputs.clone(),
        Prediction::Detections(found) => {
            found.iter().flat_map(|it| [it.centre, it.size, [it.confidence, it.class as f32]]).flatten().collect()
        }
    });
    let allowed = GOLDEN_TOLERANCE * crate::number::largest_magnitude(&theirs);
    ours.len() == theirs.len() && ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() <= allowed)
}
