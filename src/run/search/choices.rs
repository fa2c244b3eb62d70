//! The schemes that the search may give each tensor, and what each leaves of the tensor's risk.
//!
//! A code only decides which flips reach the model, so one survey serves every code.

use std::ops::Range;

use super::risk::{Risk, TRIALS};
use super::survey::Survey;
use crate::fault::site::Site;
use crate::fault::target::Bits;
use crate::protect::{Decoders, Scheme, Upsets};
use crate::run::record::Chance;
use crate::settings::RunSettings;

/// The schemes of `--schemes` when it is not given. Of two that cost and do the same, the earlier is taken.
const DEFAULT: [&str; 5] = ["secded", "secded:32", "parity", "tmr", "range-check"];

pub fn named(text: &str) -> Scheme {
    text.parse().expect("it is the name of a scheme")
}

/// What the search may choose from.
pub struct Menu {
    pub schemes: Vec<Scheme>,
    /// The position of the figure that each gate judges, among those of a [`Risk`].
    figures: Vec<usize>,
    /// Whether an alarm counts, as it does for `--max-fit` alone.
    pub counts_alarms: bool,
    has_bursts: bool,
}

/// One scheme for one tensor, with the risk that it leaves according to the survey's guess and to its estimate.
#[derive(Clone)]
pub struct Choice {
    pub scheme: Scheme,
    pub extra_bits: u64,
    pub guess: Remains,
    pub estimate: Remains,
}

/// What a scheme leaves of one tensor's risk.
#[derive(Clone, Default)]
pub struct Remains {
    /// Each of the tensor's groups, with its risk of each kind of failure.
    pub groups: Vec<(usize, [Risk; 2])>,
    /// The pairs of upsets that pile up, and the risk of those that raise no alarm.
    pub pairs: f64,
    pub piled: Risk,
    /// Whether a pile-up can leave flips in two words.
    pub spans_words: bool,
}

/// A tensor that faults hit, with its cells in a survey.
pub struct Tensor<'a> {
    pub site: &'a Site,
    pub takes_inline_parity: bool,
    survey: &'a Survey,
    cells: Range<usize>,
}

impl Survey {
    pub fn tensors(&self) -> Vec<Tensor<'_>> {
        let (site, mut end) = (|group: usize| &self.sites[group], 0);
        let tensors = self.cells.chunk_by(|a, b| site(a.group).0.place == site(b.group).0.place).map(|cells| {
            let (site, takes_inline_parity) = site(cells[0].group);
            end += cells.len();
            Tensor { site, takes_inline_parity: *takes_inline_parity, survey: self, cells: end - cells.len()..end }
        });
        tensors.collect()
    }
}

impl Menu {
    pub fn new(settings: &RunSettings) -> Self {
        let gates = &settings.gate;
        let figures = [gates.max_unsafe.map(|_| TRIALS), gates.max_fit.map(|_| Chance::Failing as usize)];
        Self {
            schemes: if settings.schemes.is_empty() { DEFAULT.map(named).into() } else { settings.schemes.clone() },
            figures: figures.into_iter().flatten().collect(),
            counts_alarms: gates.max_fit.is_some(),
            has_bursts: settings.faults.burst.as_ref().is_some_and(|bursts| bursts.0.iter().any(|(size, _)| *size > 1)),
        }
    }

    pub fn has(&self, test: fn(&Scheme) -> bool) -> bool {
        self.schemes.iter().any(test)
    }

    /// `none`, and the codes with check bits that are worth trying on `tensor`.
    pub fn codes_for(&self, tensor: &Tensor<'_>) -> Vec<Scheme> {
        let (elements, width) = (tensor.site.elements(), tensor.site.width);
        let codes = Vec::from_iter(self.schemes.iter().filter(|it| !it.has_inline_parity()).map(Scheme::for_memory));
        let (fits, cost) =
            (|it: &Scheme| it.bits().0 & !Bits::lowest(width).0 == 0, |it: &Scheme| it.extra_bits(elements, width));
        let mut all =
            Vec::from_iter([Scheme::default()].into_iter().chain(codes.iter().filter(|it| fits(it)).cloned()));
        if codes.contains(&named("tmr")) {
            let selective = Vec::from_iter(self.bits_to_copy(tensor).into_iter().map(Scheme::tmr));
            // Parity on top flags what the copies leave. That can help only against a second gate, or against bursts.
            let parity = named("parity");
            let adds_parity =
                codes.contains(&parity) && self.counts_alarms && (self.figures.len() > 1 || self.has_bursts);
            all.extend(selective.iter().cloned());
            all.extend(selective.into_iter().filter(|_| adds_parity).map(|scheme| scheme.with(&parity)));
        }
        // SECDED corrects every single flip, so copies that cost more gain nothing.
        let secded =
            [named("secded"), named("secded:32")].into_iter().filter(|it| codes.contains(it) && !self.has_bursts);
        let enough = secded.map(|it| cost(&it)).min().unwrap_or(u64::MAX);
        all.retain(|scheme| scheme.copied_bits(width).0 == 0 || cost(scheme) <= enough);
        all
    }

    /// The sets of bits for selective TMR: the top bits of a word, and those that fail most for each gate.
    fn bits_to_copy(&self, tensor: &Tensor<'_>) -> Vec<Bits> {
        let top_down = Vec::from_iter((0..tensor.site.width).rev());
        let by_risk = |&figure: &usize| {
            let (mut risks, mut order) = ([0.0; 32], top_down.clone());
            for at in tensor.cells.clone() {
                let first = tensor.survey.cells[at].bit;
                let struck = &mut risks[usize::from(first)..][..usize::from(tensor.burst_size(at))];
                struck.iter_mut().for_each(|risk| *risk += tensor.survey.guesses[at][0].sums[figure]);
            }
            order.sort_by(|&a, &b| f64::total_cmp(&risks[usize::from(b)], &risks[usize::from(a)]));
            order
        };
        let mut sets = Vec::new();
        for order in self.figures.iter().map(by_risk).chain([top_down.clone()]) {
            sets.extend(order.into_iter().scan(0, |set, bit| Some(*set + (1 << bit)).inspect(|all| *set = *all)));
        }
        sets.sort_unstable_by_key(|set: &u32| (set.count_ones(), !set));
        sets.dedup();
        sets.into_iter().map(Bits).collect()
    }
}

impl Tensor<'_> {
    fn burst_size(&self, cell: usize) -> u8 {
        self.survey.design.tensors[self.survey.cells[cell].group].burst.map_or(1, |burst| burst.size)
    }

    /// What `scheme` costs and leaves. With `checks_ranges`, the survey's range alarms count as detections.
    pub fn with(&self, scheme: Scheme, checks_ranges: bool) -> Choice {
        let (elements, decoders) = (self.site.elements(), Decoders::new(&scheme, self.site.width));
        let shares = |at: usize| {
            let (bits, size) = (Bits(1 << self.survey.cells[at].bit), self.burst_size(at));
            decoders.shares_left(elements, Upsets { array: 0, bits, size, rate: 1.0 })
        };
        let (shares, extra_bits) =
            (Vec::from_iter(self.cells.clone().map(shares)), scheme.extra_bits(elements, self.site.width));
        let remains = |risks: &[[Risk; 2]]| {
            let mut remains = self.pile_ups(&scheme, |at| &risks[at][usize::from(checks_ranges)]);
            for (at, [left, silent]) in self.cells.clone().zip(&shares) {
                let group = self.survey.cells[at].group;
                remains.groups.extend(
                    (remains.groups.last().map(|last| last.0) != Some(group)).then(|| (group, Default::default())),
                );
                if let Some((_, [failing, undetected])) = remains.groups.last_mut() {
                    failing.add(&risks[at][0], *left);
                    undetected.add(&risks[at][usize::from(checks_ranges)], *silent);
                }
            }
            remains
        };
        Choice { extra_bits, guess: remains(&self.survey.guesses), estimate: remains(&self.survey.estimates), scheme }
    }

    /// The pile-ups under `scheme`, given the `risk` of each cell. Where their outcome is not known, they all fail.
    fn pile_ups<'r>(&self, scheme: &Scheme, risk: impl Fn(usize) -> &'r Risk) -> Remains {
        let (elements, width, cells) = (self.site.elements(), self.site.width, &self.survey.cells);
        let mut sizes = Vec::from_iter(self.cells.clone().map(|at| self.survey.design.tensors[cells[at].group].burst));
        sizes.dedup();
        let mean =
            |of: fn(u8) -> f64| sizes.iter().map(|it| it.map_or(of(1), |it| it.share * of(it.size))).sum::<f64>();
        let (decoders, mut remains) = (Decoders::new(scheme, width), Remains::default());
        if let Some(length) = decoders.spanning_word() {
            let bits = (elements * u64::from(width) + scheme.extra_bits(elements, width)) as f64;
            remains.pairs = bits * (length + u64::from(length.ilog2()) + 1) as f64 / 2.0;
            // Two single flips raise the alarm. A burst on top of a flip may not.
            let with_burst = (1.0 - mean(|size| f64::from(size == 1)).powi(2)).max(0.0);
            (remains.piled, remains.spans_words) = (Risk::certain(remains.pairs * with_burst), true);
            return remains;
        }
        // Any two of a bit's three copies outvote the third, and a longer burst is likelier to hit a copy.
        let per_bit = 3.0 * mean(f64::from).powi(2);
        for bit in scheme.copied_bits(width).iter() {
            remains.pairs += per_bit * elements as f64;
            match self.cells.clone().find(|&at| cells[at].bit == bit) {
                _ if decoders.names().any(|name| name == "parity") => {}
                Some(at) => remains.piled.add(risk(at), per_bit),
                None => remains.piled.add(&Risk::certain(elements as f64), per_bit),
            }
        }
        remains
    }
}
