//! Puts a network on the systolic array of `--systolic`.

use super::loading::Subject;
use crate::error::{Error, Result};
use crate::model::network::{Network, ValueId};
use crate::model::systolic::ArrayDesign;
use crate::model::{Model, WIDEST_INTEGER};
use crate::monitor::Monitor;
use crate::number::Format;
use crate::settings::SubjectSettings;

fn refusal(design: ArrayDesign, cause: &str) -> Error {
    Error::Usage(format!("--systolic {}: {cause}", design.size))
}

fn network_of(model: &mut Model, design: ArrayDesign) -> Result<&mut Network> {
    match model {
        Model::Network(network) if network.decoder.is_some() => {
            Err(refusal(design, "a language model's positions would not meet the array as they do in decoding"))
        }
        Model::Network(network) => Ok(network),
        Model::Forest(_) => Err(refusal(design, "a forest has no multiply-adds to run on an array; leave it out")),
    }
}

/// Maps the layers of `model`, which must be in its number formats, and refuses a model that has none for the array.
/// If activations are stored `as_in_file`, each layer's input is first rounded to the type that the file computes it in.
pub(super) fn map(model: &mut Model, design: ArrayDesign, as_in_file: bool) -> Result<()> {
    let network = network_of(model, design)?;
    if as_in_file {
        network.store_as_in_file(network.unrounded_layer_inputs(None));
    }
    network.map_to_array(design);
    let array = network.systolic_array();
    match (&array.layers[..], array.off_array.iter().max_by_key(|work| work.multiply_adds)) {
        ([], None) => Err(refusal(design, "the model has no convolution and no dense layer; leave it out")),
        ([], Some(work)) => Err(refusal(
            design,
            &format!(
                "no layer can run on the array. The largest, {:?}, cannot because {}. Give the float model, or one \
                 that is statically quantised to {WIDEST_INTEGER} bits",
                work.name, work.reason
            ),
        )),
        _ => Ok(()),
    }
}

/// Refuses formats whose words no multiplier takes together.
fn check_formats(design: ArrayDesign, formats: [Option<Format>; 2]) -> Result<()> {
    let cause = match formats.map(|format| format.filter(|format| !format.is_float())) {
        [None, None] => return Ok(()),
        [Some(weights), Some(inputs)] if weights.bits().max(inputs.bits()) <= WIDEST_INTEGER => return Ok(()),
        [Some(_), Some(_)] => format!(
            "sums of integers with more than {WIDEST_INTEGER} bits outgrow the array's int32; choose a narrower \
             --format and --activation-format"
        ),
        [Some(weights), None] => format!(
            "--format {weights} makes the weights integers, and the array multiplies integers only by integers; add \
             --activation-format int{WIDEST_INTEGER}, or give the quantised model"
        ),
        [None, Some(inputs)] => format!(
            "--activation-format {inputs} makes the inputs integers, and the array multiplies integers only by \
             integers; add --format int{WIDEST_INTEGER}, or give the quantised model"
        ),
    };
    Err(refusal(design, &cause))
}

/// The `bounds` of a range guard on `value`. On an array they are numbers that the value's words can hold, since a
/// clipped value goes into a register.
pub(super) fn storable_bounds(network: &Network, value: ValueId, bounds: [f32; 2]) -> [f32; 2] {
    let codec = network.codec(value);
    let is_on_grid = network.array.is_some() && codec.steps.len() <= 1 && codec.zero_points.len() <= 1;
    bounds.map(|bound| if is_on_grid { codec.round(0, bound).clamp(f32::MIN, f32::MAX) } else { bound })
}

impl Subject {
    /// Checks the settings of the array, and names its tensors, so that they can be chosen before the model is in its
    /// number formats.
    pub(super) fn name_array(&mut self, options: &SubjectSettings) -> Result<()> {
        let Some(design) = options.accelerator.design() else { return Ok(()) };
        network_of(&mut self.model, design)?.map_to_f32_array(design);
        check_formats(design, [options.format.0, options.activation_format.and_then(|format| format.0)])
    }

    /// Maps the layers of a model that is in its number formats. An activation format rounds the layers' outputs, but a
    /// batch norm or an addition may follow. So the layers' inputs are first rounded too, where they need it.
    pub(super) fn map_to_array(&mut self, options: &SubjectSettings, monitor: Option<&dyn Monitor>) -> Result<()> {
        let (Some(design), Model::Network(network)) = (options.accelerator.design(), &self.model) else {
            return Ok(());
        };
        let codecs = match self.formats.activations.narrowing() {
            Some(format) => self.codecs_spanning(network.unrounded_layer_inputs(Some(format)), format, monitor)?,
            None => Vec::new(),
        };
        network_of(&mut self.model, design)?.store_activations(codecs);
        map(&mut self.model, design, self.formats.activations.0.is_none())
    }
}
