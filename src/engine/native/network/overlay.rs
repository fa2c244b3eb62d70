//! Gives each trial of a lane group its own part of a tensor, and computes the metric by which a filter stops trials.

use std::array::from_fn;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x8, u8x32};

use super::batch::Batch;
use super::tensor::{LANES, Octet, Tensor, flushed};
use super::threads::Threads;
use crate::engine::native::level::level;
use crate::plan::{Action, Filter, Metric, Source, Step, TempId};

/// The elements that are gathered together, which stay in the first-level cache.
const TILE: usize = 256;

impl Batch<'_> {
    /// A filter's metric for each trial of one lane group.
    pub fn metric(&self, filter: &Filter, lane_group: usize) -> Octet {
        if let Metric::Nan { temp, .. } = filter.metric {
            return count_nan(self.temps[&temp].lane_group(lane_group));
        }
        let mut sums = Octet::default();
        for temp in &filter.carried {
            let (faulty, golden) = (
                self.temps[temp].lane_group(lane_group),
                self.golden(self.setting.plan.temp(*temp).value, lane_group, 0).0,
            );
            add_changes(faulty, &golden[self.channel(lane_group, 0) * faulty.len()..], &mut sums);
        }
        sums
    }

    /// After a filter, gathers the golden values that `step` reads from the inputs of the batch's trials.
    pub fn gather_golden(&mut self, step: &Step) {
        for read in step.reads.iter().filter(|_| self.stage > 0) {
            if let Source::Golden(value) = read.source {
                let mut gathered = Tensor::new(self.lane_groups.len(), read.elements());
                for (lane_group, to) in gathered.lane_groups_mut().enumerate() {
                    interleave(from_fn(|lane| self.golden(value, lane_group, lane)), to, self.threads);
                }
                self.gathered.insert(value, gathered);
            }
        }
    }

    /// Runs a step that takes a difference from golden or expands a tensor to all channels. It lays each trial's
    /// changed part over the golden tensor of that trial's own input.
    pub fn overlay(&mut self, step: &Step) -> Tensor {
        let (mut output, plan) = (self.new_output(step), self.setting.plan);
        let (temp, shape) = (plan.temp(step.output), &step.reads[0].shape);
        let dirty =
            step.reads.get(1).and_then(|read| if let Source::Temp(temp) = read.source { Some(temp) } else { None });
        let is_cropped = temp.crop.is_some() || dirty.is_some_and(|dirty| plan.temp(dirty).crop.is_some());
        // Without crops, a plane is one row that holds a channel.
        let size =
            if is_cropped { [shape[2], shape[3]] } else { [1, (step.reads[0].elements() / plan.channels).max(1)] };
        let whole =
            Region { first_plane: 0, planes: step.reads[0].elements() / (size[0] * size[1]), corner: [0; 2], size };
        let mut golden = Tensor::new(usize::from(step.action == Action::Change), output.elements);
        for (lane_group, to) in output.lane_groups_mut().enumerate() {
            let region = |id: TempId, lane: usize| {
                let (temp, pixel) =
                    (plan.temp(id), self.setting.copies.pixel(plan, self.lane_groups[lane_group].trials[lane].copy));
                let (corner, size) = temp
                    .crop
                    .as_ref()
                    .map_or(([0; 2], size), |crop| ([0, 1].map(|axis| crop.corners[axis][pixel[axis]]), crop.size));
                let planes = if temp.one_channel { whole.planes / plan.channels } else { whole.planes };
                Region {
                    first_plane: if temp.one_channel { self.channel(lane_group, lane) * planes } else { 0 },
                    planes,
                    corner,
                    size,
                }
            };
            if temp.crop.is_some() {
                to.fill(Octet::splat(if let Action::Expand { fill } = step.action { fill } else { 0.0 }));
                for lane in 0..LANES {
                    let (from, from_lane) = self.golden(temp.value, lane_group, lane);
                    overlay((from, from_lane, whole), (to, lane, region(step.output, lane)));
                }
            } else {
                let part = |lane| {
                    let (from, from_lane) = self.golden(temp.value, lane_group, lane);
                    (
                        &from[if temp.one_channel { self.channel(lane_group, lane) * to.len() } else { 0 }..]
                            [..to.len()],
                        from_lane,
                    )
                };
                interleave(from_fn(part), to, self.threads);
            }
            let Some(dirty) = dirty else { continue };
            let (from, is_change) = (self.temps[&dirty].lane_group(lane_group), step.action == Action::Change);
            if is_change {
                golden.copy_from_slice(to);
            }
            if is_change && !is_cropped {
                to.copy_from_slice(from);
            } else {
                (0..LANES)
                    .for_each(|lane| overlay((from, lane, region(dirty, lane)), (to, lane, region(step.output, lane))));
            }
            if is_change {
                if let Some(sums) = self.changes.get_mut(lane_group) {
                    add_changes(to, &golden, sums);
                }
                for (x, was) in to.iter_mut().zip(golden.iter()) {
                    *x = x.zip(*was, |x, was| if x == was { 0.0 } else { flushed(x - was) });
                }
            }
        }
        output
    }
}

/// The part of a tensor that one trial holds: some planes, and a rectangle of each.
#[derive(Clone, Copy)]
struct Region {
    first_plane: usize,
    planes: usize,
    corner: [i32; 2],
    size: [usize; 2],
}

/// Copies what lane `from_lane` of `from` holds of `region` into lane `lane` of `to`, where both hold it.
fn overlay((from, from_lane, held): (&[Octet], usize, Region), (to, lane, region): (&mut [Octet], usize, Region)) {
    let [rows, columns] = [0, 1].map(|axis| {
        let end = |it: Region| it.corner[axis] + it.size[axis] as i32;
        held.corner[axis].max(region.corner[axis])..end(held).min(end(region))
    });
    let planes = held.first_plane.max(region.first_plane)
        ..(held.first_plane + held.planes).min(region.first_plane + region.planes);
    for plane in planes.filter(|_| !columns.is_empty()) {
        for row in rows.clone() {
            let first = |it: Region| {
                ((plane - it.first_plane) * it.size[0] + (row - it.corner[0]) as usize) * it.size[1]
                    + (columns.start - it.corner[1]) as usize
            };
            for (to, from) in to[first(region)..][..columns.len()].iter_mut().zip(&from[first(held)..]) {
                to.0[lane % LANES] = from.0[from_lane % LANES];
            }
        }
    }
}

/// Fills each lane of `to` from a lane of another lane group.
pub fn interleave(sources: [(&[Octet], usize); LANES], to: &mut [Octet], threads: Threads) {
    let is_first = |lane: &usize| sources[..*lane].iter().all(|earlier| !std::ptr::eq(earlier.0, sources[*lane].0));
    let keeps_lanes = sources.iter().enumerate().all(|(lane, source)| source.1 == lane);
    let bytes: [u8; 4 * LANES] = from_fn(|byte| (4 * sources[byte / 4].1 + byte % 4) as u8);
    threads.for_work(LANES * to.len()).each_piece(to, 1, |first, to| {
        let length = to.len();
        if keeps_lanes && (0..LANES).filter(is_first).count() == 1 {
            return to.copy_from_slice(&sources[0].0[first..][..length]);
        }
        // Each lane group that is read takes one pass, which shuffles its lanes into place.
        dispatch!(level(), simd => for (start, to) in (first..).step_by(TILE).zip(to.chunks_mut(TILE)) {
            for from in (0..LANES).filter(is_first).map(|lane| sources[lane].0) {
                let is_own = f32x8::load_array(simd, from_fn(|lane| f32::from(std::ptr::eq(sources[lane].0, from))));
                let (is_other, bytes) = (is_own.simd_eq(0.0), u8x32::load_array(simd, bytes));
                for (to, from) in to.iter_mut().zip(&from[start..]) {
                    let moved = f32x8::load_array_ref(simd, &from.0).swizzle_dyn(bytes);
                    is_other.select(f32x8::load_array_ref(simd, &to.0), moved).store_array(&mut to.0);
                }
            }
        });
    });
}

/// Adds the squared differences from golden to `sums`, which stay zero only where nothing differs.
fn add_changes(faulty: &[Octet], golden: &[Octet], sums: &mut Octet) {
    dispatch!(level(), _ => {
        let mut total = *sums;
        for (faulty, golden) in faulty.iter().zip(golden) {
            // A tiny change is raised to one whose square is not subnormal, so that it still counts.
            let change = faulty.zip(*golden, |x, was| if x == was { 0.0 } else if (x - was).abs() < 2e-19 { 2e-19 } else { x - was });
            total = total.zip(change, |sum, change| sum + change * change);
        }
        *sums = total;
    });
}

fn count_nan(lane_group: &[Octet]) -> Octet {
    let mut counts = [0_u32; LANES];
    dispatch!(level(), _ => for octet in lane_group {
        for (count, value) in counts.iter_mut().zip(octet.0) {
            *count += u32::from(value.is_nan());
        }
    });
    Octet(counts.map(|count| count as f32))
}
