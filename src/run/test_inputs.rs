//! `--test-inputs`: chooses the inputs that expose the most Unsafe faults, for a self-test in the field.
//!
//! The campaign's Unsafe faults are split at random. One part chooses the inputs, and the other measures them.

use super::record::FaultRecord;
use crate::engine::{Engine, Request, Watch, mixed};
use crate::error::{Error, Result};
use crate::fault::permutation::Permutation;
use crate::fault::{FaultId, FaultModel, Place};
use crate::lifecycle::Store;
use crate::results::test_inputs::{TestInput, TestInputs};
use crate::settings::{PerFault, RunSettings, Shard};
use crate::stats::{self, Rate, Stratum};
use crate::subject::{FaultPlan, Subject};

const TOPIC: &str = "test-inputs";
/// The most faults that the choice looks at. Each is run again on every input.
const MOST_TO_CHOOSE_ON: usize = 4000;

/// An Unsafe fault of the campaign, and how much of the population it stands for.
#[derive(Clone, Copy)]
struct UnsafeFault {
    group: usize,
    id: FaultId,
    weight: f64,
    fails_everywhere: bool,
}

/// Refuses `--test-inputs` where the campaign cannot give them.
pub fn check(settings: &RunSettings, plan: &FaultPlan, inputs: usize) -> Result<()> {
    let Some(count) = settings.test_inputs else { return Ok(()) };
    let cause = match () {
        () if count > inputs => format!("there are only {inputs} inputs to choose from"),
        () if settings.output.own_shard()? != Shard::WHOLE => {
            "a shard has only a part of the faults; give the flag to `bitstorm run` on the merged folder".into()
        }
        () if plan.design.inputs_per_fault.is_some() => {
            "it needs each fault on all chosen inputs; leave out --inputs-per-fault".into()
        }
        () if settings.per_fault == Some(PerFault::None) => "it needs the Unsafe faults; use --per-fault unsafe".into(),
        () if !(0..plan.groups.len()).any(|group| can_last(plan, group)) => {
            "such a fault in a computed value is gone before any self-test; choose a stored --target, or --fault stuck-at"
                .into()
        }
        () => return Ok(()),
    };
    Err(Error::Usage(format!("--test-inputs {count}: {cause}")))
}

/// Whether the faults of `group` outlast the inference that they strike, so that a self-test can meet them.
fn can_last(plan: &FaultPlan, group: usize) -> bool {
    let is_stuck = |model: &FaultModel| *model != FaultModel::Flip && !model.replaces_words();
    matches!(plan.groups[group].site.place, Place::Stored(_)) || plan.design.fault_models.iter().any(is_stuck)
}

/// The test inputs that were last chosen in the `store`, if there are `count` of them.
pub fn found(store: &Store, count: Option<usize>) -> Result<Option<TestInputs>> {
    Ok(store.notes::<TestInputs>(TOPIC)?.pop().filter(|found| Some(found.inputs.len()) == count))
}

/// Chooses and measures the test inputs that `settings` ask for, and stores them as a note.
pub fn record(
    (subject, plan, settings): (&Subject, &FaultPlan, &RunSettings),
    engine: &mut dyn Engine,
    store: &mut Store,
    watch: &dyn Watch,
) -> Result<()> {
    let all = unsafe_faults(plan, store)?;
    let (order, size) = (Permutation::new(all.len() as u64, settings.subject.seed, TOPIC), all.len().div_ceil(2));
    let mut parts: [Vec<UnsafeFault>; 2] = Default::default();
    for (position, fault) in (0..).zip(all) {
        parts[usize::from(order.get(position) >= size.min(MOST_TO_CHOOSE_ON) as u64)].push(fault);
    }
    let [choosing, mut hidden] = parts;
    let mut exposed_by = vec![Vec::new(); subject.dataset.len()];
    for (position, fault) in choosing.iter().enumerate().filter(|(_, fault)| !fault.fails_everywhere) {
        let by_input = plan.groups[fault.group].rerun(engine, &[fault.id], watch)?.by_input;
        let failing = exposed_by.iter_mut().zip(by_input).filter(|(_, tally)| tally.r#unsafe > 0);
        failing.for_each(|(exposed, _)| exposed.push(position));
    }

    let sum = |faults: &[UnsafeFault], power| faults.iter().map(|fault| fault.weight.powi(power)).sum::<f64>();
    let (measured_on, whole, squares) = (hidden.len() as u64, sum(&hidden, 1), sum(&hidden, 2));
    let (weights, mut inputs) = (choosing.iter().map(|fault| fault.weight).collect(), Vec::new());
    for input in choose(&exposed_by, weights, settings.test_inputs.unwrap_or(0)) {
        hidden = still_hidden(plan, engine, &hidden, input, watch)?;
        let coverage = (measured_on > 0).then(|| 1.0 - sum(&hidden, 1) / whole);
        let file = subject.input_details.files.get(input).cloned();
        inputs.push(TestInput { input: subject.dataset.positions[input], coverage, file });
    }
    let coverage = inputs.last().and_then(|last| last.coverage).map_or(Rate::default(), |share| {
        // Kish's effective sample size: the number of equally weighted faults that would give the same precision.
        let drawn = (whole * whole / squares + 1e-6) as u64;
        stats::noisy_rate(&[Stratum::new(drawn, drawn, share * drawn as f64)], plan.design.confidence)
    });
    store.add_note(TOPIC, &TestInputs { coverage, chosen_on: choosing.len() as u64, measured_on, inputs })
}

/// The campaign's Unsafe faults that can last, in the order of their groups.
fn unsafe_faults(plan: &FaultPlan, store: &Store) -> Result<Vec<UnsafeFault>> {
    let (design, mut faults) = (&plan.design, Vec::new());
    let mut drawn = vec![[0; 32]; design.tensors.len()];
    store.replay(|block, record: FaultRecord| {
        drawn[block.group].iter_mut().zip(record.by_bit).for_each(|(drawn, sums)| *drawn += sums.faults);
        let failing = record.rows.iter().filter(|row| row.tally.r#unsafe > 0 && can_last(plan, block.group));
        faults.extend(failing.map(|row| (block.group, row.fault, row.tally.r#unsafe == row.tally.trials())));
        Ok(())
    })?;
    let weights = design.weights();
    let weighted = |(group, id, fails_everywhere): (usize, FaultId, bool)| {
        let (tensor, drawn) = (&design.tensors[group], &drawn[group]);
        let stands_for = match () {
            () if design.is_list() => 1.0,
            () if design.per_bit => tensor.bit_population as f64 / drawn[id.numbers()[1] as usize] as f64,
            () => tensor.population() as f64 / drawn.iter().sum::<u64>() as f64,
        };
        UnsafeFault { group, id, weight: weights[group] * stands_for, fails_everywhere }
    };
    Ok(faults.into_iter().map(weighted).collect())
}

/// Takes `count` inputs, each time the one that adds the most weight of faults. `exposed_by` has each input's faults,
/// as positions in `weights`. Ties go to the input that exposes more faults in all.
fn choose(exposed_by: &[Vec<usize>], mut weights: Vec<f64>, count: usize) -> Vec<usize> {
    let mut left = Vec::from_iter((0..exposed_by.len()).rev());
    let next = |_| {
        let gain = |&input: &usize| exposed_by[input].iter().map(|&fault| weights[fault]).fold(0.0, |a, b| a + b);
        let ranked = left.iter().enumerate().map(|(at, input)| (gain(input), exposed_by[*input].len(), at));
        let best = left.remove(ranked.max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)))?.2);
        exposed_by[best].iter().for_each(|&fault| weights[fault] = 0.0);
        Some(best)
    };
    (0..count).map_while(next).collect()
}

/// The `faults` that are not Unsafe on `input`.
fn still_hidden(
    plan: &FaultPlan,
    engine: &mut dyn Engine,
    faults: &[UnsafeFault],
    input: usize,
    watch: &dyn Watch,
) -> Result<Vec<UnsafeFault>> {
    let (mut hidden, open) = (Vec::new(), Vec::from_iter(faults.iter().filter(|fault| !fault.fails_everywhere)));
    for own in open.chunk_by(|a, b| a.group == b.group).flat_map(|own| own.chunks(1 << 16)) {
        let group = &plan.groups[own[0].group];
        let copies = Vec::from_iter(own.iter().map(|fault| group.corruption(fault.id)));
        let counts = mixed::run(engine, group.site.place, Request::copies(&copies).on(input..input + 1), watch)?;
        hidden.extend(
            own.iter().zip(counts.tallies()).filter(|(_, tally)| tally.r#unsafe == 0).map(|(fault, _)| **fault),
        );
    }
    Ok(hidden)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_choice_adds_the_most_that_the_earlier_ones_have_missed() {
        let exposed_by = [vec![0, 1], vec![0, 1, 2], vec![3], vec![4], vec![]];
        assert_eq!(choose(&exposed_by, vec![1.0, 1.0, 1.0, 1.0, 2.0], 5), [1, 3, 2, 0, 4]);
    }
}
