// Adds up one sum of one trial from the ends of its walks, tree after tree in the file's order, so that equal ends
// give equal bits. A dispatch takes at most TREES_AT_ONCE trees, which keeps its loops within what adapters allow.

@group(0) @binding(6) var<storage, read> ends: array<u32>;
// Sum after sum, trial after trial.
@group(0) @binding(7) var<storage, read_write> sums: array<f32>;
@group(0) @binding(8) var<storage, read_write> counters: array<atomic<u32>>;

// What the tree at `slot` adds to this invocation's sum.
fn addend(trial: Trial, job: Job, slot: u32, end: u32) -> f32 {
    if MAJORITY != 0u {
        return f32(end == trial.part);
    }
    if end >= NO_SUCH_NODE {
        return select(0.0, bitcast<f32>(STRAY_VOTE), trial.part == 0u);
    }
    return bitcast<f32>(leaf_value(trial, job, slot, end, select(trial.part, 0u, LEAF_WIDTH == 1u)));
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let trial = locate(group, local);
    let job = job_of(trial);
    // (first slot, number of slots, what the sum starts from)
    let trees = nodes[TREES + trial.part];
    let at = trial.part * params.trial_count + trial.number;
    var sum = select(bitcast<f32>(trees.z), sums[at], (TREES > TREES_AT_ONCE) & (params.trees_done > 0u));
    var stop = trees.x + min(trees.y, params.trees_done + TREES_AT_ONCE);

    var own_end = 0u;
    var unchanged = false;
    if ONE_TREE != 0u {
        own_end = ends[trial.number];
        unchanged = (own_end == golden_end(trial, job.slot)) & ((job.hits != HITS_LEAF) | (MAJORITY != 0u));
        unchanged |= job.slot - trees.x >= trees.y;
    } else if FOLLOWS_GOLDEN != 0u {
        unchanged = atomicLoad(&counters[params.after_jobs + trial.number]) == 0u;
    }
    if unchanged {
        sum = bitcast<f32>(golden[trial.input * GOLDEN_WORDS + GOLDEN_SUMS + trial.part]);
        stop = 0u;
    }
    for (var slot = trees.x + params.trees_done; slot < stop; slot++) {
        if ONE_TREE != 0u {
            sum += addend(trial, job, slot, select(golden_end(trial, slot), own_end, slot == job.slot));
        } else {
            sum += addend(trial, job, slot, ends[slot * params.trial_count + trial.number]);
        }
    }

    if READ_LEAF != 0u {
        count(trial, FLIPS, flips_met);
    }
    if trial.live {
        sums[at] = sum;
    }
}
