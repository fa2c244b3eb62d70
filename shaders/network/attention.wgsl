// What the three kernels of causal attention share. They are the twins of src/model/op/attention.rs.
//
// Queries, keys, values and the output are [heads, width, positions]. `shares` is [heads, positions, positions], and
// only its entries for the positions that are attended to are ever written or read. A position takes its own key and
// value from `own`, and those of earlier positions from `cached`.

#include network/batch.wgsl

struct Params {
    batch: Batch,
    queries: Source,
    own: Source,
    cached: Source,
    heads: u32,
    // The number of heads of queries that share one head of keys and values.
    sharing: u32,
    width: u32,
    positions: u32,
    window: u32,
    scale: f32,
}

// The first position that `at` attends to.
fn first_attended(at: u32) -> u32 {
    return max(at + 1u, params.window) - params.window;
}

// Where the shares of one head and position start, in the quad with this number.
fn first_share(quad: u32, head: u32, at: u32) -> u32 {
    return ((quad * params.heads + head) * params.positions + at) * params.positions;
}

// Where the keys or the values that serve a head of queries start.
fn first_of_kv_head(head: u32) -> u32 {
    return divide(head, params.sharing).x * params.width * params.positions;
}
