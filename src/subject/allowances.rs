//! How far each output element may move in the task `values`: by `--tolerance`, or else by a share of its scale.

use std::sync::Arc;

use super::loading::Subject;
use super::models;
use super::tolerances::{outputs, tolerances};
use crate::dataset::{self, DataOptions, Dataset, InMemory};
use crate::error::{Error, Result};
use crate::model::readout::Allowance;
use crate::model::{Judge, Model};
use crate::monitor::{Monitor, StopOnly};
use crate::outcome::{Prediction, scales};
use crate::settings::SubjectSettings;

/// Scales are measured on this many inputs from the start of the data, whichever inputs the campaign chooses.
const MEASURED_INPUTS: usize = 100;

impl Subject {
    /// Sets how far each output element may move, if the task needs that. The model must already be in its number
    /// formats, and have no range guards yet.
    pub(super) fn set_allowances(
        &mut self,
        options: &SubjectSettings,
        memory: InMemory<'_>,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        if self.rule.task.judge() != Judge::Values || self.own_rule.is_some() {
            return Ok(());
        }
        let tolerances = tolerances(&self.model, options.tolerance.as_ref())?;
        let mut allowances = match tolerances[..] {
            // A single output element needs no measuring, since its scale is its own golden magnitude.
            [None] => return Ok(()),
            _ if !tolerances.contains(&None) => vec![Allowance::WIDEST; tolerances.len()],
            _ => self.measure_scales(options, memory, monitor)?,
        };
        for (allowance, tolerance) in allowances.iter_mut().zip(tolerances) {
            *allowance = tolerance.map_or(*allowance, Allowance::Absolute);
        }
        match &mut self.model {
            Model::Network(network) => network.readout.allowances = allowances,
            Model::Forest(forest) => forest.allowances = allowances,
        }
        Ok(())
    }

    fn measure_scales(
        &mut self,
        options: &SubjectSettings,
        memory: InMemory<'_>,
        monitor: &dyn Monitor,
    ) -> Result<Vec<Allowance>> {
        let explained = |error| match error {
            Error::File { .. } | Error::Invalid(_) => Error::Invalid(format!(
                "{error} (the scales of --task values are measured on the first {MEASURED_INPUTS} inputs of the data, \
                 whichever are chosen; --tolerance needs no scales)"
            )),
            other => other,
        };
        let inputs = Arc::new(self.first_inputs(options, memory).map_err(explained)?);
        let engine = self.hardware.engine(&self.model, &inputs, self.rule, &StopOnly(monitor)).map_err(explained)?;
        let golden = engine.golden().iter().filter_map(|prediction| match prediction {
            Prediction::Outputs(outputs) => Some(&outputs[..]),
            Prediction::Detections(_) => None,
        });
        Ok(scales::measure(&Vec::from_iter(outputs(&self.model).into_iter().map(|(_, shape)| shape)), golden))
    }

    fn first_inputs(&mut self, options: &SubjectSettings, memory: InMemory<'_>) -> Result<Dataset> {
        let chose_all = options.skip == 0 && options.limit.is_none() && options.sample.is_none();
        if chose_all || self.dataset.positions.get(MEASURED_INPUTS - 1) == Some(&(MEASURED_INPUTS - 1)) {
            return Ok(self.dataset.first(MEASURED_INPUTS));
        }
        let own = options.data_options();
        // A column of labels within the data must not be taken for a feature.
        let label_column = own.label_column.clone().filter(|_| own.labels.is_none() && memory.labels.is_none());
        let how =
            DataOptions { labels: None, label_column, skip: 0, limit: Some(MEASURED_INPUTS), sample: None, ..own };
        let spec = models::input_spec(&self.model, self.rule.task);
        let (first, _) = dataset::read(&how, InMemory { labels: None, ..memory }, &spec)?;
        // The hash of a folder of images covers only the chosen ones, so the images that set the scales need a hash of
        // their own.
        if self.provenance.sha256.get("data") != Some(&first.data_sha256) {
            self.provenance.sha256.insert("scales".into(), first.data_sha256);
        }
        Ok(first.dataset)
    }
}
