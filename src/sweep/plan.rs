//! The passes that make up a sweep: a curve for each target, and on each curve a number of repeats at every bit error
//! rate.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::fault::FaultModel;
use crate::fault::ber::{Exposure, Pass, Redraw};
use crate::fault::site::{self, Site};
use crate::fault::target::{Target, Targets};
use crate::model::Model;
use crate::protect::Scheme;
use crate::results::sweep::CurveDesign;
use crate::settings::{RateList, SweepSettings, TargetSettings};
use crate::subject::Subject;

/// The targets and repeats of the TREAM protocol, which are a forest's defaults.
const TREAM_TARGETS: [Target; 4] = [Target::Threshold, Target::FeatureValue, Target::FeatureIndex, Target::ChildIndex];
const TREAM_REPEATS: u32 = 5;
const NETWORK_REPEATS: u32 = 30;
/// The most passes in one sweep, since the counts of all of them are kept in memory.
const MOST_PASSES: u64 = 10_000_000;

/// A sweep's curves, rates and repeats, as its journal keeps them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SweepDesign {
    pub curves: Vec<CurveDesign>,
    /// The bit error rates, in rising order.
    pub rates: Vec<f64>,
    pub repeats: u32,
    pub of_forest: bool,
}

pub struct SweepPlan {
    pub design: SweepDesign,
    /// The targets of each curve.
    targets: Vec<Targets>,
    exposures: Vec<Vec<Exposure>>,
    seed: u64,
    fault: FaultModel,
}

/// The tensors that any of the sweep's curves flips bits in.
pub fn aim(options: &TargetSettings, all: &[Site]) -> Result<Vec<Site>> {
    let in_tream = |site: &&Site| site.target.is_some_and(|target| TREAM_TARGETS.contains(&target));
    match site::without_checks(all).iter().filter(in_tream).cloned().collect::<Vec<_>>() {
        sites if sites.is_empty() || !options.target.is_empty() || !options.tensors.is_empty() => options.select(all),
        sites => Ok(site::with_checks(site::narrow(sites, options.bits)?, all)),
    }
}

/// The target that a tensor belongs to. A value that only `--tensors` can select counts as an activation.
fn target_of(site: &Site) -> Target {
    site.target.unwrap_or(Target::Activation)
}

impl SweepPlan {
    pub fn new(options: &SweepSettings, subject: &mut Subject) -> Result<Self> {
        let (all, of_forest) = (&subject.sites(), matches!(subject.model, Model::Forest(_)));
        let sites = aim(&options.targets, all)?;
        subject.aim_protection(&sites)?;
        let (memory, scheme) = (&subject.protection.memory, subject.protection.scheme.as_ref());
        // With an error-correcting code, draw flips once for each repeat. A code protects words in memory, and a
        // forest's default of new flips at every read would bypass it.
        let is_stuck = options.fault != FaultModel::Flip;
        let lasts = is_stuck || of_forest && scheme.is_some_and(Scheme::has_codes);
        let redraw = options.redraw.or(lasts.then_some(Redraw::Repeat));
        if is_stuck && of_forest && redraw == Some(Redraw::Read) {
            let cause = "a forest's bits can only flip at each read; use --redraw repeat, or --fault flip";
            return Err(Error::Usage(format!("--fault {}: {cause}", options.fault)));
        }
        let mut targets = options.targets.target.clone();
        if targets.is_empty() {
            let present = |target: &Target| sites.iter().any(|site| target_of(site) == *target);
            targets.extend(Target::ALL.into_iter().filter(present).map(Targets::from));
        }
        // The default rates depend only on the data bits and not on check bits, so that every scheme gets the same
        // rates.
        let (mut curves, mut exposures, mut most_data_bits) = (Vec::new(), Vec::new(), 1);
        for (position, target) in targets.iter().enumerate() {
            let is_own = |site: &&Site| site.targets().chain([target_of(site)]).any(|own| target.contains(own));
            let own: Vec<&Site> = sites.iter().filter(is_own).collect();
            if own.is_empty() {
                let cause = "the model has no such bits, or --tensors and --bits leave none";
                return Err(Error::Usage(format!("--target {target}: {cause}")));
            }
            if targets[..position].contains(target) {
                return Err(Error::Usage(format!("--target names {target} twice")));
            }
            exposures.push(own.iter().map(|site| site.exposure(redraw)).collect::<Vec<_>>());
            let data = own.iter().filter(|site| site.guards.is_none());
            most_data_bits = most_data_bits.max(data.map(|site| site.open_bits()).sum());
            curves.push(CurveDesign {
                target: target.to_string(),
                redraw: redraw_name(&exposures[position]),
                exposed_bits: own.iter().map(|site| site.open_bits()).sum(),
                width: own.iter().filter(|site| site.guards.is_none()).map(|site| site.width).max(),
                code_words: Some(own.iter().map(|site| memory.code_words(site.place)).sum()).filter(|&words| words > 0),
                stored_bits_covered: site::share_of_stored_bits(own, all),
            });
        }
        subject.check_redraws(exposures.iter().flatten())?;
        let rates = match &options.ber[..] {
            [] if of_forest => tream_rates(),
            [] => network_rates(most_data_bits),
            given => given_rates(given),
        };
        let repeats = options.repeat.unwrap_or(if of_forest { TREAM_REPEATS } else { NETWORK_REPEATS });
        let design = SweepDesign { curves, rates, repeats, of_forest };
        match design.units().iter().sum::<u64>() {
            passes if passes > MOST_PASSES => Err(Error::Usage(format!(
                "this sweep has {passes} passes, and the limit is {MOST_PASSES}; lower --repeat"
            ))),
            _ => Ok(Self { design, targets, exposures, seed: options.subject.seed, fault: options.fault }),
        }
    }

    pub fn pass(&self, curve: usize, unit: u64) -> Pass {
        let (rate, repeat) = self.design.rate_and_repeat(unit);
        let (exposures, ber) = (self.exposures[curve].clone(), self.design.rates[rate]);
        Pass { exposures, ber, seed: self.seed, repeat, fault: self.fault }
    }

    /// `settings` with this plan's defaults filled in, so that giving a default explicitly is the same sweep.
    pub fn spell_out(&self, settings: &SweepSettings) -> SweepSettings {
        let ber = self.design.rates.iter().copied().map(RateList::One).collect();
        let mut spelt =
            SweepSettings { ber, repeat: Some(self.design.repeats), redraw: self.sole_redraw(), ..settings.clone() };
        // With `--tensors`, leave the targets as they were given, since filling them in might make the same patterns
        // match more.
        if settings.targets.tensors.is_empty() {
            spelt.targets.target.clone_from(&self.targets);
        }
        spelt
    }

    /// When flips are drawn, if that is the same for every tensor of every curve.
    fn sole_redraw(&self) -> Option<Redraw> {
        let mut redraws = self.exposures.iter().flatten().map(|exposure| exposure.redraw);
        redraws.next().filter(|&first| redraws.all(|redraw| redraw == first))
    }
}

impl SweepDesign {
    /// The number of passes on each curve.
    pub fn units(&self) -> Vec<u64> {
        vec![self.rates.len() as u64 * u64::from(self.repeats); self.curves.len()]
    }

    /// The index of the rate, and the repeat, of pass number `unit`. Rates vary fastest, so that every block and shard
    /// gets both cheap and expensive passes. Journals rely on this order.
    pub fn rate_and_repeat(&self, unit: u64) -> (usize, u32) {
        let rates = self.rates.len() as u64;
        ((unit % rates) as usize, (unit / rates) as u32)
    }
}

fn redraw_name(exposures: &[Exposure]) -> String {
    let used = |redraw| exposures.iter().any(|exposure| exposure.redraw == redraw);
    let names = [(Redraw::Repeat, "repeat"), (Redraw::Read, "read")].into_iter().filter(|&(redraw, _)| used(redraw));
    names.map(|(_, name)| name).collect::<Vec<_>>().join("+")
}

/// Each of `factors` in each decade from 10^-`decades` up to 1. A single division rounds as parsing the decimal would,
/// which matters because a rate's bit pattern seeds its flips.
fn in_decades(factors: &[f64], decades: u32) -> impl Iterator<Item = f64> {
    (1..=decades).rev().flat_map(move |decade| factors.iter().map(move |factor| factor / 10_u64.pow(decade) as f64))
}

fn tream_rates() -> Vec<f64> {
    in_decades(&[1.0, 2.5, 5.0, 7.5], 7).filter(|&rate| rate <= 0.5).collect()
}

/// A network's default rates: two in each decade, from the one nearest to a hundredth of a flip in `bits` bits up to
/// 0.1.
fn network_rates(bits: u64) -> Vec<f64> {
    let lowest = 0.01 / bits as f64 / 10_f64.powf(0.25);
    in_decades(&[1.0, 3.0], 15).filter(|rate| (lowest..=0.1).contains(rate)).collect()
}

fn given_rates(given: &[RateList]) -> Vec<f64> {
    let expand = |rates: &RateList| match rates {
        RateList::One(rate) => vec![*rate],
        RateList::Tream => tream_rates(),
    };
    let mut rates: Vec<f64> = given.iter().flat_map(expand).collect();
    rates.sort_by(f64::total_cmp);
    rates.dedup();
    rates
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_rates_are_the_decimals_that_a_user_would_type() {
        let tream = tream_rates();
        assert_eq!((tream.len(), &tream[..5], tream[26]), (27, &[1e-7, 2.5e-7, 5e-7, 7.5e-7, 1e-6][..], 0.5));
        assert_eq!(network_rates(1000), [1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1]);
        assert_eq!(network_rates(104_803_328)[0], 1e-10);
        assert_eq!(given_rates(&[RateList::One(0.5), RateList::Tream, RateList::One(0.0)]).len(), 28);
    }
}
