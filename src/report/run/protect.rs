//! What to protect first: ranks bits and tensors by how many Unsafe trials each protected bit removes.

use std::collections::{BTreeMap, HashMap};

use super::tensors::pooled;
use crate::report::format::{count, percent, with_range};
use crate::report::labels::Labels;
use crate::report::layers::titles;
use crate::report::page::Section;
use crate::report::plot::{self, Axis, Point, Series, Unit};
use crate::results::Outcomes;
use crate::results::run::RunSummary;
use crate::stats::{Contrast, Rate};

const ROWS_SHOWN: usize = 8;
/// The headline names no bit or tensor as the main cause if it has fewer Unsafe faults than this in a sample, whatever
/// its interval says.
const ENOUGH_FAULTS: u64 = 10;

/// Some bits that can be protected together.
#[derive(Clone, Debug)]
struct Part {
    name: String,
    /// The part's share of all bits (`size`), and its share of all Unsafe trials (`harm`).
    size: f64,
    harm: f64,
    /// The part's own Unsafe rate, as measured on `faults` faults.
    rate: Rate,
    faults: u64,
    unsafe_faults: u64,
}

/// The model's bits divided into parts in three ways: by tensor and bit position, by bit position, and by tensor.
pub struct Ranking {
    bits_of_tensors: Vec<Part>,
    /// A part for each bit position. It is empty if a position would mix bits from words of different widths or
    /// meanings.
    bits: Vec<Part>,
    tensors: Vec<Part>,
    /// Whether the shares are of the population. Otherwise they are of the faults that were run.
    is_estimate: bool,
    total: Rate,
    is_forest: bool,
}

impl Ranking {
    pub fn new(summary: &RunSummary, is_forest: bool) -> Self {
        let is_estimate = summary.total.rates.r#unsafe.interval().is_some();
        let weight = |group: &Outcomes| if is_estimate { group.population } else { group.faults } as f64;
        let unsafe_weight = |group: &Outcomes| group.rates.r#unsafe.estimate.unwrap_or(0.0) * weight(group);
        let [all, all_unsafe] = [&weight as &dyn Fn(&Outcomes) -> f64, &unsafe_weight]
            .map(|of| summary.by_tensor.iter().map(of).sum::<f64>());
        let part = |name: String, group: &Outcomes, harm: f64| {
            let Outcomes { faults, unsafe_faults, .. } = *group;
            Part {
                name,
                size: weight(group) / all,
                harm: if harm > 0.0 { harm / all_unsafe } else { 0.0 },
                rate: group.rates.r#unsafe,
                faults,
                unsafe_faults,
            }
        };
        let labels = Labels::new(titles(&summary.by_tensor).iter().map(String::as_str)).short;
        let mut cells: HashMap<&str, Vec<&Outcomes>> = HashMap::new();
        // Replaced words lie in no bit, so beside them the bits of a tensor would not add up to the tensor.
        for cell in summary.by_bit.iter().filter(|_| !summary.replaces_words()) {
            cells.entry(cell.name("")).or_default().push(cell);
        }

        let (mut tensors, mut bits_of_tensors) = (Vec::new(), Vec::new());
        let mut positions: BTreeMap<u8, (Vec<&Outcomes>, f64)> = BTreeMap::new();
        for (tensor, label) in summary.by_tensor.iter().zip(labels) {
            // A tensor's share of the Unsafe trials is divided among its bits, so that the parts add up to the total.
            // Rounds sample the bits unevenly, so there each bit is weighted by its population.
            let amount =
                |cell: &Outcomes| if summary.rounds.is_some() { unsafe_weight(cell) } else { cell.r#unsafe as f64 };
            let own = cells.remove(tensor.name("")).unwrap_or_default();
            let whole: f64 = own.iter().map(|cell| amount(cell)).sum();
            for cell in own {
                let (bit, harm) = (
                    cell.bit.unwrap_or(0),
                    if whole > 0.0 { unsafe_weight(tensor) * amount(cell) / whole } else { 0.0 },
                );
                bits_of_tensors.push(part(format!("bit {bit} of {label}"), cell, harm));
                let position = positions.entry(bit).or_default();
                position.0.push(cell);
                position.1 += harm;
            }
            tensors.push(part(label, tensor, unsafe_weight(tensor)));
        }
        let position = |(bit, (cells, harm)): (u8, (Vec<&Outcomes>, f64))| {
            let known = summary.by_position.iter().find(|position| position.bit == Some(bit));
            let sum = |of: fn(&Outcomes) -> u64| cells.iter().map(|cell| of(cell)).sum();
            Part {
                size: known.map_or_else(|| cells.iter().map(|cell| weight(cell)).sum(), weight) / all,
                rate: known.map_or_else(|| pooled(summary, cells.iter().copied()), |known| known.rates.r#unsafe),
                faults: sum(|cell| cell.faults),
                unsafe_faults: sum(|cell| cell.unsafe_faults),
                ..part(format!("bit {bit}"), cells[0], harm)
            }
        };
        let is_alike = |pair: &[Outcomes]| pair[0].width == pair[1].width && !is_forest;
        let bits = positions.into_iter().filter(|_| summary.by_tensor.windows(2).all(is_alike)).map(position).collect();
        Self { bits_of_tensors, bits, tensors, is_estimate, total: summary.total.rates.r#unsafe, is_forest }
    }

    /// Names the bit and the tensor that bring the most Unsafe trials, as far as the sample can tell.
    pub fn culprits(&self) -> String {
        let ways = [
            ("bit", if self.bits.is_empty() { &self.bits_of_tensors } else { &self.bits }),
            (self.noun(), &self.tensors),
        ];
        let (mut found, mut open) = (Vec::new(), Vec::new());
        for (noun, parts) in ways.into_iter().filter(|(_, parts)| parts.len() > 1) {
            let Some(top) = parts.iter().filter(|part| part.harm > 0.0).max_by(|a, b| a.harm.total_cmp(&b.harm)) else {
                continue;
            };
            let leads = |other: &Part| {
                let contrast = Contrast::unpaired(other.rate.times(other.size), top.rate.times(top.size));
                // If no fault was run in the other part, assume that all of its bits are Unsafe.
                contrast.map_or(top.rate.times(top.size).low > Some(other.size), |it| it.difference().low > Some(0.0))
            };
            let is_ahead = parts.iter().all(|other| std::ptr::eq(other, top) || leads(other));
            match self.total.low == self.total.high && (self.is_estimate || top.unsafe_faults >= ENOUGH_FAULTS)
                || is_ahead && top.unsafe_faults >= ENOUGH_FAULTS
            {
                true => found.push(format!("{} comes from {}", self.share(top), top.name)),
                false => open.push(noun),
            }
        }
        let found = (!found.is_empty()).then(|| format!(" Of that, {}.", found.join(", and ")));
        let open = (!open.is_empty())
            .then(|| format!(" These faults are too few to tell which {} brings the most.", open.join(" or ")));
        found.into_iter().chain(open).collect()
    }

    fn noun(&self) -> &'static str {
        if self.is_forest { "part" } else { "tensor" }
    }

    /// A part's share of all Unsafe trials, with no more digits than its number of faults justifies.
    fn share(&self, part: &Part) -> String {
        let step = if part.unsafe_faults < 400 { 10.0 } else { 1.0 };
        match (100.0 * part.harm / step).round() * step {
            _ if self.total.low == self.total.high => percent(tidy(part.harm)),
            0.0 => format!("under {step}%"),
            100.0.. => "nearly all".into(),
            rounded => format!("about {rounded}%"),
        }
    }

    pub fn fill(&self, section: &mut Section) {
        let (whole, rate) =
            (if self.is_estimate { "the population" } else { "the faults run" }, self.total.estimate.unwrap_or(0.0));
        section.text(format!(
            "Bits in order of their own Unsafe rate, going by the lower end of its interval, so that a few unlucky \
             faults put nothing first. Protected bits are taken never to fail, and are given as a share of {whole}. \
             Unless every fault was run, the order and what remains rest on the same sample: confirm a choice with a \
             campaign on the other bits (--bits, --tensors) and another --seed."
        ));
        let noun = self.noun();
        let ways = [
            (format!("One bit of every {noun}"), ranked(&self.bits)),
            (format!("A whole {noun}"), ranked(&self.tensors)),
            (format!("One bit of one {noun}"), ranked(&self.bits_of_tensors)),
        ];
        let ways = || ways.iter().filter(|(_, parts)| !parts.is_empty());
        let series: Vec<Series> = ways()
            .map(|(name, parts)| Series { steps_from: Some(rate), ..Series::new(name, steps(parts, rate)) })
            .collect();
        let protected = series.iter().flat_map(|series| &series.points).map(|point| point.x);
        let across =
            Axis::log(&format!("Bits protected, as a share of {whole}"), Unit::Percent, protected.chain([1.0]));
        let up = Axis::linear("Unsafe rate that remains", Unit::Percent, [rate]);
        section.figure("protection", [plot::lines(&across, &up, &series, &[("unprotected", rate)])]);
        for (name, parts) in ways() {
            let rows = parts.iter().zip(steps(parts, rate)).take(ROWS_SHOWN).map(|(part, step)| {
                let remains = if step.y > 0.0 { percent(step.y) } else { "none seen".into() };
                vec![
                    part.name.clone(),
                    with_range(part.rate),
                    count(part.faults),
                    self.share(part),
                    percent(step.x),
                    remains,
                ]
            });
            let header = [
                name,
                "Its Unsafe rate",
                "Faults run",
                "Share of all Unsafe",
                "Protected so far",
                "Unsafe rate that remains",
            ];
            section.table(&header, 1, rows);
        }
    }
}

/// The points of the protection curve: after each part, the share of the bits that is protected, and what remains of
/// the Unsafe `rate`.
fn steps(parts: &[&Part], rate: f64) -> impl Iterator<Item = Point> {
    // Sum from the far end, so that exactly zero remains after the last part.
    let mut remaining = vec![0.0; parts.len()];
    for at in (1..parts.len()).rev() {
        remaining[at - 1] = remaining[at] + parts[at].harm;
    }
    parts.iter().zip(remaining).scan(0.0, move |protected, (part, remaining)| {
        *protected = tidy(*protected + part.size);
        Some(Point::new(*protected, rate * remaining))
    })
}

/// Rounds a share of nearly 1 up to 1, since shares that add up to the whole may miss it by rounding.
fn tidy(share: f64) -> f64 {
    if share > 1.0 - 1e-12 { 1.0 } else { share }
}

/// The parts that have Unsafe trials, ordered by the lower end of their Unsafe interval, the highest first.
fn ranked(parts: &[Part]) -> Vec<&Part> {
    let mut parts: Vec<&Part> = parts.iter().filter(|part| part.harm > 0.0 && part.size > 0.0).collect();
    let surely = |part: &Part| part.rate.low.or(part.rate.estimate).unwrap_or(0.0);
    parts.sort_by(|a, b| surely(b).total_cmp(&surely(a)).then(b.harm.total_cmp(&a.harm)));
    parts
}
