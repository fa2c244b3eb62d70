// The second kernel of attention. An invocation turns the scores of one head and position into shares, in place.

#include network/attention.wgsl
#include network/functions.wgsl

@group(0) @binding(2) var<storage, read_write> shares: array<vec4f>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let mine = share(invocation(group, local), p.heads * p.positions, p.batch);
    if !mine.present {
        return;
    }
    let head = divide(mine.first, p.positions);
    let row = first_share(mine.position.x, head.x, head.y);
    let first = row + first_attended(head.y);
    let last = row + head.y;
    var largest = shares[last];
    for (var e = first; e < last; e++) {
        largest = select(largest, shares[e], rank(shares[e]) > rank(largest));
    }
    var sum = vec4(0.0);
    for (var e = first; e <= last; e++) {
        shares[e] = exponential(shares[e] - largest, p.batch);
        sum += shares[e];
    }
    for (var e = first; e <= last; e++) {
        shares[e] = nan_unless_finite(largest, shares[e] / sum, p.batch);
    }
}
