//! Adds the predictions up by tensor, bit and channel, and works out what protecting the worst of them would gain.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::part::{Count, Part};
use crate::fault::Place;
use crate::fault::site::Site;
use crate::model::network::Network;
use crate::results::map::{Curve, MapRow};

const WORST_CHANNELS: usize = 16;
/// A curve keeps a point once its share of the bits has grown by this factor.
const CURVE_STEP: f64 = 1.15;

/// The faults and the predicted Unsafe trials of some bits.
#[derive(Clone, Copy, Default)]
struct Sum {
    faults: u64,
    predicted: u64,
    /// The trials whose fault lies beyond the end of a language model's text.
    not_reached: u64,
}

impl Sum {
    fn add(&mut self, predicted: u32) {
        (self.faults, self.predicted) = (self.faults + 1, self.predicted + u64::from(predicted));
    }

    fn of(all: &[Self]) -> Self {
        let sum = |of: fn(&Self) -> u64| all.iter().map(of).sum::<u64>();
        Self { faults: sum(|it| it.faults), predicted: sum(|it| it.predicted), not_reached: sum(|it| it.not_reached) }
    }
}

struct OfTensor<'a> {
    site: &'a Site,
    by_bit: [Sum; 32],
    /// The listed faults that replace a whole word, and so have no bit.
    whole_words: Sum,
    by_channel: Vec<Sum>,
}

pub struct Totals<'a> {
    inputs: u64,
    /// The number of positions that each of a language model's texts reaches. It is empty for any other model.
    lengths: Vec<usize>,
    tensors: Vec<OfTensor<'a>>,
    /// The number of faults with each number of predicted Unsafe trials above zero.
    by_count: BTreeMap<u32, u64>,
}

impl<'a> Totals<'a> {
    pub fn new(inputs: usize, lengths: Vec<usize>) -> Self {
        Self { inputs: inputs as u64, lengths, tensors: Vec::new(), by_count: BTreeMap::new() }
    }

    /// Adds the `counts` of `part`, and gives its number of faults that are predicted Unsafe on some input.
    pub fn add<C: Count>(&mut self, network: &Network, part: &Part<'a>, counts: &[C]) -> u64 {
        let (by_bit, whole_words, by_channel) = Default::default();
        let mut own = OfTensor { site: part.site, by_bit, whole_words, by_channel };
        let mut by_count = vec![0; self.inputs as usize + 1];
        part.each_fault(0..part.slots(), |slot, fault| {
            let count: u32 = counts[slot].into();
            fault.shown_bit().map_or(&mut own.whole_words, |bit| &mut own.by_bit[usize::from(bit)]).add(count);
            if count > 0 {
                by_count[count as usize] += 1;
            }
        });
        if let (Some(listed), Place::Value(value)) = (&part.listed, part.site.place) {
            for &fault in listed {
                let position = network.position_in_text(value, fault.index).unwrap_or(0);
                let sum = match fault.shown_bit() {
                    Some(bit) => &mut own.by_bit[usize::from(bit)],
                    None => &mut own.whole_words,
                };
                sum.not_reached += self.lengths.iter().filter(|&&length| position >= length).count() as u64;
            }
        }
        if part.listed.is_none() {
            let channels = channels(network, part);
            own.by_channel.resize(channels.iter().max().map_or(0, |&last| last as usize + 1), Sum::default());
            for (&channel, counts) in channels.iter().zip(counts.chunks(part.site.width.into())) {
                let sum = &mut own.by_channel[channel as usize];
                sum.faults += u64::from(part.site.bits.count());
                sum.predicted += counts.iter().map(|&count| u64::from(count.into())).sum::<u64>();
            }
        }
        self.tensors.push(own);
        for (count, &faults) in (0..).zip(&by_count).filter(|(_, faults)| **faults > 0) {
            *self.by_count.entry(count).or_default() += faults;
        }
        by_count.iter().sum()
    }

    fn row(&self, site: &Site, Sum { faults, predicted, not_reached }: Sum) -> MapRow {
        let (tensor, layer, trials) = (site.name.clone(), site.layer.clone(), faults * self.inputs);
        let not_reached = (not_reached > 0).then_some(not_reached);
        MapRow { tensor, layer, faults, trials, not_reached, predicted_unsafe_trials: predicted, ..MapRow::default() }
    }

    pub fn by_tensor(&self) -> Vec<MapRow> {
        self.tensors
            .iter()
            .map(|tensor| self.row(tensor.site, Sum::of(&[Sum::of(&tensor.by_bit), tensor.whole_words])))
            .collect()
    }

    pub fn by_bit(&self) -> Vec<MapRow> {
        let bits = self.tensors.iter().flat_map(|it| (0..).zip(it.by_bit).map(move |(bit, sum)| (it.site, bit, sum)));
        let row = |(site, bit, sum)| MapRow { bit: Some(bit), ..self.row(site, sum) };
        bits.filter(|(.., sum)| sum.faults > 0).map(row).collect()
    }

    pub fn by_channel(&self) -> impl Iterator<Item = MapRow> {
        let of_tensor =
            |it: &OfTensor<'a>| Vec::from_iter((0..).zip(&it.by_channel).map(|(at, &sum)| (it.site, at, sum)));
        let row = |(site, channel, sum)| MapRow { channel: Some(channel), ..self.row(site, sum) };
        self.tensors.iter().flat_map(of_tensor).filter(|(.., sum)| sum.faults > 0).map(row)
    }

    pub fn worst_channels(&self) -> Vec<MapRow> {
        let mut channels = Vec::from_iter(self.by_channel().filter(|row| row.predicted_unsafe_trials > 0));
        channels.sort_by_key(|row| Reverse(row.predicted_unsafe_trials));
        channels.truncate(WORST_CHANNELS);
        channels
    }

    pub fn curves(&self) -> Vec<Curve> {
        let tensors = Vec::from_iter(self.tensors.iter().map(|tensor| Sum::of(&tensor.by_bit)));
        let whole = Sum::of(&tensors);
        let single = self.by_count.iter().map(|(&count, &faults)| Sum {
            faults,
            predicted: faults * u64::from(count),
            not_reached: 0,
        });
        let all = [
            ("single bits", single.collect()),
            ("bit positions of tensors", self.tensors.iter().flat_map(|tensor| tensor.by_bit).collect()),
            ("channels", self.tensors.iter().flat_map(|tensor| tensor.by_channel.iter().copied()).collect()),
            ("tensors", tensors),
        ];
        all.into_iter().map(|(units, sums)| Curve { units: units.into(), points: curve(sums, whole) }).collect()
    }
}

/// The points of the curve on which `units` are protected in order of their predicted Unsafe rates.
fn curve(mut units: Vec<Sum>, whole: Sum) -> Vec<[f64; 2]> {
    units.retain(|unit| unit.predicted > 0);
    let rate = |unit: &Sum| unit.predicted as f64 / unit.faults as f64;
    units.sort_by(|a, b| rate(b).total_cmp(&rate(a)));
    let (mut points, mut total): (Vec<[f64; 2]>, _) = (Vec::new(), Sum::default());
    for unit in units {
        total = Sum::of(&[total, unit]);
        let point = [total.faults as f64 / whole.faults as f64, total.predicted as f64 / whole.predicted as f64];
        if points.last().is_none_or(|last| point[0] >= CURVE_STEP * last[0]) || total.predicted == whole.predicted {
            points.push(point);
        }
    }
    points
}

/// The channel of each element of a tensor: a kernel's output channel, an embedding's row, or else the position along
/// the tensor's last axis that is longer than 1.
fn channels(network: &Network, part: &Part<'_>) -> Vec<u32> {
    if let Some(kernel) = part.readers.kernel() {
        return network.output_channels(kernel).into_iter().map(|channel| channel.saturating_sub(1)).collect();
    }
    let length = part.site.shape.iter().rfind(|&&length| length > 1).map_or(1, |&length| length as u32);
    (0..part.site.elements() as u32).map(|element| element % length).collect()
}
