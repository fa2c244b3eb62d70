//! Converts a model's weights and activations to the number formats that were asked for.

use super::loading::{Aim, Subject};
use crate::engine::{Engine, Request, Sighting};
use crate::error::{Error, Result};
use crate::fault::Place;
use crate::memory;
use crate::model::network::{Network, Operand, ValueId};
use crate::model::op::Op;
use crate::model::tensor::Role;
use crate::model::{Model, RuleNumber};
use crate::monitor::{Monitor, StopOnly};
use crate::number::{Codec, Format, PackedWords};
use crate::settings::{Storage, SubjectSettings};

/// The range that a dry run takes for each activation. It is so wide that no `--fault set:` is refused which the measured
/// range would allow.
const UNMEASURED_RANGE: f32 = 1e9;
const DOUBLES: &str = "faults strike only the upper 32 bits of each double, so bit 31 here is its bit 63. Populations \
                       and rates are those of the upper bits: over all 64, single bits are Unsafe about half as often. \
                       Activations are computed in f32";

/// Stores `model`'s weights or thresholds in `format`, and returns how many of them saturated.
pub fn store_weights(model: &mut Model, format: Storage) -> Result<u64> {
    let Some(format) = format.0 else { return Ok(0) };
    match model {
        Model::Network(_) if matches!(format, Format::Uint { .. }) => Err(not_for_networks("--format", format)),
        Model::Network(network) if let Some(kernel) = network.quantised_kernel() => {
            Err(quantised_already("--format", format, kernel))
        }
        Model::Network(network) => {
            let kernels = || {
                network
                    .tensors
                    .iter()
                    .filter(|it| it.role == Role::Weight && it.codec.format != format)
                    .map(|it| it.words.len())
            };
            // Encoding a kernel needs memory for a value and a channel number for each of its elements.
            let bytes = PackedWords::bytes_for(format, kernels().sum()) + 8 * kernels().max().unwrap_or(0);
            memory::require(bytes, format_args!("--format {format}"), "choose a narrower format, or leave it out")?;
            Ok(network.store_weights(format))
        }
        Model::Forest(forest) => forest.store_thresholds(format),
    }
}

/// The type of float that the file computes in, or `stored` if it has several.
fn default_activation_format(model: &Model) -> Storage {
    match model {
        Model::Network(network) => Storage(network.common_float_type()),
        Model::Forest(_) => Storage(Some(Format::F32)),
    }
}

fn not_for_networks(flag: &str, format: Format) -> Error {
    let more = if flag == "--format" { ", intN-channel, intN-groupG" } else { "" };
    Error::Usage(format!(
        "{flag} {format} is not for a network; use f32, f16, bf16, fp8-e4m3, fp8-e5m2, fixedW.F, intN{more}"
    ))
}

fn quantised_already(flag: &str, format: Format, tensor: &str) -> Error {
    Error::Invalid(format!(
        "{flag} {format}: the model has quantised {tensor:?} already, and faults hit the words that it stores; leave \
         {flag} out, or give the float model"
    ))
}

impl Subject {
    /// Converts the model to its number formats, adds its codes and puts it on its array. Without a `monitor`, as in a
    /// dry run, the model is not run, so the scales of integer activations are placeholders.
    pub(super) fn store(
        &mut self,
        options: &SubjectSettings,
        aim: Aim<'_>,
        monitor: Option<&dyn Monitor>,
    ) -> Result<()> {
        self.name_array(options)?;
        self.store_in_formats(options, aim, monitor)?;
        self.map_to_array(options, monitor)
    }

    fn store_in_formats(
        &mut self,
        options: &SubjectSettings,
        aim: Aim<'_>,
        monitor: Option<&dyn Monitor>,
    ) -> Result<()> {
        self.formats.activations = options.activation_format.unwrap_or_else(|| default_activation_format(&self.model));
        let narrows = match (&self.model, self.formats.activations.0) {
            (Model::Network(network), None) => network.common_float_type() != Some(Format::F32),
            _ => self.formats.activations.narrowing().is_some(),
        };
        self.formats.original = (narrows || options.format.narrowing().is_some()).then(|| self.model.clone());
        self.formats.saturated.weights = store_weights(&mut self.model, options.format)?;
        if let (Model::Network(_), Some(format @ Format::Int { width: 8, .. })) = (&self.model, options.format.0) {
            let warning = format!(
                "--format {format} leaves out a deployed model's int32 biases, zero points and scales, and its own \
                 rounding of activations; for those, give the quantised ONNX file (see docs/quantised.md)"
            );
            self.warn_of_storage(warning, monitor);
        }
        if self.model.tensors().iter().any(|tensor| tensor.codec.format == Format::F64High) {
            self.warn_of_storage(DOUBLES.into(), monitor);
        }
        self.protect_memory(&options.protection, monitor)?;
        if !narrows {
            return Ok(());
        }
        let Some(format) = self.formats.activations.0 else { return self.store_activations_as_in_file(aim) };
        if let Some(monitor) = monitor.filter(|_| format.has_steps()) {
            // The scales span the activations of whole texts, so those are first written with no rounding.
            self.write_golden_texts(monitor)?;
        }
        let codecs = match &self.model {
            Model::Network(network) => self.activation_codecs(network, format, aim, monitor)?,
            Model::Forest(_) => Vec::new(),
        };
        match &mut self.model {
            Model::Network(network) => network.store_activations(codecs),
            Model::Forest(forest) => {
                self.formats.saturated.activations = forest.store_features(format, &self.dataset.values)?
            }
        }
        Ok(())
    }

    fn warn_of_storage(&mut self, warning: String, monitor: Option<&dyn Monitor>) {
        monitor.inspect(|monitor| monitor.warn(&warning));
        self.provenance.warnings.push(warning);
    }

    /// Gives each activation the type of float that the file computes it in.
    fn store_activations_as_in_file(&mut self, aim: Aim<'_>) -> Result<()> {
        let aimed = self.aimed_values(aim)?;
        if let Model::Network(network) = &mut self.model {
            network.store_as_in_file([network.storable_values(), aimed].concat());
        }
        // Earlier releases ran `--activation-format stored` in f32, so their counts must not be mixed with these.
        // Journals of any other format differ in the recorded setting already.
        self.provenance.rule_number = self.provenance.rule_number.max(RuleNumber::CHANGED_IN_0_2);
        Ok(())
    }

    /// The computed values that faults will hit because `--tensors` names them, though they belong to no `--target`.
    fn aimed_values(&self, aim: Aim<'_>) -> Result<Vec<ValueId>> {
        let by_name = aim(&self.sites())?.into_iter().filter(|site| site.target.is_none());
        Ok(by_name.filter_map(|site| if let Place::Value(value) = site.place { Some(value) } else { None }).collect())
    }

    fn activation_codecs(
        &self,
        network: &Network,
        format: Format,
        aim: Aim<'_>,
        monitor: Option<&dyn Monitor>,
    ) -> Result<Vec<(ValueId, Codec)>> {
        if matches!(format, Format::Uint { .. }) || format.is_per_channel() {
            return Err(not_for_networks("--activation-format", format));
        }
        if let Some(activation) = network.quantised_activation() {
            return Err(quantised_already("--activation-format", format, activation));
        }
        let mut values = network.storable_values();
        values.extend(self.aimed_values(aim)?);
        values.sort_unstable();
        values.dedup();
        self.codecs_spanning(values, format, monitor)
    }

    /// For each of `values`, the codec of `format` that spans its golden range.
    pub(super) fn codecs_spanning(
        &self,
        values: Vec<ValueId>,
        format: Format,
        monitor: Option<&dyn Monitor>,
    ) -> Result<Vec<(ValueId, Codec)>> {
        let largest = match monitor.filter(|_| format.has_steps() && !values.is_empty()) {
            Some(monitor) => {
                let ranges = self
                    .engine(monitor)?
                    .run(Request::golden().observing(&values, None), &StopOnly(monitor))?
                    .comparisons;
                ranges.iter().map(|range| range.golden.max.max(-range.golden.min).max(0.0) as f32).collect()
            }
            None => vec![UNMEASURED_RANGE; values.len()],
        };
        Ok(values.into_iter().zip(largest).map(|(value, largest)| (value, Codec::spanning(format, largest))).collect())
    }

    /// How many of a network's golden activations saturate when they are converted to their format, over all inputs.
    pub(super) fn saturated_activations(&self, engine: &mut dyn Engine, monitor: &dyn Monitor) -> Result<u64> {
        let Model::Network(network) = &self.model else { return Ok(0) };
        let stores = network.nodes.iter().filter_map(|node| match (&node.op, &node.operands[..]) {
            (Op::Store(codec), [Operand::Value(raw)]) => Some((*raw, codec)),
            _ => None,
        });
        let stores: Vec<(ValueId, &Codec)> = stores.collect();
        if stores.is_empty() {
            return Ok(0);
        }
        let watch = StopOnly(monitor);
        let mut values: Vec<ValueId> = stores.iter().map(|(value, _)| *value).collect();
        let ranges = engine.run(Request::golden().observing(&values, None), &watch)?.comparisons;
        // Read back only the tensors whose range exceeds their format's, since no others can saturate.
        let too_wide = stores.iter().zip(ranges).filter(|((_, codec), range)| {
            [range.golden.min, range.golden.max].into_iter().any(|end| codec.saturates(0, end as f32))
        });
        let stores: Vec<(ValueId, &Codec)> = too_wide.map(|(store, _)| *store).collect();
        values.retain(|value| stores.iter().any(|(wide, _)| wide == value));
        let mut saturated = 0;
        let mut count = |seen: Sighting<'_>| {
            for (_, codec) in stores.iter().filter(|(value, _)| *value == seen.value) {
                saturated += seen.golden.iter().filter(|&&value| codec.saturates(0, value)).count() as u64;
            }
        };
        if !values.is_empty() {
            engine.run(Request::golden().observing(&values, Some(&mut count)), &watch)?;
        }
        Ok(saturated)
    }
}
