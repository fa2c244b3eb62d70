//! Filters (`Filter`) and packed stages: computes each trial's metric, and gathers the survivors' tensors into new
//! quads.

use super::call::{Call, Extent, Size, Slot};
use super::finish::Finish;
use super::lowering::{Lowered, Lowering};
use super::operand::{Held, Overlay};
use super::params::{ChangeParams, FilterParams, OverlayParams, PartParams};
use crate::plan::{Action, Crop, Filter, Metric, Source, Step, TempId};

/// The number of elements in one partial sum of `metric.wgsl`. It is the same in every profile, as it decides the sums'
/// order.
const METRIC_SPAN: usize = 64;

impl Lowering<'_> {
    /// Adds the calls that compute a filter's metric, and returns the partial sums to fetch. Each holds a part of every
    /// trial's metric. Where ranges are checked, the verdicts follow.
    pub fn metric(&mut self, filter: &Filter) -> Vec<(Slot, Size)> {
        let (temps, change) = match &filter.metric {
            Metric::Change => (&filter.carried[..], true),
            Metric::Nan { temp, .. } => (std::slice::from_ref(temp), false),
        };
        let mut metric = |&temp: &TempId| {
            let faulty = self.held(Source::Temp(temp));
            let golden = if change { self.golden_buffer(self.plan.temp(temp).value).slot } else { Slot::Unused };
            let (count, sums) = (faulty.count(), faulty.count().div_ceil(METRIC_SPAN));
            let (size, kernel) =
                (Size::per_quad(4 * sums), self.kernel_spanning("metric", "network/metric.wgsl", change, METRIC_SPAN));
            let params =
                ChangeParams { faulty: faulty.source(), count: count as u32, elements: faulty.elements as u32 };
            let call = Call::new(kernel.with("CHANGE", change.into()), Extent::PerQuad(sums)).params(params);
            let output = self.scratch(size);
            self.push(call.buffers([faulty.slot, golden], [output]).costing(0, count));
            (output, size)
        };
        let mut results: Vec<_> = temps.iter().map(&mut metric).collect();
        results.extend(self.network.checks_ranges().then_some((self.verdicts, Size::per_quad(1))));
        results
    }

    /// Whether the device can decide the trials at `filter`. The host must see each trial's metric for a pilot, and its
    /// alarm where ranges are checked.
    pub fn can_compact(&self, filter: &Filter, finish: Finish) -> bool {
        let counts = matches!(finish, Finish::Count { .. } | Finish::Show { .. }) && !self.network.checks_ranges();
        self.profile.compacts
            && counts
            && self.stage == 0
            && filter.metric == Metric::Change
            && !filter.carried.is_empty()
    }

    /// Adds the calls that compute a filter's metric, decide each trial and list the survivors. Returns what to fetch.
    pub fn compact(&mut self, filter: &Filter) -> Vec<(Slot, Size)> {
        let (partial_sums, loops) = (self.metric(filter), self.profile.limits.loops);
        let runs = Vec::from_iter(partial_sums.into_iter().flat_map(|(sums, size)| {
            let count = size.per_quad / 4;
            (0..count).step_by(loops).map(move |first| (sums, [count, first, count.min(first + loops)]))
        }));
        let (totals, survivors) = (self.scratch(Size::per_quad(4)), self.scratch(Size::per_quad(4)));
        let listed = self.scratch(Size { per_input_quad: 1, ..Size::default() });
        self.fill(listed, 0);
        for (position, &(sums, run)) in runs.iter().enumerate() {
            let kernel = (self.kernel_spanning("filter", "network/filter.wgsl", false, 1))
                .with("RESUME", (position > 0).into())
                .with("LAST", (position + 1 == runs.len()).into());
            let [count, first, end] = run.map(|number| number as u32);
            let call = Call::new(kernel, Extent::PerQuad(1))
                .params(FilterParams { count, first, end })
                .buffers([sums, Slot::Expected, Slot::AuditKeys], [totals, self.verdicts, listed, survivors]);
            self.push(call.costing(0, (end - first) as usize));
        }
        self.count().into_iter().chain([(survivors, Size::per_quad(4))]).collect()
    }

    /// Lowers, in a packed stage, a step that takes a difference from golden or expands a tensor to all channels.
    pub fn overlay_step(&mut self, step: &Step) {
        let temp = self.plan.temp(step.output);
        let dirty =
            step.reads.get(1).and_then(|read| if let Source::Temp(temp) = read.source { Some(temp) } else { None });
        let fill = if let Action::Expand { fill } = step.action { fill } else { 0.0 };
        let overlay = Overlay {
            golden: Some(self.golden_buffer(temp.value)),
            dirty,
            is_change: step.action == Action::Change,
            fill,
        };
        let output = self.output(step.output);
        self.overlay(overlay, output, temp.crop.as_ref(), &step.reads[0].shape);
    }

    /// Gathers `output` from `overlay`. It is a whole tensor of `shape`, or the `crop` of it if one is given.
    pub fn overlay(&mut self, overlay: Overlay, output: Held, crop: Option<&Crop>, shape: &[usize]) {
        let (dirty, is_carried) = match overlay.dirty.map(|temp| (temp, self.temps[&temp].clone())) {
            Some((_, Lowered::Carried(held))) => (held, true),
            Some((temp, _)) => (self.held(Source::Temp(temp)), false),
            None => (Held::UNUSED, false),
        };
        let dirty_crop = overlay.dirty.and_then(|temp| self.plan.temp(temp).crop.as_ref());
        let (elements, crops) = (shape.iter().product::<usize>(), crop.or(dirty_crop).is_some());
        // Without crops, a plane is one row that holds a channel.
        let plane = if crops { [shape[2], shape[3]] } else { [1, elements / self.plan.channels] };
        let mut table = Vec::new();
        let mut part = |held: Held, crop: Option<&Crop>| {
            let size = crop.map_or(plane, |crop| crop.size);
            let mut start = |corners: &[i32]| {
                table.extend(corners.iter().map(|&corner| corner as u32));
                (table.len() - corners.len()) as u32
            };
            PartParams {
                size: size.map(|length| length as u32),
                count: held.count() as u32,
                channel_planes: if held.is_one_channel() { (held.count() / (size[0] * size[1])) as u32 } else { 0 },
                corners: crop.map_or([u32::MAX; 2], |crop| crop.corners.each_ref().map(|corners| start(corners))),
                _padding: [0; 2],
            }
        };
        let params = OverlayParams {
            output: part(output, crop),
            dirty: part(dirty, dirty_crop),
            plane: plane.map(|length| length as u32),
            elements: elements as u32,
            fill: overlay.fill,
            low: dirty.clip[0],
            high: dirty.clip[1],
            carried: is_carried.into(),
            struck_columns: self.plan.struck_plane.map_or(1, |[_, columns]| columns as u32),
        };
        let kernel = (self.kernel("overlay", "network/overlay.wgsl", false))
            .with("GOLDEN", overlay.golden.is_some().into())
            .with("DIRTY", overlay.dirty.is_some().into())
            .with("CHANGE", overlay.is_change.into())
            .with("CROPS", crops.into());
        let (golden, corners) =
            (overlay.golden.unwrap_or(Held::UNUSED).slot, if crops { self.table(table) } else { Slot::Unused });
        // The kernel reads each element trial by trial.
        let call = self.over(kernel, output.count()).params(params).costing(0, 4 * output.count());
        self.push(call.buffers([Slot::Lanes, corners, golden, dirty.slot], [output.slot]));
    }
}
