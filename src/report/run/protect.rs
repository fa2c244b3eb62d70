//! What to protect first: the bits and tensors in order of Unsafe removed for each bit protected.

use std::collections::{BTreeMap, HashMap};

use crate::report::format::{percent, share};
use crate::report::page::Section;
use crate::report::plot::{self, Axis, Point, Series, Unit};
use crate::results::Outcomes;
use crate::results::run::RunSummary;

const ROWS_SHOWN: usize = 8;

/// Some bits that can be protected together.
#[derive(Clone, Debug)]
pub struct Part {
    pub name: String,
    /// Its share of all the bits.
    pub size: f64,
    /// Its share of all that is Unsafe.
    pub harm: f64,
}

/// Three ways to divide the bits. Each has the most harmful parts for their size first, and no harmless ones.
pub struct Ranking {
    pub bits_of_tensors: Vec<Part>,
    pub bits: Vec<Part>,
    pub tensors: Vec<Part>,
    /// Whether the shares are of the population. Otherwise they are of the faults that were run.
    is_estimate: bool,
    rate: f64,
}

impl Ranking {
    pub fn new(summary: &RunSummary) -> Self {
        let is_estimate = summary.total.rates.r#unsafe.interval().is_some();
        let weight = |group: &Outcomes| if is_estimate { group.population } else { group.faults };
        let size = |group: &Outcomes| share(weight(group), summary.by_tensor.iter().map(weight).sum());
        let unsafe_weight = |tensor: &Outcomes| tensor.rates.r#unsafe.estimate.unwrap_or(0.0) * weight(tensor) as f64;
        let all_unsafe: f64 = summary.by_tensor.iter().map(unsafe_weight).sum();
        let harm = |tensor: &Outcomes| if all_unsafe > 0.0 { unsafe_weight(tensor) / all_unsafe } else { 0.0 };
        let tensors: HashMap<&str, &Outcomes> =
            summary.by_tensor.iter().map(|tensor| (tensor.name(""), tensor)).collect();

        let (mut bits_of_tensors, mut bits) = (Vec::new(), BTreeMap::new());
        for group in &summary.by_bit {
            // A tensor's harm is divided as its Unsafe trials are, so that the parts add up to the total.
            let harm =
                tensors.get(group.name("")).map_or(0.0, |tensor| harm(tensor) * share(group.r#unsafe, tensor.r#unsafe));
            let number = group.bit.unwrap_or(0);
            let part = Part { name: format!("bit {} of {}", number, group.name("")), size: size(group), harm };
            let bit = bits.entry(number).or_insert(Part { name: format!("bit {number}"), size: 0.0, harm: 0.0 });
            (bit.size, bit.harm) = (bit.size + part.size, bit.harm + part.harm);
            bits_of_tensors.push(part);
        }
        let whole = |tensor: &Outcomes| Part { name: tensor.name("").into(), size: size(tensor), harm: harm(tensor) };
        Self {
            bits_of_tensors: ranked(bits_of_tensors),
            bits: ranked(bits.into_values()),
            tensors: ranked(summary.by_tensor.iter().map(whole)),
            is_estimate,
            rate: summary.total.rates.r#unsafe.estimate.unwrap_or(0.0),
        }
    }

    pub fn fill(&self, section: &mut Section) {
        let whole = if self.is_estimate { "the population" } else { "the faults run" };
        section.text(format!(
            "Bits in order of the Unsafe rate that protecting them removes, for each bit protected. Protected bits are \
             taken never to fail, and are given as a share of {whole}. Unless every fault was run, the order and \
             what remains rest on the same sample and have no interval: confirm a choice with a campaign on the \
             other bits (--bits, --tensors) and another --seed."
        ));
        let ways = [
            ("One bit of one tensor", &self.bits_of_tensors),
            ("One bit of every tensor", &self.bits),
            ("A whole tensor", &self.tensors),
        ];
        let series =
            ways.map(|(name, parts)| Series { steps_from: Some(self.rate), ..Series::new(name, self.steps(parts)) });
        let protected = series.iter().flat_map(|series| &series.points).map(|point| point.x);
        let across =
            Axis::log(&format!("Bits protected, as a share of {whole}"), Unit::Percent, protected.chain([1.0]));
        let up = Axis::linear("Unsafe rate that remains", Unit::Percent, [self.rate]);
        section.figure("protection", [plot::lines(&across, &up, &series, &[("unprotected", self.rate)])]);
        for (name, parts) in [ways[1], ways[2], ways[0]] {
            let rows = parts.iter().zip(self.steps(parts)).take(ROWS_SHOWN).map(|(part, step)| {
                let remains = if step.y > 0.0 { percent(step.y) } else { "none seen".into() };
                let own_rate = (self.rate * part.harm / part.size).min(1.0);
                vec![part.name.clone(), percent(own_rate), percent(part.harm), percent(step.x), remains]
            });
            let header =
                [name, "Its Unsafe rate", "Share of all Unsafe", "Protected so far", "Unsafe rate that remains"];
            section.table(&header, 1, rows);
        }
    }

    /// After each part: the share protected, and the Unsafe rate that remains.
    fn steps(&self, parts: &[Part]) -> impl Iterator<Item = Point> {
        // Summed from the far end, so that what remains at last is exactly zero.
        let mut remaining = vec![0.0; parts.len()];
        for at in (1..parts.len()).rev() {
            remaining[at - 1] = remaining[at] + parts[at].harm;
        }
        parts.iter().zip(remaining).scan(0.0, |protected, (part, remaining)| {
            *protected = tidy(*protected + part.size);
            Some(Point::new(*protected, self.rate * remaining))
        })
    }
}

/// Shares that add up to the whole may miss it by rounding.
fn tidy(share: f64) -> f64 {
    if share > 1.0 - 1e-12 { 1.0 } else { share }
}

fn ranked(parts: impl IntoIterator<Item = Part>) -> Vec<Part> {
    let harmful = parts.into_iter().filter(|part| part.harm > 0.0 && part.size > 0.0);
    let mut parts: Vec<Part> = harmful.map(|part| Part { harm: tidy(part.harm), ..part }).collect();
    parts.sort_by(|a, b| (b.harm / b.size).total_cmp(&(a.harm / a.size)));
    parts
}
