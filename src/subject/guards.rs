//! Finds the bounds for `clip` and `range-check`, and what they do to inputs with no fault.

use std::path::Path;
use std::sync::Arc;

use super::loading::Subject;
use super::models;
use super::protection::protectable;
use crate::dataset::{self, DataOptions, Dataset};
use crate::engine::{Engine, alarms};
use crate::error::{Error, Result};
use crate::fault::target::Target;
use crate::fault::{Corruption, Place};
use crate::model::guard::Guard;
use crate::model::network::ValueId;
use crate::model::{Model, RuleNumber};
use crate::monitor::{Monitor, StopOnly};
use crate::outcome::Prediction;
use crate::results::ProtectionFacts;
use crate::settings::SubjectSettings;

impl Subject {
    /// Guards the activations, which must be in their format already. Without a `monitor` it only checks that it could.
    pub(super) fn guard_activations(&mut self, options: &SubjectSettings, monitor: Option<&dyn Monitor>) -> Result<()> {
        let (calibrate, margin) = (options.protection.calibrate.as_deref(), options.protection.clip_margin.0);
        let Some(scheme) = self.protection.scheme.clone().filter(|scheme| scheme.has_guards()) else {
            let unused = "--calibrate gives the bounds for clip and range-check, and --protect names neither";
            return calibrate.map_or(Ok(()), |_| Err(Error::Usage(unused.into())));
        };
        let refuse = |cause: &str| Err(Error::Usage(format!("--protect {scheme}: {cause}")));
        if matches!(self.model, Model::Forest(_)) {
            return refuse("a forest has no activations to bound; use parity, secded or tmr");
        }
        let mut sites = protectable(models::sites(&self.model), &options.protection)?;
        sites.retain(|site| site.target == Some(Target::Activation));
        if sites.is_empty() {
            return refuse("it bounds the tensors of --target activation, and the model or --protect-tensors has none");
        }
        if let Some((_, facts)) = &mut self.protection_cost {
            facts.guarded_values = sites.iter().map(|site| site.elements()).sum();
        }
        let inputs = match calibrate {
            Some(path) => self.calibration(path, options)?,
            None => Arc::clone(&self.dataset),
        };
        if calibrate.is_some() && scheme.checks_ranges() {
            // Only bounds from other inputs raise false alarms, which earlier releases counted as detections.
            self.rule_number = self.rule_number.max(RuleNumber::CHANGED_IN_0_2);
        }
        let Some(monitor) = monitor else { return Ok(()) };

        let values: Vec<ValueId> = sites
            .iter()
            .filter_map(|site| if let Place::Value(value) = site.place { Some(value) } else { None })
            .collect();
        let watch = &StopOnly(monitor);
        let mut engine = self.hardware.engine(&self.model, &inputs, self.rule, watch)?;
        let ranges = engine.observe(&[Corruption::None], &values, None, watch)?.comparisons;
        if calibrate.is_some() {
            self.unguarded = Some(self.engine_for(&self.model, monitor)?.golden().to_vec());
        }
        if calibrate.is_some() && scheme.clips() {
            self.original.get_or_insert_with(|| self.model.clone());
        }
        let guards = ranges.iter().map(|range| {
            // A tensor with no finite value has no range.
            let (least, greatest) =
                if range.golden.finite > 0 { (range.golden.min, range.golden.max) } else { (0.0, 0.0) };
            let room = margin * (greatest - least);
            let [low, high] = [least - room, greatest + room].map(|end| (end as f32).clamp(f32::MIN, f32::MAX));
            Guard { low, high, clips: scheme.clips(), alarms: scheme.checks_ranges() }
        });
        if let Model::Network(network) = &mut self.model {
            network.guard_activations(values.into_iter().zip(guards));
        }
        Ok(())
    }

    /// All the inputs at `path`, prepared as the campaign's own are.
    fn calibration(&mut self, path: &Path, options: &SubjectSettings) -> Result<Arc<Dataset>> {
        let own = options.data_options();
        // A column of labels within the data must not be taken for a feature.
        let label_column = own.label_column.clone().filter(|_| own.labels.is_none());
        let how =
            DataOptions { data: path.into(), labels: None, label_column, skip: 0, limit: None, sample: None, ..own };
        let loaded =
            dataset::load(&how, dataset::InMemory::default(), &models::input_spec(&self.model, self.rule.task))?;
        self.sha256.insert("calibrate".into(), loaded.data_sha256);
        Ok(Arc::new(loaded.dataset))
    }

    /// Adds to `facts` what bounds from other inputs do to the fault-free `engine`.
    pub(super) fn measure_guards(
        &self,
        facts: &mut ProtectionFacts,
        engine: &mut dyn Engine,
        accuracy: impl Fn(&[Prediction]) -> Option<f64>,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        let (Some(unguarded), Some(scheme)) = (&self.unguarded, &self.protection.scheme) else { return Ok(()) };
        if let (Model::Network(network), true) = (&self.model, scheme.checks_ranges()) {
            let by_input = alarms::false_alarms(engine, network, &StopOnly(monitor))?;
            facts.false_alarms = Some(by_input.into_iter().map(u64::from).sum());
        }
        if scheme.clips() {
            let changed = unguarded.iter().zip(engine.golden()).filter(|(before, now)| before != now);
            facts.changed_by_clipping = Some(changed.count() as u64);
        }
        facts.accuracy_lost = accuracy(unguarded).zip(accuracy(engine.golden())).map(|(before, now)| before - now);
        Ok(())
    }
}
