// Counts a batch's verdicts: if BY_INPUT for each input, else for each copy. Masked is counted like the others and
// never by subtraction, so trials that the device silently dropped are missing from the total.
//
// A counter row is masked, safe, unsafe, top-1 changed, non-finite, correct, stopped early, and correct non-finite. A
// copy's row is four words of two 16-bit counters, written once. An input's is eight words, added to once for every RUN
// copies, or with REDUCE once for every workgroup of such runs.

#include network/batch.wgsl

struct Params {
    batch: Batch,
}

@group(0) @binding(2) var<storage, read> verdicts: array<u32>;
@group(0) @binding(3) var<storage, read_write> counters: array<atomic<u32>>;

// Each word holds one counter for four trials, a byte each.
struct Row {
    low: vec4u,
    high: vec4u,
}

fn has(verdict: u32, flag: u32) -> u32 {
    return (verdict / flag) & EACH_TRIAL;
}

fn row_of(verdict: u32, input_quad: u32, inputs: u32) -> Row {
    let real = flag_where(1u, 4u * input_quad + vec4(0u, 1u, 2u, 3u) < vec4(inputs));
    let judged = has(verdict, JUDGED) & real;
    let live = has(verdict, LIVE) & judged;
    let differs = has(verdict, DIFFERS) & live;
    let failed = has(verdict, UNSAFE) & differs;
    let non_finite = has(verdict, NON_FINITE) & live;
    let correct = has(verdict, CORRECT) & live;
    return Row(
        vec4(judged & ~differs, differs & ~failed, failed, has(verdict, TOP1_CHANGED) & live),
        vec4(non_finite, correct, judged & ~live, correct & non_finite),
    );
}

fn count_copy(copy: u32, batch: Batch) {
    var sums: Row;
    for (var quad = 0u; quad < batch.quads; quad++) {
        let row = row_of(verdicts[copy * batch.quads + quad], quad, batch.inputs);
        // The product's top byte is the sum of the four bytes.
        sums.low += (row.low * EACH_TRIAL) >> vec4(24u);
        sums.high += (row.high * EACH_TRIAL) >> vec4(24u);
    }
    let packed = sums.low | (sums.high << vec4(16u));
    for (var word = 0u; word < 4u; word++) {
        atomicStore(&counters[4u * copy + word], packed[word]);
    }
}

#if REDUCE
var<workgroup> joined: array<atomic<u32>, 32>;
#end

fn count_inputs(quad: u32, first_copy: u32, batch: Batch) {
    var sums: Row;
    for (var copy = first_copy; copy < min(first_copy + RUN, batch.copies); copy++) {
        let row = row_of(verdicts[copy * batch.quads + quad], quad, batch.inputs);
        sums.low += row.low;
        sums.high += row.high;
    }
    for (var counter = 0u; counter < 32u; counter++) {
        let word = select(sums.low, sums.high, (counter & 4u) != 0u)[counter % 4u];
        let count = extractBits(word, counter & 24u, 8u);
        if count != 0u {
            #if REDUCE
            atomicAdd(&joined[counter], count);
            #else
            atomicAdd(&counters[32u * quad + counter], count);
            #end
        }
    }
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let batch = params.batch;
    let index = invocation(group, local);
    if BY_INPUT == 1u {
        #if REDUCE
        let runs = divide(invocation(group, 0u) / WORKGROUP, batch.quads);
        if local < 32u {
            atomicStore(&joined[local], 0u);
        }
        workgroupBarrier();
        count_inputs(runs.y, (runs.x * WORKGROUP + local) * RUN, batch);
        workgroupBarrier();
        if local < 32u && atomicLoad(&joined[local]) != 0u {
            atomicAdd(&counters[32u * runs.y + local], atomicLoad(&joined[local]));
        }
        #else
        let run = divide(index, batch.quads);
        count_inputs(run.y, run.x * RUN, batch);
        #end
    } else if index < batch.copies {
        count_copy(index, batch);
    }
}
