//! The texts that a language model writes under its worst faults.

use serde::{Deserialize, Serialize};

use super::record::{FaultRecord, WorstFaults};
use crate::engine::Watch;
use crate::engine::native::Draft;
use crate::error::Result;
use crate::lifecycle::Store;
use crate::results::FaultAddress;
use crate::results::run::{ChangedText, WorstFault};
use crate::subject::{FaultPlan, Subject};

const TOPIC: &str = "text";
/// The most prompts that a fault is tried on at a time.
const MOST_PROMPTS: usize = 16;

#[derive(Serialize, Deserialize)]
struct Note {
    address: FaultAddress,
    text: ChangedText,
}

/// Stores a note with the first text that each of this shard's worst faults changes, unless the store has them all.
pub fn record(subject: &Subject, plan: &FaultPlan, store: &mut Store, watch: &dyn Watch) -> Result<()> {
    let Some(language) = &subject.language else { return Ok(()) };
    let (mut worst, known) = (WorstFaults::default(), notes(store)?);
    store.replay(|block, record: FaultRecord| {
        worst.add(block.group, record);
        Ok(())
    })?;
    let changing = worst.0.iter().filter(|(_, row, _)| row.tally.top1_changed > 0).map(|(group, row, _)| {
        let left = subject.protection.memory.read(&plan.groups[*group].corruption(row.fault)).left;
        (plan.design.address(*group, row.fault), left)
    });
    let (mut open, mut found) = (Vec::from_iter(changing), Vec::new());
    if open.iter().all(|(address, _)| known.iter().any(|note| note.address == *address)) {
        return Ok(());
    }
    let (writer, prompts, mut inputs) = (language.writer(&subject.model)?, &language.prompts, 0..1);
    while !open.is_empty() && !inputs.is_empty() {
        let drafts = open.iter().flat_map(|(_, corruption)| {
            prompts[inputs.clone()].iter().map(move |(_, prompt)| Draft { prompt, corruption })
        });
        let written = writer.write(&Vec::from_iter(drafts), watch)?;
        for ((address, corruption), written) in std::mem::take(&mut open).into_iter().zip(written.chunks(inputs.len()))
        {
            let Some((input, faulty)) = inputs.clone().zip(written).find(|&(at, it)| *it != language.golden[at]) else {
                open.push((address, corruption));
                continue;
            };
            let text = ChangedText {
                input: subject.dataset.positions[input],
                prompt: prompts[input].0.clone(),
                golden: language.tokenizer.decode(&language.golden[input])?,
                faulty: language.tokenizer.decode(faulty)?,
            };
            found.push(Note { address, text });
        }
        inputs = inputs.end..prompts.len().min(inputs.end + MOST_PROMPTS.min(4 * inputs.len()));
    }
    store.add_note(TOPIC, &found)
}

fn notes(store: &Store) -> Result<Vec<Note>> {
    Ok(store.notes::<Vec<Note>>(TOPIC)?.into_iter().flatten().collect())
}

/// Gives each of the `worst` faults its text, from whichever shard has run it.
pub fn add_found(store: &Store, worst: &mut [WorstFault]) -> Result<()> {
    for Note { address, text } in notes(store)? {
        worst.iter_mut().filter(|fault| fault.address == address).for_each(|fault| fault.text = Some(text.clone()));
    }
    Ok(())
}
