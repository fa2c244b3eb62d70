//! Probes an adapter for the behaviour that our counts rest on.

use std::sync::Arc;

use super::adapter::Adapter;
use super::device::Device;
use super::kernel::{Dispatch, Kernel, LOOP_BUDGET, TEAM};
use super::params::{Params, params};
use crate::error::{Error, Result};

const SHUFFLERS: usize = 128;
const SPECIAL: [f32; 4] = [0.0, f32::INFINITY, f32::NAN, 1e30];
const A: [f32; 4] = [3.0, -1.5, 4097.0, 0.001_953_125];
const B: [f32; 4] = [7.0, 0.25, 2049.0, -1024.0];

params! { struct SelfTestParams { iterations: u32 } }

impl Device {
    /// Opens `adapter`, and refuses it if it would give wrong counts.
    pub fn open(adapter: &Adapter) -> Result<Self> {
        let mut device = Self::untested(adapter)?;
        check_arithmetic(&device)?;
        device.teams_can_share = teams_can_share(&device)?;
        Ok(device)
    }
}

/// The dispatch of `self_test.wgsl`.
pub fn arithmetic<B>(operands: B, results: B) -> Dispatch<B> {
    let kernel = Arc::new(Kernel::new("self test", "self_test.wgsl", 1));
    let params = Params::of(SelfTestParams { iterations: LOOP_BUDGET as u32 });
    Dispatch { kernel, params, reads: vec![operands], writes: vec![results], invocations: 1 }
}

/// The dispatch of `self_test_team.wgsl`.
pub fn shuffle<B>(results: B) -> Dispatch<B> {
    let kernel = Arc::new(Kernel::new("team test", "self_test_team.wgsl", SHUFFLERS as u32).with("TEAM", TEAM as u32));
    Dispatch { kernel, params: Params::default(), reads: vec![], writes: vec![results], invocations: SHUFFLERS }
}

fn check_arithmetic(device: &Device) -> Result<()> {
    let (operands, results) = (device.upload(&[SPECIAL, A, B, SPECIAL])?, device.buffer(20)?);
    match flaw(&device.run(&[arithmetic(&operands, &results)], &[(&results, 20)])?[0]) {
        None => Ok(()),
        Some(flaw) => Err(Error::Device(format!(
            "{} would give wrong counts: {flaw}. Update its driver, or choose another with --device",
            device.info().name
        ))),
    }
}

/// Whether a team of invocations can pass values among themselves, which is faster where it works but never needed.
fn teams_can_share(device: &Device) -> Result<bool> {
    if device.info().lanes != Some(TEAM as u32) {
        return Ok(false);
    }
    let results = device.buffer(SHUFFLERS)?;
    let mirrored = (0..SHUFFLERS).map(|position| (position ^ (TEAM - 1)) as u32);
    Ok(mirrored.eq(device.run(&[shuffle(&results)], &[(&results, SHUFFLERS)])?.concat()))
}

/// The words that a sound adapter writes, each four with what it means when they differ.
fn expected() -> [([u32; 4], &'static str); 5] {
    let state = (0..LOOP_BUDGET).fold(0_u32, |state, _| state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
    let infinity = f32::INFINITY;
    [
        ([1; 4], "its arithmetic loses NaN"),
        ([infinity, infinity, -infinity, 0.0].map(f32::to_bits), "its arithmetic loses infinity"),
        (std::array::from_fn(|i| (A[i] * B[i] + A[i]).to_bits()), "it gets a known product wrong"),
        ([state, 0, 0, 0], "it ends long loops early"),
        ([infinity, -infinity, 0.0, 1e30].map(f32::to_bits), "it does not compare infinity as IEEE does"),
    ]
}

fn flaw(results: &[u32]) -> Option<&'static str> {
    expected().into_iter().zip(results.chunks(4)).find(|((words, _), got)| words != got).map(|((_, flaw), _)| flaw)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wrong_answer_is_refused_with_its_reason() {
        let sound: Vec<u32> = expected().iter().flat_map(|(words, _)| *words).collect();
        assert_eq!(flaw(&sound), None);
        for (word, reason) in [(1, "NaN"), (4, "infinity"), (10, "product"), (12, "loops"), (17, "compare")] {
            let mut results = sound.clone();
            results[word] ^= 1;
            assert!(flaw(&results).unwrap().contains(reason));
        }
    }
}
