//! The golden and faulty masks that a segmentation's worst fault gives on one input.

use std::cmp::Reverse;

use super::record::{FaultRecord, WorstFaults};
use crate::engine::{Engine, Request, Sighting, Watch};
use crate::error::Result;
use crate::lifecycle::Store;
use crate::model::Model;
use crate::model::network::Pixels;
use crate::outcome::judge::mask;
use crate::results::run::{WorstFault, WorstMask};
use crate::subject::{FaultPlan, Subject};

const TOPIC: &str = "mask";
/// The most rows or columns of a mask that are kept.
const LONGEST_SIDE: usize = 128;

/// Stores the masks of this shard's worst fault as a note, if the task is segmentation and any fault is Unsafe.
pub fn record(
    subject: &Subject,
    plan: &FaultPlan,
    engine: &mut dyn Engine,
    store: &mut Store,
    watch: &dyn Watch,
) -> Result<()> {
    let Model::Network(network) = &subject.model else { return Ok(()) };
    let Some(pixels) = &network.pixels else { return Ok(()) };
    let mut faults = WorstFaults::default();
    store.replay(|block, record: FaultRecord| {
        faults.add(block.group, record);
        Ok(())
    })?;
    let Some((group, row, _)) = faults.0.first() else { return Ok(()) };
    let mut worst = None;
    let mut see = |it: Sighting<'_>| {
        let masks = [it.golden, it.faulty].map(|scores| mask(scores, pixels));
        let changed = masks[0].iter().zip(&masks[1]).filter(|(was, is)| was != is).count();
        worst = worst.take().max(Some((changed, Reverse(it.input), masks)));
    };
    let fault = plan.groups[*group].corruption(row.fault);
    engine.run(Request::copies(&[fault]).observing(&network.outputs[..1], Some(&mut see)), watch)?;
    let Some((changed, Reverse(input), masks)) = worst else { return Ok(()) };
    let [golden, faulty] = masks.map(|mask| thinned(&mask, pixels));
    let (address, input) = (plan.design.address(*group, row.fault), subject.dataset.positions[input]);
    let changed_pixels = changed as f64 / pixels.count() as f64;
    store.add_note(TOPIC, &WorstMask { address, input, changed_pixels, golden, faulty })
}

/// The masks of the `worst` fault, from whichever shard has run it.
pub fn found(store: &Store, worst: Option<&WorstFault>) -> Result<Option<WorstMask>> {
    let mut masks = store.notes::<WorstMask>(TOPIC)?.into_iter();
    Ok(worst.and_then(|worst| masks.find(|mask| mask.address == worst.address)))
}

fn thinned(mask: &[u32], pixels: &Pixels) -> Vec<String> {
    let step = pixels.size[0].max(pixels.size[1]).div_ceil(LONGEST_SIDE);
    let text = |row: &[u32]| Vec::from_iter(row.iter().step_by(step).map(u32::to_string)).join(" ");
    mask.chunks(pixels.size[1]).step_by(step).map(text).collect()
}
