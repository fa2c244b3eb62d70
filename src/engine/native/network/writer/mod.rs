//! Writes a language model's texts by greedy decoding, token by token and with a cache of keys and values.
//!
//! Trials never need this. It gives the golden texts, and the faulty ones that a report shows. It runs the model's own
//! nodes with the engine's kernels, so its scores are those of the native engine, bit for bit.

mod columns;

use std::collections::HashMap;
use std::sync::Arc;

use rayon::ThreadPool;

use self::columns::{Columns, Text};
use super::room::{Purpose, Room};
use super::stored::StoredOperands;
use super::threads::Threads;
use crate::engine::Watch;
use crate::engine::executor::Flips;
use crate::error::Result;
use crate::fault::Corruption;
use crate::memory::{self, FreeMemory};
use crate::model::decoder::Decoder;
use crate::model::network::Network;
use crate::plan::Graph;

/// The most positions that go through the network together.
const MOST_COLUMNS: usize = 256;
/// The most texts that are written together, and the most elements in their caches: 256 MiB.
const MOST_TEXTS: usize = 64;
const MOST_CACHED: usize = 1 << 26;

/// A prompt, and the faults of the model that continues it.
#[derive(Clone, Copy)]
pub struct Draft<'a> {
    pub prompt: &'a [u32],
    pub corruption: &'a Corruption,
}

pub struct Writer {
    graph: Graph,
    stored: StoredOperands,
    pool: Arc<ThreadPool>,
}

/// An engine decodes the weights again on threads of its own, so the writer's copy must really be gone.
impl Drop for Writer {
    fn drop(&mut self) {
        drop(std::mem::take(&mut self.stored));
        memory::release_freed();
    }
}

impl Writer {
    /// A writer for `network`, which must be a language model.
    pub fn new(pool: Arc<ThreadPool>, network: Arc<Network>) -> Result<Self> {
        memory::release_freed();
        let graph = Graph::new(network);
        let room = Room::plan(&graph.network, (1, 1), Purpose::Trials, FreeMemory::for_wish)?;
        Ok(Self { stored: pool.install(|| StoredOperands::new(&graph, room.decoded_bytes)), graph, pool })
    }

    /// The tokens that follow each prompt, up to and including any end token.
    pub fn write(&self, drafts: &[Draft<'_>], watch: &dyn Watch) -> Result<Vec<Vec<u32>>> {
        let network = &*self.graph.network;
        let decoder = network.decoder.as_ref().expect("the network is a language model");
        let cached: usize = network.values.iter().filter(|value| value.in_cache).map(|value| value.elements()).sum();
        let mut written = Vec::new();
        for drafts in drafts.chunks((MOST_CACHED / cached.max(1)).clamp(1, MOST_TEXTS)) {
            written.extend(self.pool.install(|| self.write_together(decoder, drafts, watch))?);
        }
        Ok(written)
    }

    fn write_together(&self, decoder: &Decoder, drafts: &[Draft<'_>], watch: &dyn Watch) -> Result<Vec<Vec<u32>>> {
        let (network, threads) = (&*self.graph.network, Threads(self.pool.current_num_threads()));
        let mut texts = Vec::from_iter(drafts.iter().map(|draft| Text {
            tokens: draft.prompt.to_vec(),
            fed: 0,
            flips: Flips::draw(network, draft.corruption, 1),
            caches: HashMap::new(),
        }));
        loop {
            let is_open = |&text: &usize| {
                let prompt = drafts[text].prompt.len();
                !decoder.is_finished(prompt, &texts[text].tokens[prompt..])
            };
            let unfed = |text: usize| (texts[text].fed..texts[text].tokens.len()).map(move |position| (text, position));
            let places = Vec::from_iter((0..texts.len()).filter(is_open).flat_map(unfed).take(MOST_COLUMNS));
            if places.is_empty() {
                return Ok(texts
                    .iter()
                    .zip(drafts)
                    .map(|(text, it)| text.tokens[it.prompt.len()..].to_vec())
                    .collect());
            }
            watch.advance(0)?;
            Columns { network, decoder, stored: &self.stored, threads, texts: &mut texts, places }.feed();
        }
    }
}
