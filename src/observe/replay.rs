//! What one fault does: to the word that it hits, and to each input.

use std::collections::HashMap;

use serde::Serialize;

use crate::campaign::Subject;
use crate::campaign::run::{Address, number_or_word};
use crate::campaign::subject::models;
use crate::engine::{Engine, Sighting, Watch};
use crate::error::Result;
use crate::fault::site::Site;
use crate::fault::{Corruption, Fault, Place};
use crate::model::Model;
use crate::model::network::Network;
use crate::number::Codec;
use crate::outcome::judge::argmax;
use crate::outcome::{Prediction, Task};

/// A summary's `replay`.
#[derive(Clone, Debug, Serialize)]
pub struct Replay {
    #[serde(flatten)]
    pub address: Address,
    /// In a forest, the tree and the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub format: String,
    /// An activation has another value for each input. The change shown is that of this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<usize>,
    #[serde(flatten)]
    pub change: Change,
    /// The inputs on which the fault is Unsafe.
    pub broken_inputs: Vec<BrokenInput>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    #[serde(serialize_with = "number_or_word")]
    pub golden_value: Option<f32>,
    #[serde(serialize_with = "number_or_word")]
    pub faulty_value: Option<f32>,
    /// In binary, the most significant first.
    pub golden_bits: String,
    pub faulty_bits: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct BrokenInput {
    /// The position in the data.
    pub input: usize,
    pub top1_changed: bool,
    pub non_finite: bool,
    /// A classifier's top class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub golden_class: Option<usize>,
    /// The same with the fault, in a network.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub faulty_class: Option<usize>,
}

impl Change {
    fn new(codec: &Codec, word: u32, fault: Fault) -> Self {
        let words = [word, fault.mask().apply(word)];
        let [golden_value, faulty_value] = words.map(|word| Some(codec.decode(fault.index as usize, word)));
        let [golden_bits, faulty_bits] =
            words.map(|word| format!("{word:0width$b}", width = codec.format.bits().into()));
        Self { golden_value, faulty_value, golden_bits, faulty_bits }
    }
}

impl Replay {
    pub fn run(
        subject: &Subject,
        engine: &mut dyn Engine,
        site: &Site,
        fault: Fault,
        watch: &dyn Watch,
    ) -> Result<Self> {
        let Subject { model, dataset, rule, .. } = subject;
        let by_input = engine.run_faults(site.place, &[fault], watch)?.by_input;
        let broken: Vec<usize> = (0..by_input.len()).filter(|&input| by_input[input].r#unsafe > 0).collect();
        let (index, shown) = (fault.index as usize, broken.first().copied().unwrap_or(0));

        let (codec, word) = match (site.place, model) {
            (Place::Stored(id), _) => (&model.tensors()[id.0].codec, model.tensors()[id.0].words[index]),
            (Place::Value(_), Model::Forest(forest)) => {
                (&forest.feature_codec, forest.feature_codec.encode(index, dataset.input(shown)[index]))
            }
            (Place::Value(value), Model::Network(network)) => {
                let (codec, mut word) = (network.codec(value), 0);
                let mut keep = |seen: Sighting<'_>| {
                    if seen.input == shown {
                        word = codec.encode(index, seen.golden[index]);
                    }
                };
                engine.observe(&[Corruption::None], &[value], Some(&mut keep), watch)?;
                (codec, word)
            }
        };
        let classifies = rule.task == Task::Classification;
        let faulty_classes = match model {
            Model::Network(network) if classifies && !broken.is_empty() => {
                top_classes(network, engine, Corruption::Fault(site.place, fault), watch)?
            }
            _ => Vec::new(),
        };
        let broken_input = |input: usize| BrokenInput {
            input: dataset.positions[input],
            top1_changed: by_input[input].top1_changed > 0,
            non_finite: by_input[input].non_finite > 0,
            golden_class: match &engine.golden()[input] {
                Prediction::Outputs(scores) if classifies => Some(argmax(scores)),
                _ => None,
            },
            faulty_class: faulty_classes.get(input).copied(),
        };
        Ok(Self {
            address: Address::new(&site.name, fault),
            node: models::owners(model, site.place).get(index).map(ToString::to_string),
            format: codec.format.to_string(),
            input: matches!(site.place, Place::Value(_)).then(|| dataset.positions[shown]),
            change: Change::new(codec, word, fault),
            broken_inputs: broken.into_iter().map(broken_input).collect(),
        })
    }
}

/// Each input's top class in `copy`.
fn top_classes(network: &Network, engine: &mut dyn Engine, copy: Corruption, watch: &dyn Watch) -> Result<Vec<usize>> {
    let mut outputs = HashMap::new();
    let mut keep = |seen: Sighting<'_>| drop(outputs.insert((seen.input, seen.value), seen.faulty.to_vec()));
    engine.observe(&[copy], &network.outputs, Some(&mut keep), watch)?;
    let scores =
        |input| network.outputs.iter().flat_map(|&value| &outputs[&(input, value)]).copied().collect::<Vec<_>>();
    Ok((0..engine.golden().len()).map(|input| argmax(&scores(input))).collect())
}
