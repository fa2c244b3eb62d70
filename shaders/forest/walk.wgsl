// Walks one tree for one trial, and writes where it ends: a leaf's first element, NO_SUCH_NODE or NO_LEAF. With
// MAJORITY it writes the class voted for.
//
// Whatever the indices become, the kernel reads inside the tree and the input: a child is clamped to the end marker
// that follows every tree, and a feature out of range is feature 0. The steps are bounded by the tree's limit.
//
// With FOLLOWS_GOLDEN, all flips are drawn per read, and a walk that will meet none takes its end from golden.

#include forest/job.wgsl
#include forest/split.wgsl

// The slab's stored feature values, input after input.
#include arrays/words.wgsl binding=6 read=values_at type=u32
// The output: where every trial's walk ends in the first tree, then in the second tree, and so on.
@group(0) @binding(7) var<storage, read_write> ends: array<u32>;
@group(0) @binding(8) var<storage, read_write> counters: array<atomic<u32>>;

struct Streams {
    threshold: Stream,
    index: Stream,
    value: Stream,
    child: Stream,
}

fn open_streams(trial: Trial, job: Job, tree: u32, depth: u32) -> Streams {
    let unread = Stream(vec2(0u), vec2(0u), NONE, false);
    var streams = Streams(unread, unread, unread, unread);
    if READ_THRESHOLD != 0u {
        streams.threshold = stream_of(trial, job, tree, THRESHOLD_FIELD, depth);
    }
    if READ_INDEX != 0u {
        streams.index = stream_of(trial, job, tree, INDEX_FIELD, depth);
    }
    if READ_VALUE != 0u {
        streams.value = stream_of(trial, job, tree, VALUE_FIELD, depth);
    }
    if READ_CHILD != 0u {
        streams.child = stream_of(trial, job, tree, CHILD_FIELD, depth);
    }
    return streams;
}

fn node_at(job: Job, at: u32) -> vec4u {
    let node = nodes_at(job.nodes + at);
    return vec4(
        strike(node.x, job, 0u, at),
        strike(node.y, job, 1u, at),
        strike(node.z, job, 2u, at),
        strike(node.w, job, 3u, at),
    );
}

fn feature_value(trial: Trial, job: Job, feature: u32) -> u32 {
    let word = strike(values_at(trial.input * FEATURES + feature), job, HITS_VALUE, feature);
    if VALUE_MASKS != 0u {
        return (word & words_at(job.value_masks + 2u * feature)) ^ words_at(job.value_masks + 2u * feature + 1u);
    }
    return word;
}

// The child that a split leads to, as it is read.
fn follow(node: vec4u, trial: Trial, job: Job, streams: Streams, step: u32, child_bits: u32) -> u32 {
    var feature = node.y & FEATURE_BITS;
    if READ_INDEX != 0u {
        feature = as_read(feature, streams.index, step, job.exposed[INDEX_FIELD]);
    }
    var value = feature_value(trial, job, select(0u, feature, feature < FEATURES));
    if READ_VALUE != 0u {
        value = as_read(value, streams.value, step, job.exposed[VALUE_FIELD]);
    }
    var threshold = node.x;
    if READ_THRESHOLD != 0u {
        let exposed = select(job.exposed[THRESHOLD_FIELD], 0u, (node.y & IS_SET) != 0u);
        threshold = as_read(threshold, streams.threshold, step, exposed);
    }
    let child = select(node.w, node.z, goes_left(node.y, value, threshold));
    if READ_CHILD != 0u {
        return as_read(child, streams.child, step, child_bits);
    }
    return child;
}

// A leaf's top class: the first NaN, else the first of the largest. A lone value is the second class's probability.
fn vote(trial: Trial, job: Job, slot: u32, leaf: u32) -> u32 {
    if LEAF_WIDTH < SUMS {
        let second = leaf_value(trial, job, slot, leaf, 0u);
        return u32(!bits_are_nan(second) & (rank(second) > rank(HALF_SHARE)));
    }
    var top = 0u;
    var best = -0x7fffffff;
    for (var part = 0u; part < LEAF_WIDTH; part++) {
        let value = leaf_value(trial, job, slot, leaf, part);
        let order = select(rank(value), 0x7fffffff, bits_are_nan(value));
        top = select(top, part, order > best);
        best = max(best, order);
    }
    return top;
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let trial = locate(group, local);
    let job = job_of(trial);
    let slot = select(trial.part, job.slot, ONE_TREE != 0u);
    // A header holds the first node, the number of nodes, the root, and the tree's number above its depth.
    let tree = nodes_at(slot);
    let width = 32u - countLeadingZeros(tree.y - 1u);
    let child_bits = (job.exposed[CHILD_FIELD] & lowest_bits(width)) * ((job.child_widths >> width) & 1u);

    let depth = tree.w & 0xffffu;
    let streams = open_streams(trial, job, tree.w >> 16u, depth);
    let quiet = min(min(streams.threshold.quiet, streams.index.quiet), min(streams.value.quiet, streams.child.quiet));
    let undisturbed = (FOLLOWS_GOLDEN != 0u) & (quiet >= 32u * depth);

    var node = node_at(job, tree.x + tree.z);
    if !undisturbed & ((node.y & IS_END) == 0u) {
        var step = 0u;
        loop {
            node = node_at(job, tree.x + min(follow(node, trial, job, streams, step, child_bits), tree.y));
            continuing {
                step++;
                break if ((node.y & IS_END) != 0u) | (step >= max(depth, STEP_LIMIT));
            }
        }
    }

    var end = select(NO_LEAF, node.x, (node.y & IS_END) != 0u);
    if (SINGLE == 0u) & ((FOLLOWS_GOLDEN == 0u) | (READ_CHILD != 0u)) {
        count(trial, OUT_OF_RANGE + u32(end == NO_LEAF), u32(!undisturbed & (end >= NO_SUCH_NODE)));
    }
    if MAJORITY != 0u {
        if end < NO_SUCH_NODE {
            end = vote(trial, job, slot, end);
        } else {
            end = 0u;
        }
    }
    if FOLLOWS_GOLDEN != 0u {
        let was = golden_end(trial, slot);
        end = select(end, was, undisturbed);
        if trial.live & (end != was) {
            atomicStore(&counters[params.after_jobs + trial.number], 1u);
        }
    }
    if (READ_THRESHOLD | READ_INDEX | READ_VALUE | READ_CHILD | READ_LEAF) != 0u {
        count(trial, FLIPS, flips_met);
    }
    if trial.live {
        ends[trial.part * params.trial_count + trial.number] = end;
    }
}
