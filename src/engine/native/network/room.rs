//! Shares the free memory out among an engine's threads, its decoded weights and its golden tensors.
//!
//! One thread's tensors and the golden answers must fit. All the rest only saves time, and shrinks to what is left.

use super::tensor::{LANES, Octet};
use crate::error::Result;
use crate::memory::{ALLOW_MORE, FreeMemory};
use crate::model::network::Network;

/// The most bytes of golden tensors that are kept.
const GOLDEN_BYTES: usize = 512 << 20;
/// The golden cache's size when only fault-free answers are needed. They need no golden tensors, but their room also
/// sizes the chunks of inputs, and small chunks are slow.
const GOLDEN_BYTES_FOR_ANSWERS: usize = 64 << 20;
/// Decoded weights may take this much more than the stored words do, so that a large model in a one-channel format is
/// not held as f32 all at once.
const DECODED_EXTRA_BYTES: usize = 512 << 20;
/// The most bytes for the golden tensors plus whatever the decoded weights take beyond the stored words.
const CACHE_BYTES: usize = 768 << 20;
/// The most decoded bytes of the screen's backward pass, whose engine lives beside the campaign's and runs only once.
const DECODED_BYTES_FOR_SCREEN: usize = 256 << 20;
/// When only fault-free answers are needed, the most decoded bytes that are kept of the layers that use each weight
/// [`MANY_USES`] times for an input. Decoding such a layer takes a small share of its time.
const DECODED_BYTES_FOR_ANSWERS: usize = 64 << 20;
const MANY_USES: u64 = 128;
/// A thread holds up to this many times the tensors that are live at once: the live tensors themselves, the spare ones
/// that it reuses, and the golden ones that its plan reads.
const COPIES_OF_LIVE_TENSORS: usize = 3;

/// What an engine will be asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Trials,
    /// Only the fault-free answers, so golden tensors are not worth keeping.
    Answers,
    /// Only the answers of the screen's backward pass.
    Screen,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Room {
    pub threads: usize,
    pub decoded_bytes: usize,
    pub golden_bytes: usize,
}

impl Room {
    /// The room for `network` on this many `inputs` and at most this many `threads`. `free` is called with the most
    /// bytes that are wanted.
    pub fn plan(
        network: &Network,
        (inputs, threads): (usize, usize),
        purpose: Purpose,
        free: impl FnOnce(usize) -> FreeMemory,
    ) -> Result<Self> {
        let floats = |count: usize| count * size_of::<f32>();
        let operands = || network.nodes.iter().flat_map(|node| node.views()).map(|view| floats(view.elements()));
        // A thread has its own copy of an operand that is not kept decoded, or that has masks in it.
        let per_thread =
            COPIES_OF_LIVE_TENSORS * network.most_live_elements() * size_of::<Octet>() + operands().max().unwrap_or(0);
        let answers = floats(inputs * network.output_elements());
        let (lane_groups, elements) =
            (inputs.div_ceil(LANES), network.values.iter().map(|it| it.elements()).sum::<usize>());
        let (busy, golden_wish) = match purpose {
            Purpose::Trials => (threads, GOLDEN_BYTES),
            Purpose::Answers | Purpose::Screen => (threads.min(lane_groups).max(1), GOLDEN_BYTES_FOR_ANSWERS),
        };
        let all_golden = (lane_groups * size_of::<Octet>()).saturating_mul(elements).min(golden_wish);
        let free = free(busy * per_thread + answers + operands().sum::<usize>() + all_golden)
            .take(per_thread, "running the model on one thread", &format!("{ALLOW_MORE}, or lower --input-shape"))?
            .take(answers, format_args!("keeping the answers to {inputs} inputs"), "choose fewer with --sample")?
            .bytes;
        // Each share leaves a part untouched, for the allocator's waste and for the faults and their counts.
        let more_threads = (free / 4 * 3 / per_thread.max(1)).min(busy - 1);
        let free = free - more_threads * per_thread;
        let decoded_bytes = decoded_wish(network, purpose).min(free / 2);
        let decoded = decoded_bytes.min(operands().sum());
        let golden_wish = golden_wish.min(CACHE_BYTES - decoded.saturating_sub(stored_bytes(network)));
        let free = free - decoded;
        let threads = if more_threads + 1 < busy { more_threads + 1 } else { threads };
        Ok(Self { threads, decoded_bytes, golden_bytes: golden_wish.min(free / 2) })
    }
}

fn stored_bytes(network: &Network) -> usize {
    network.tensors.iter().map(|tensor| tensor.words.bytes()).sum()
}

/// The most bytes of decoded weights that are worth keeping.
fn decoded_wish(network: &Network, purpose: Purpose) -> usize {
    let stored = stored_bytes(network);
    let seldom_used = network.nodes.iter().filter(|node| network.uses_of_each_weight(node) < MANY_USES);
    let seldom_used: usize = seldom_used.flat_map(|node| node.views()).map(|view| view.elements()).sum();
    let for_answers = seldom_used * size_of::<f32>() + DECODED_BYTES_FOR_ANSWERS;
    match purpose {
        Purpose::Trials => stored + DECODED_EXTRA_BYTES,
        Purpose::Answers => for_answers.min(stored.max(DECODED_EXTRA_BYTES)),
        Purpose::Screen => for_answers.min(DECODED_BYTES_FOR_SCREEN),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::samples::networks::layers;

    #[test]
    fn caches_and_threads_shrink_before_the_work_is_refused() {
        // 2^18 elements of 32 bytes each, three times over, make 24 MiB and a little more for each thread.
        let network = layers(&[1, 1, 128, 128], &[(16, 1)], 1).network;
        let room = |purpose, free: usize| Room::plan(&network, (64, 8), purpose, |_| FreeMemory::of(free << 20));
        let [roomy, tight] = [4096, 128].map(|free| room(Purpose::Trials, free).unwrap());
        assert_eq!((roomy.threads, roomy.golden_bytes), (8, GOLDEN_BYTES));
        assert!(tight.threads < 4 && tight.golden_bytes < 64 << 20, "{tight:?}");
        assert_eq!(room(Purpose::Answers, 4096).unwrap().golden_bytes, GOLDEN_BYTES_FOR_ANSWERS);
        let refusal = room(Purpose::Trials, 16).unwrap_err().to_string();
        assert!(refusal.contains("on one thread needs") && refusal.contains("16.00 MiB is free"), "{refusal}");
    }
}
