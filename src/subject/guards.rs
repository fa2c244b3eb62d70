//! Finds the bounds for `clip` and `range-check`, and what they do to inputs with no fault.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use super::array::storable_bounds;
use super::hardware::Hardware;
use super::loading::Subject;
use super::models;
use crate::dataset::{self, DataOptions, Dataset};
use crate::engine::{Engine, Request, alarms};
use crate::error::{Error, Result};
use crate::fault::Place;
use crate::fault::target::Target;
use crate::model::guard::Guard;
use crate::model::network::{Node, ValueId};
use crate::model::op::{Op, Unary};
use crate::model::{Model, RuleNumber};
use crate::monitor::{Monitor, StopOnly};
use crate::outcome::{Moments, Prediction};
use crate::results::ProtectionFacts;
use crate::settings::SubjectSettings;

impl Subject {
    /// Adds range guards to the activations, which must already be in their number format. Without a `monitor`, as in a
    /// dry run, it only checks the settings.
    pub(super) fn guard_activations(&mut self, options: &SubjectSettings, monitor: Option<&dyn Monitor>) -> Result<()> {
        let (calibrate, margin) = (options.protection.calibrate.as_deref(), options.protection.clip_margin.0);
        let Some(scheme) = self.protection.scheme.clone().filter(|scheme| scheme.has_guards()) else {
            let unused = "--calibrate gives the bounds for clip and range-check, and --protect names neither";
            let is_unused = calibrate.is_some() && !self.protection_setup.is_plan;
            return if is_unused { Err(Error::Usage(unused.into())) } else { Ok(()) };
        };
        let refuse = |cause: &str| Err(Error::Usage(format!("--protect {scheme}: {cause}")));
        if matches!(self.model, Model::Forest(_)) {
            return refuse("a forest has no activations to bound; use parity, secded or tmr");
        }
        let mut sites = models::sites(&self.model);
        sites.retain(|site| site.target == Some(Target::Activation) && self.scheme_of(site).has_guards());
        if sites.is_empty() {
            return refuse("it bounds the tensors of --target activation, and the model or --protect-tensors has none");
        }
        if let Some((_, facts)) = &mut self.protection_setup.cost {
            facts.guarded_values = sites.iter().map(|site| site.elements()).sum();
        }
        let inputs = match calibrate {
            Some(path) => self.calibration_inputs(path, options, monitor)?,
            None => Arc::clone(&self.dataset),
        };
        if calibrate.is_some() && scheme.checks_ranges() {
            // Earlier releases counted false alarms as detections. That affects only campaigns whose bounds come from
            // other inputs, since no others have false alarms.
            self.provenance.rule_number = self.provenance.rule_number.max(RuleNumber::CHANGED_IN_0_2);
        }
        let Some(monitor) = monitor else { return Ok(()) };

        let values: Vec<ValueId> = sites
            .iter()
            .filter_map(|site| if let Place::Value(value) = site.place { Some(value) } else { None })
            .collect();
        let watch = &StopOnly(monitor);
        let mut engine = self.hardware.engine(&self.model, &inputs, self.rule, watch)?;
        let ranges = engine.run(Request::golden().observing(&values, None), watch)?.comparisons;
        if calibrate.is_some() {
            self.protection_setup.unguarded = Some(self.engine_for(&self.model, monitor)?.golden().to_vec());
        }
        if calibrate.is_some() && scheme.clips() {
            self.formats.original.get_or_insert_with(|| self.model.clone());
        }
        self.protection_setup.calibration = Some((inputs, margin));
        let schemes = Vec::from_iter(sites.iter().map(|site| self.scheme_of(site)));
        if let Model::Network(network) = &mut self.model {
            let guards = values.into_iter().zip(ranges).zip(schemes).map(|((value, range), scheme)| {
                let [low, high] = storable_bounds(network, value, bounds(&range.golden, margin));
                (value, Guard { low, high, clips: scheme.clips(), alarms: scheme.checks_ranges() })
            });
            network.guard_activations(Vec::from_iter(guards));
        }
        if calibrate.is_some() && scheme.clips() {
            self.write_golden_texts(monitor)?;
        }
        Ok(())
    }

    /// The model with range guards whose bounds the reference engine has measured itself. Bounds from another engine
    /// may be so tight that the reference engine's different rounding exceeds them, as where a tensor has only one
    /// value.
    pub(super) fn with_reference_bounds(&self, monitor: &dyn Monitor) -> Result<Cow<'_, Model>> {
        let (Model::Network(network), Some((inputs, margin))) = (&self.model, &self.protection_setup.calibration)
        else {
            return Ok(Cow::Borrowed(&self.model));
        };
        let (mut unbounded, mut bounded, watch) = (network.clone(), network.clone(), &StopOnly(monitor));
        let is_guard = |node: &&mut Node| matches!(node.op, Op::Unary(Unary::Guard(_)));
        let disarm = |node: &mut Node| {
            node.op = Op::Unary(Unary::Guard(Guard::default()));
            node.first_input()
        };
        let values: Vec<ValueId> = unbounded.nodes.iter_mut().filter(is_guard).map(disarm).collect();
        let mut engine = Hardware::Reference.engine(&Model::Network(unbounded), inputs, self.rule, watch)?;
        let ranges = engine.run(Request::golden().observing(&values, None), watch)?.comparisons;
        for (node, range) in bounded.nodes.iter_mut().filter(is_guard).zip(ranges) {
            let ends = storable_bounds(network, node.first_input(), bounds(&range.golden, *margin));
            if let Op::Unary(Unary::Guard(guard)) = &mut node.op {
                [guard.low, guard.high] = ends;
            }
        }
        Ok(Cow::Owned(Model::Network(bounded)))
    }

    /// All the inputs at `path`, prepared as the campaign's own are. Without a `monitor`, no text is written.
    fn calibration_inputs(
        &mut self,
        path: &Path,
        options: &SubjectSettings,
        monitor: Option<&dyn Monitor>,
    ) -> Result<Arc<Dataset>> {
        let own = options.data_options();
        // A column of labels within the data must not be taken for a feature.
        let label_column = own.label_column.clone().filter(|_| own.labels.is_none());
        let how =
            DataOptions { data: path.into(), labels: None, label_column, skip: 0, limit: None, sample: None, ..own };
        if let Some(language) = &self.language {
            let (inputs, sha256) = language.other_inputs(&how, &self.model, monitor)?;
            self.provenance.sha256.insert("calibrate".into(), sha256);
            return Ok(Arc::new(inputs));
        }
        let loaded =
            dataset::load(&how, dataset::InMemory::default(), &models::input_spec(&self.model, self.rule.task))?;
        self.provenance.sha256.insert("calibrate".into(), loaded.data_sha256);
        Ok(Arc::new(loaded.dataset))
    }

    /// Adds to `facts` the false alarms and changed answers that bounds from `--calibrate` cause in the fault-free
    /// `engine`.
    pub(super) fn measure_guards(
        &self,
        facts: &mut ProtectionFacts,
        engine: &mut dyn Engine,
        accuracy: impl Fn(&[Prediction]) -> Option<f64>,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        let (Some(unguarded), Some(scheme)) = (&self.protection_setup.unguarded, &self.protection.scheme) else {
            return Ok(());
        };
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

/// The range of a tensor's golden values, widened on each side by `margin` times its width.
fn bounds(golden: &Moments, margin: f64) -> [f32; 2] {
    // A tensor with no finite value has no range.
    let (least, greatest) = if golden.finite > 0 { (golden.min, golden.max) } else { (0.0, 0.0) };
    let room = margin * (greatest - least);
    [least - room, greatest + room].map(|end| (end as f32).clamp(f32::MIN, f32::MAX))
}
