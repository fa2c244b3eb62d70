// Checks that each TEAM consecutive invocations are one subgroup, in order, by shuffling their positions among them.

@group(0) @binding(1) var<storage, read_write> results: array<u32>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(local_invocation_index) local: u32) {
    results[local] = subgroupShuffle(local, TEAM - 1u - local % TEAM);
}
