// The forest's tables (tables.rs), and how a job corrupts what is read from them.

#include forest/trial.wgsl
#include forest/per_read.wgsl

// The table that holds each tree's header, each sum's trees, and then the nodes.
#include arrays/vectors.wgsl binding=3 read=nodes_at
// Leaf values, sets of categories and masks of feature values.
#include arrays/words.wgsl binding=4 read=words_at type=u32
// Each input's golden record, and then the leaves at which the golden walks end, tree after tree.
#include arrays/words.wgsl binding=5 read=golden_at type=u32

// The ends of a walk that reaches no leaf. Any other walk ends at a leaf's first element.
const NO_SUCH_NODE = 0xfffffffeu;
const NO_LEAF = 0xffffffffu;

// The kinds of word that a single fault can hit, where 0 to 3 are the words of a node.
const HITS_LEAF = 4u;
const HITS_VALUE = 5u;

struct Job {
    // A copy's flips at every read are drawn with this key and rate.
    key_and_rate: vec4u,
    // The exposed bits of the threshold, the index, the value and the child.
    exposed: vec4u,
    exposed_leaf: u32,
    // Bit n is set if child indices of n bits are exposed.
    child_widths: u32,
    // Where the job's own nodes, leaves and masks of feature values lie.
    nodes: u32,
    leaves: u32,
    value_masks: u32,
    // A single fault is in the tree at `slot`. `hits` is the kind of word, and `at` the node, leaf element or feature
    // that holds it. The word becomes `(word & keep) ^ flip`.
    slot: u32,
    hits: u32,
    at: u32,
    keep: u32,
    flip: u32,
}

fn job_of(trial: Trial) -> Job {
    var job: Job;
    if SINGLE != 0u {
        let fault = jobs_at(trial.job);
        job.slot = fault.x >> 8u;
        job.hits = fault.x & 0xffu;
        job.at = fault.y;
        job.keep = fault.z;
        job.flip = fault.w;
    } else {
        job.key_and_rate = jobs_at(trial.job * 4u);
        job.exposed = jobs_at(trial.job * 4u + 1u);
        let rest = jobs_at(trial.job * 4u + 2u);
        job.exposed_leaf = rest.x;
        job.child_widths = rest.y;
        job.nodes = rest.z;
        job.leaves = rest.w;
        job.value_masks = jobs_at(trial.job * 4u + 3u).x;
    }
    return job;
}

fn golden_end(trial: Trial, slot: u32) -> u32 {
    return golden_at((GOLDEN_WORDS + slot) * params.inputs + trial.input);
}

// The bits flipped in this invocation's reads.
var<private> flips_met: u32;

// The stream of per-read flips for one field of one tree. `tree` is the tree's number in the file.
fn stream_of(trial: Trial, job: Job, tree: u32, name: u32, steps: u32) -> Stream {
    let key = job.key_and_rate.xy ^ vec2(0u, tree);
    return open_stream(key, job.key_and_rate.zw, params.first_input + trial.input, name, steps);
}

fn as_read(word: u32, stream: Stream, step: u32, exposed: u32) -> u32 {
    let mask = stream_mask(stream, step, exposed);
    flips_met += countOneBits(mask);
    return word ^ mask;
}

// Applies the job's single fault to `word`, if `hits` and `at` name the word that the fault is in.
fn strike(word: u32, job: Job, hits: u32, at: u32) -> u32 {
    return select(word, (word & job.keep) ^ job.flip, (SINGLE != 0u) & (job.hits == hits) & (job.at == at));
}

// Value `part` of the leaf whose first element is `leaf`, in the tree at `slot`.
fn leaf_value(trial: Trial, job: Job, slot: u32, leaf: u32, part: u32) -> u32 {
    let word = strike(words_at(job.leaves + leaf + part), job, HITS_LEAF, leaf + part);
    if READ_LEAF != 0u {
        let stream = stream_of(trial, job, nodes_at(slot).w >> 16u, part * 8u + LEAF_FIELD, 1u);
        return as_read(word, stream, 0u, job.exposed_leaf);
    }
    return word;
}
