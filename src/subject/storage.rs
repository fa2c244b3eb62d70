//! Puts a model into the formats that were asked for.

use super::loading::{Aim, Subject};
use crate::engine::{Engine, Sighting};
use crate::error::{Error, Result};
use crate::fault::{Corruption, Place};
use crate::model::Model;
use crate::model::network::{Network, Operand, ValueId};
use crate::model::op::Op;
use crate::monitor::{Monitor, StopOnly};
use crate::number::{Codec, Format};
use crate::settings::{Storage, SubjectSettings};

/// Stores `model`'s weights or thresholds in `format`, and gives the number that saturated.
pub fn store_weights(model: &mut Model, format: Storage) -> Result<u64> {
    let Some(format) = format.0 else { return Ok(0) };
    match model {
        Model::Network(_) if matches!(format, Format::Uint { .. }) => Err(not_for_networks("--format", format)),
        Model::Network(network) if let Some(kernel) = network.quantised_kernel() => {
            Err(quantised_already("--format", format, kernel))
        }
        Model::Network(network) => Ok(network.store_weights(format)),
        Model::Forest(forest) => forest.store_thresholds(format),
    }
}

fn not_for_networks(flag: &str, format: Format) -> Error {
    let more = if flag == "--format" { ", intN-channel" } else { "" };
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
    /// Without a `monitor` the model is not run, and the steps of int8 activations mean nothing.
    pub(super) fn store(
        &mut self,
        options: &SubjectSettings,
        aim: Aim<'_>,
        monitor: Option<&dyn Monitor>,
    ) -> Result<()> {
        let activation_format = options.activation_format.narrowing();
        self.original = options.format.narrowing().or(activation_format).map(|_| self.model.clone());
        self.saturated.weights = store_weights(&mut self.model, options.format)?;
        if let (Model::Network(_), Some(format @ Format::Int { width: 8, .. })) = (&self.model, options.format.0) {
            let note = format!(
                "--format {format} leaves out a deployed model's int32 biases, zero points and scales, and its own \
                 rounding of activations; for those, give the quantised ONNX file (see docs/quantised.md)"
            );
            monitor.inspect(|monitor| monitor.warn(&note));
            self.warnings.push(note);
        }
        self.protect_memory(&options.protection)?;
        let Some(format) = activation_format else { return Ok(()) };
        let codecs = match &self.model {
            Model::Network(network) => self.activation_codecs(network, format, aim, monitor)?,
            Model::Forest(_) => Vec::new(),
        };
        match &mut self.model {
            Model::Network(network) => network.store_activations(codecs),
            Model::Forest(forest) => {
                self.saturated.activations = forest.store_features(format, &self.dataset.values)?
            }
        }
        Ok(())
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
        for site in aim(&self.sites())? {
            if let (Place::Value(value), None) = (site.place, site.target) {
                values.push(value);
            }
        }
        values.sort_unstable();
        values.dedup();
        let largest = match monitor.filter(|_| format.has_steps()) {
            Some(monitor) => {
                let ranges =
                    self.engine(monitor)?.observe(&[Corruption::None], &values, None, &StopOnly(monitor))?.comparisons;
                ranges.iter().map(|range| range.golden.max.max(-range.golden.min).max(0.0) as f32).collect()
            }
            None => vec![1.0; values.len()],
        };
        Ok(values.into_iter().zip(largest).map(|(value, largest)| (value, Codec::spanning(format, largest))).collect())
    }

    /// How many of a network's golden activations saturate on their way into their format, over all inputs.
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
        let ranges = engine.observe(&[Corruption::None], &values, None, &watch)?.comparisons;
        // Only the values whose range is too wide need to leave the device.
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
            engine.observe(&[Corruption::None], &values, Some(&mut count), &watch)?;
        }
        Ok(saturated)
    }
}
