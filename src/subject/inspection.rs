//! The facts about a model that `bitstorm inspect` shows.

use std::path::Path;

use serde::Serialize;

use super::storage::store_weights;
use super::{array, models};
use crate::error::Result;
use crate::fault::FaultModel;
use crate::fault::Place;
use crate::fault::site::Site;
use crate::fault::target::Target;
use crate::import::{self, LoadOptions};
use crate::model::Model;
use crate::model::buffers::Liveness;
use crate::model::layer_names::LayerNames;
use crate::model::network::Network;
use crate::model::op::Op;
use crate::number::Format;
use crate::outcome::Task;
use crate::settings::InspectSettings;

#[derive(Debug, Serialize)]
pub struct Inspection {
    pub format_version: u32,
    /// What `--task` defaults to.
    pub task: Task,
    pub input_shape: Vec<usize>,
    /// A network's layers. A forest has none.
    pub layers: Vec<Layer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forest: Option<ForestSize>,
    /// Every tensor that some `--target` selects.
    pub tensors: Vec<TensorFacts>,
    pub populations: Vec<Population>,
}

#[derive(Debug, Serialize)]
pub struct Layer {
    /// The name by which `--tensors` selects the layer's output.
    pub output: String,
    /// The name by which the model's author knows the layer, or else the name of its output.
    pub layer: String,
    pub operation: &'static str,
    pub shape: Vec<usize>,
    pub multiply_adds: u64,
}

#[derive(Debug, Serialize)]
pub struct ForestSize {
    pub trees: usize,
    pub nodes: usize,
    pub depth: usize,
}

#[derive(Debug, Serialize)]
pub struct TensorFacts {
    pub tensor: String,
    pub layer: String,
    pub target: &'static str,
    pub format: String,
    pub shape: Vec<usize>,
    pub elements: u64,
    /// The range of a stored tensor's values. An activation has none, since its range depends on the inputs.
    pub min: Option<f32>,
    pub max: Option<f32>,
    /// The number of stuck-at faults, which is twice that of flips.
    pub population: u64,
    /// For a tensor of `--target buffer`, the share of an inference for which it is in memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live_share: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Population {
    pub target: &'static str,
    pub stuck_at: u64,
    pub flip: u64,
}

impl Inspection {
    pub fn of_file(path: &Path, settings: &InspectSettings) -> Result<Self> {
        let (weights, input_shapes) = (settings.weights.clone(), settings.input_shape.clone());
        let options = LoadOptions {
            weights,
            head: settings.head,
            outputs: settings.outputs.clone(),
            input_shapes,
            keep_softmax: false,
        };
        let mut model = import::load(path, &options)?;
        store_weights(&mut model, settings.format)?;
        let task = models::guess_task(&model, None)?;
        models::end_for(&mut model, task)?;
        let (layers, forest) = match &model {
            Model::Network(network) => (layers(network), None),
            Model::Forest(forest) => {
                let nodes = forest.trees.iter().map(|tree| tree.nodes.len()).sum();
                let depth = forest.trees.iter().map(|tree| tree.depth).max().unwrap_or(0);
                (Vec::new(), Some(ForestSize { trees: forest.trees.len(), nodes, depth }))
            }
        };
        if let Model::Network(network) = &mut model {
            network.store_as_in_file(network.storable_values());
        }
        if let Some(design) = settings.accelerator.design() {
            array::map(&mut model, design, true)?;
        }
        let sites = models::sites(&model);
        let population = |target: Target| {
            let own = || sites.iter().filter(move |site| site.targets().any(|own| own == target));
            let [stuck_at, flip] =
                [FaultModel::StuckAt, FaultModel::Flip].map(|model| own().map(|site| model.population(site)).sum());
            (flip > 0).then_some(Population { target: target.name(), stuck_at, flip })
        };
        Ok(Self {
            format_version: 1,
            task,
            input_shape: models::input_spec(&model, task).shape,
            layers,
            forest,
            tensors: sites.iter().filter_map(|site| tensor_facts(&model, site)).collect(),
            populations: Target::ALL.into_iter().filter_map(population).collect(),
        })
    }
}

fn tensor_facts(model: &Model, site: &Site) -> Option<TensorFacts> {
    let (format, stored) = match (site.place, model) {
        (Place::Stored(id), _) => (model.tensors()[id.0].codec.format, Some(&model.tensors()[id.0])),
        (Place::Value(value), Model::Network(network)) => (network.codec(value).format, None),
        (Place::Array(place), Model::Network(network)) => (network.systolic_array().format(place.register), None),
        (_, Model::Forest(_)) => (Format::F32, None),
    };
    let values = || stored.into_iter().flat_map(|tensor| (0..tensor.words.len()).map(|index| tensor.value(index)));
    Some(TensorFacts {
        tensor: site.name.clone(),
        layer: site.layer.clone(),
        target: site.targets().next()?.name(),
        format: format.to_string(),
        shape: site.shape.clone(),
        elements: site.elements(),
        min: values().reduce(f32::min),
        max: values().reduce(f32::max),
        population: FaultModel::StuckAt.population(site),
        live_share: site.buffer.map(Liveness::share),
    })
}

/// A layer for each named value of the network. The unnamed operations before a value count as part of its layer.
fn layers(network: &Network) -> Vec<Layer> {
    let (mut layers, mut multiply_adds, mut linear) = (Vec::new(), 0, None);
    let names = LayerNames::of(network);
    for node in &network.nodes {
        if matches!(node.op, Op::Linear(_) | Op::Product(_) | Op::Attention(_)) {
            multiply_adds += network.work(node);
            linear = Some(&node.op);
        }
        let value = network.value(node.output);
        if !value.name.is_empty() {
            layers.push(Layer {
                output: value.name.clone(),
                operation: linear.take().unwrap_or(&node.op).definition(|op| op.name()),
                layer: names.of_value(node.output).unwrap_or(&value.name).into(),
                shape: value.shown_shape().to_vec(),
                multiply_adds: std::mem::take(&mut multiply_adds),
            });
        }
    }
    layers
}
