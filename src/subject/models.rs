//! What a campaign needs to know of a model, whichever kind it is.

use bytes::Bytes;

use super::guess;
use crate::dataset::{self, InMemory, InputSpec, ReadLabels, RowSpec};
use crate::error::{Error, Result};
use crate::fault::site::Site;
use crate::fault::target::Target;
use crate::fault::{Place, array};
use crate::import::{self, InputShapes, LoadOptions, Loaded};
use crate::model::Model;
use crate::model::forest::{Forest, Owner, Vote};
use crate::model::layer_names::LayerNames;
use crate::model::network::{Network, ValueId};
use crate::model::tensor::{Role, Tensor, TensorId};
use crate::number::{Codec, Format, Meaning};
use crate::outcome::Task;
use crate::settings::SubjectSettings;

/// Reads the model in `bytes`, the contents of `--model`. Its dynamic axes take their lengths from `data`.
pub fn read(bytes: &Bytes, options: &SubjectSettings, data: InMemory<'_>) -> Result<Loaded> {
    let keep_softmax = options.task == Some(Task::Values);
    let (weights, input_shapes) = (options.weights.clone(), options.input_shape.clone());
    let how = LoadOptions { weights, head: options.head, outputs: options.outputs.clone(), keep_softmax, input_shapes };
    let shapes = || dataset::shapes(&options.data_options(), data).map(InputShapes);
    let mut loaded = import::for_data(&options.model, bytes, &how, &shapes)?;
    match (&mut loaded.model, options.vote) {
        (Model::Forest(forest), Some(Vote::Majority)) => forest.count_votes()?,
        (Model::Network(_), Some(_)) => return Err(Error::Usage("--vote is for random forests; leave it out".into())),
        _ => {}
    }
    Ok(loaded)
}

/// The likeliest task of a model whose outputs have not yet been prepared for a task.
pub fn guess_task(model: &Model, labels: Option<&ReadLabels>) -> Result<Task> {
    match model {
        Model::Network(network) => Ok(guess::task(network, labels)),
        Model::Forest(forest) => forest.task(None),
    }
}

/// Prepares the model's outputs for `task`, or says why they do not fit it.
pub fn end_for(model: &mut Model, task: Task) -> Result<()> {
    match model {
        Model::Network(network) => network.end_for(task, InputSpec::of_network(network, 0).channels_last),
        Model::Forest(forest) => forest.task(Some(task)).map(drop),
    }
}

/// The inputs that `model` takes, and the labels that it takes once it has been prepared for `task`.
pub fn input_spec(model: &Model, task: Task) -> InputSpec {
    let classes = if task == Task::Classification { model.output_elements() } else { 0 };
    let (spec, rows) = match model {
        Model::Network(network) => (InputSpec::of_network(network, classes), network.readout.rows),
        Model::Forest(forest) => (InputSpec::of_forest(forest, classes), None),
    };
    let label_row = match (task, rows) {
        (Task::Values, _) => Some(RowSpec::Numbers(model.output_elements())),
        (Task::MultiLabel, Some(rows)) => Some(RowSpec::Flags(rows.count)),
        (_, rows) => rows.map(|rows| RowSpec::Classes { positions: rows.count, classes: rows.classes }),
    };
    InputSpec { label_row, ..spec }
}

/// Every tensor that a fault can hit. A network's tensors are in the order in which an inference uses them.
pub fn sites(model: &Model) -> Vec<Site> {
    match model {
        Model::Network(network) => network_sites(network),
        Model::Forest(forest) => {
            let (place, width) = (Place::Value(Forest::FEATURE_VALUES), forest.feature_codec.format.bits());
            let values =
                Site::new(Forest::FEATURE_VALUES_NAME, place, Some(Target::FeatureValue), &[forest.features], width);
            let values = Site { meaning: forest.feature_codec.clone().into(), ..values };
            let stored = forest.tensors.iter().enumerate().filter_map(|(id, tensor)| stored_site(TensorId(id), tensor));
            let mut sites: Vec<Site> = stored.chain([values]).collect();
            sites.sort_by_key(|site| site.target);
            sites
        }
    }
}

fn stored_site(id: TensorId, tensor: &Tensor) -> Option<Site> {
    let target = match tensor.role {
        Role::Weight => Target::Weight,
        Role::Bias => Target::Bias,
        Role::Norm => Target::Norm,
        Role::Scale => Target::Scale,
        Role::Other => Target::Other,
        Role::Threshold => Target::Threshold,
        Role::FeatureIndex => Target::FeatureIndex,
        Role::ChildIndex => Target::ChildIndex,
        Role::Leaf => Target::Leaf,
        Role::Constant => return None,
    };
    let site = Site::new(&tensor.name, Place::Stored(id), Some(target), &tensor.shape, tensor.codec.format.bits());
    let meaning = tensor.codec.clone().into();
    (site.elements() > 0).then_some(Site { quantised: tensor.is_quantised(), meaning, ..site })
}

/// What the words of `site` stand for, which have `codec`. Integers that a layer computes with have the scale that the
/// importer has found for them, or none. Other integers, such as token ids and zero points, stand for themselves.
fn meaning(network: &Network, site: &Site, codec: &Codec) -> Meaning {
    let is_from_file = matches!(codec.format, Format::Levels { .. } | Format::Bipolar | Format::Fp8(_));
    let is_scaled = matches!(site.target, None | Some(Target::Weight | Target::Bias | Target::Activation));
    match network.meanings.get(&site.name).filter(|_| is_from_file) {
        Some(meaning) => meaning.clone(),
        None if is_from_file && is_scaled && codec.steps.is_empty() => Meaning::Unknown,
        None if codec.format.is_wide_float() => Codec::plain(codec.format).into(),
        None => codec.clone().into(),
    }
}

fn network_sites(network: &Network) -> Vec<Site> {
    let buffers = network.buffers();
    let value_site = |id: ValueId| {
        let (value, buffer) = (network.value(id), buffers.get(&id));
        let targets = [
            (value.is_input, Target::Input),
            (value.layer_output, Target::Activation),
            (value.in_cache, Target::KvCache),
        ];
        let target =
            targets.into_iter().find_map(|(belongs, target)| (belongs && !value.name.is_empty()).then_some(target));
        let (width, name) = (network.codec(id).format.bits(), buffer.map_or(&value.name, |buffer| &buffer.name));
        let site = Site::new(name, Place::Value(id), target, value.shown_shape(), width);
        (!name.is_empty()).then_some(Site { buffer: buffer.map(|buffer| buffer.liveness), ..site })
    };
    let mut seen = vec![false; network.tensors.len()];
    let mut sites = Vec::from_iter(value_site(network.input));
    for node in &network.nodes {
        let unseen = network.tensors_of(node).filter(|id| !std::mem::replace(&mut seen[id.0], true));
        sites.extend(unseen.filter_map(|id| stored_site(id, network.tensor(id))));
        sites.extend(value_site(node.output));
    }
    sites.extend(network.array.iter().flat_map(array::sites));
    let layers = LayerNames::of(network);
    for site in &mut sites {
        let layer = match site.place {
            Place::Stored(id) => layers.of_tensor(id),
            Place::Value(id) => layers.of_value(id),
            Place::Array(place) => place.layer.and_then(|layer| layers.of_value(network.array_output(layer))),
        };
        layer.into_iter().for_each(|layer| layer.clone_into(&mut site.layer));
        site.meaning = match site.place {
            Place::Stored(id) => meaning(network, site, &network.tensor(id).codec),
            Place::Value(id) => meaning(network, site, network.codec(id)),
            Place::Array(_) => continue,
        };
    }
    sites
}

/// The tree and node that each element of the tensor at `place` belongs to. It is empty unless that is a forest's
/// stored tensor.
pub fn owners(model: &Model, place: Place) -> Vec<Owner> {
    match (model, place) {
        (Model::Forest(forest), Place::Stored(tensor)) if tensor.0 < forest.tensors.len() => forest.owners(tensor),
        _ => Vec::new(),
    }
}
