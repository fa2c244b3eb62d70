//! From a sample of upsets to failure rates.

use std::collections::BTreeMap;

use super::estimates::{Estimator, Figure};
use super::record::{FaultRecord, FaultSums, Harm, SURE};
use crate::error::{Error, Result};
use crate::fault::sampling::FaultModel;
use crate::results::fit::{Fit, FmedaRow};
use crate::settings::GateSettings;
use crate::stats::Rate;
use crate::subject::SampleDesign;

/// Refuses faults whose counts say nothing of a memory's failure rate.
pub fn check(gates: &GateSettings, design: &SampleDesign) -> Result<()> {
    let cause = match gates.ser {
        None if gates.max_fit.is_some() || gates.scrub_every.is_some() => {
            return Err(Error::Usage("--max-fit and --scrub-every need --ser, the memory's rate of upsets".into()));
        }
        None => return Ok(()),
        _ if design.is_list() => "needs a sample of all upsets, which a --fault-list is not",
        _ if design.fault_models != [FaultModel::Flip] => "is a rate of upsets, which flip bits; add --fault flip",
        _ if design.hits_values => {
            "is the rate of the memory that stores the model, and these faults hit computed values; choose another --target"
        }
        _ if design.inputs_per_fault.is_some() => "needs each fault on all chosen inputs; leave out --inputs-per-fault",
        _ => return Ok(()),
    };
    Err(Error::Usage(format!("--ser {cause}")))
}

/// Works out the chances that the faults of `record` fail, if failure rates are asked for.
pub fn add_chances(record: &mut FaultRecord, gates: &GateSettings, inputs: usize) -> Result<()> {
    let Some(_) = gates.ser else { return Ok(()) };
    if record.harms.is_empty() && record.by_bit.iter().any(|sums| sums.unsafe_faults > 0) {
        return Err(Error::Invalid(
            "--ser: an earlier release ran this campaign, and kept too little; add --overwrite".into(),
        ));
    }
    for harm in &record.harms {
        let more = FaultSums { failing: failing(harm, inputs, gates.scrub_every), ..FaultSums::default() };
        record.by_bit[usize::from(harm.bit % 32)].add(more);
    }
    Ok(())
}

/// The chances that the faults of `harm` fail before they are scrubbed, and that they do so with no alarm, summed.
fn failing(harm: &Harm, inputs: usize, scrub_every: Option<u64>) -> [u128; 2] {
    [harm.r#unsafe, harm.undetected].map(|trials| {
        let chance = match (trials as f64 / inputs as f64, scrub_every) {
            (share, Some(inferences)) => -(inferences as f64 * (-share).ln_1p()).exp_m1(),
            (share, None) => share.ceil(),
        };
        (chance * SURE) as u128 * u128::from(harm.faults)
    })
}

/// `missed_at_most` is the screen's bound on the Unsafe trials that it passed, as a share of all trials: all of
/// them, and those that may have had no alarm.
pub fn rates(
    gates: &GateSettings,
    design: &SampleDesign,
    estimator: &Estimator<'_>,
    inputs: usize,
    missed_at_most: [f64; 2],
) -> Option<Fit> {
    let (ser, scrub_every, all) = (gates.ser?, gates.scrub_every, estimator.all());
    let exposed =
        design.tensors.iter().map(|it| (it.name.as_str(), it.burst.map_or(it.population(), |it| it.exposed_bits)));
    let exposed: BTreeMap<&str, u64> = exposed.collect();
    let (bits, raw_of) = (exposed.values().sum(), |bits: u64| ser * bits as f64 / 1e6);
    let failing = |cells: &[usize]| {
        let share = estimator.mass(cells) / estimator.mass(&all);
        [Figure::Failing, Figure::FailingUndetected]
            .map(|figure| estimator.rate_of(figure, cells).times(raw_of(bits) * share))
    };
    let row = |(name, cells): (&str, &[usize])| {
        let (bits, [unsafe_fit, residual_fit]) = (exposed[name], failing(cells).map(|rate| rate.estimate));
        let (tensor, raw_fit) = (name.into(), raw_of(bits));
        let safe_fraction = unsafe_fit.map(|fit| 1.0 - fit / raw_fit);
        FmedaRow { tensor, bits, raw_fit, safe_fraction, unsafe_fit, diagnostic_coverage: None, residual_fit }
    };
    // One missed trial can make a whole fault fail, or else each of its inferences before the scrub.
    let unseen = raw_of(bits) * scrub_every.unwrap_or(u64::MAX).min(inputs as u64) as f64;
    let sampled = failing(&all);
    let [r#unsafe, residual] = [0, 1].map(|at| {
        let widened = |high: f64| (high + unseen * missed_at_most[at]).min(raw_of(bits));
        Rate { high: sampled[at].high.map(widened), ..sampled[at] }
    });
    Some(Fit {
        ser,
        scrub_every,
        bits,
        raw: raw_of(bits),
        r#unsafe,
        residual,
        by_tensor: estimator.tensors(&all).map(row).collect(),
    })
}
