// What the forest kernels share: which trial an invocation serves, the job behind it, and the counters.
//
// A job is a faulty copy or, when SINGLE, a single fault. copies.rs and faults.rs write their records. When LISTED, a
// job meets only the inputs that `trials` lists for it. Otherwise it meets the whole slab, which is the range of inputs
// on the device, and a workgroup shares one job.

#include prelude.wgsl

struct Params {
    // The number of invocations that serve one trial: one for each tree walked, one for each few sums, or just one.
    parts: u32,
    job_count: u32,
    trial_count: u32,
    inputs: u32,
    // The slab's first input among all inputs.
    first_input: u32,
    // The end of the jobs' counters. When LISTED, each input's counters follow. When FOLLOWS_GOLDEN, a word for each
    // trial follows, which a walk sets if it ends elsewhere than golden.
    after_jobs: u32,
    // How many of a sum's trees earlier dispatches have added.
    trees_done: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
#include arrays/vectors.wgsl binding=1 read=jobs_at
// Each listed trial is a job and an input.
@group(0) @binding(2) var<storage, read> trials: array<vec2u>;

const MASKED = 0u;
const SAFE = 1u;
const UNSAFE = 2u;
const TOP1_CHANGED = 3u;
const NON_FINITE = 4u;
const CORRECT = 5u;
const FLIPS = 6u;
const OUT_OF_RANGE = 7u;
const ENDLESS = 8u;
const CORRECT_NOT_FINITE = 9u;
const COUNTERS = 10u;

// An input's golden record: its label and its top class, then its sums, its answers, and the BOUNDS on how far those
// may move. A classifier has one bound, for its confidence.
const GOLDEN_LABEL = 0u;
const GOLDEN_TOP = 1u;
const GOLDEN_SUMS = 2u;
const GOLDEN_ANSWERS = GOLDEN_SUMS + SUMS;
const GOLDEN_BOUNDS = GOLDEN_ANSWERS + OUTPUTS;
const GOLDEN_WORDS = GOLDEN_BOUNDS + BOUNDS;

struct Trial {
    // Whether the invocation has a trial. It is false beyond the last trial, where the other fields still address valid
    // data.
    live: bool,
    part: u32,
    number: u32,
    job: u32,
    input: u32,
    // Where the trial's first counter is.
    counters: u32,
}

// The trial that an invocation serves. Parts and jobs vary fastest between workgroups, so that a few inputs stay in the
// cache for all of them.
fn locate(group: vec3u, local: u32) -> Trial {
    let workgroup = group.y * GRID_WIDTH + group.x;
    let row = workgroup / params.parts;
    let part = workgroup - row * params.parts;
    if LISTED != 0u {
        let wanted = row * WORKGROUP + local;
        let number = min(wanted, params.trial_count - 1u);
        let listed = trials[number];
        return Trial(wanted == number, part, number, listed.x, listed.y, listed.x * COUNTERS);
    }
    let chunk = row / params.job_count;
    let job = row - chunk * params.job_count;
    let wanted = chunk * WORKGROUP + local;
    let input = min(wanted, params.inputs - 1u);
    return Trial(wanted == input, part, job * params.inputs + input, job, input, job * COUNTERS * WORKGROUP + local);
}

// Adds to a counter. A copy has a set of counters for each lane, so that no two lanes of a workgroup contend and none
// needs a barrier.
fn count(trial: Trial, counter: u32, amount: u32) {
    if trial.live & (amount != 0u) {
        atomicAdd(&counters[trial.counters + counter * select(WORKGROUP, 1u, LISTED != 0u)], amount);
    }
}

// Maps an f32's bits to an integer of the same order. Adapters may flush subnormals when they compare floats.
fn rank(bits: u32) -> i32 {
    let size = i32(bits & MAGNITUDE_BITS);
    return select(size, -size, bits >= SIGN_BIT);
}

fn bits_are_nan(bits: u32) -> bool {
    return (bits & MAGNITUDE_BITS) > INFINITY_BITS;
}
