// The third kernel of attention. An invocation sums one feature of the values that one position attends to, each times
// its share.

#include network/attention.wgsl

@group(0) @binding(2) var<storage, read> shares: array<vec4f>;
@group(0) @binding(3) var<storage, read> own: array<vec4f>;
@group(0) @binding(4) var<storage, read> cached: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> output: array<vec4f>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let count = p.heads * p.width * p.positions;
    let mine = share(invocation(group, local), count, p.batch);
    if !mine.present {
        return;
    }
    let row = divide(mine.first, p.positions);
    let head = divide(row.x, p.width);
    let at = row.y;
    let first = first_share(mine.position.x, head.x, at);
    let first_value = first_of_kv_head(head.x) + head.y * p.positions;
    let first_cached = dot(p.cached.strides, mine.position) + first_value;
    var sum = vec4(0.0);
    for (var other = first_attended(at); other < at; other++) {
        sum = fma(shares[first + other], clip(cached[first_cached + other], p.cached.low, p.cached.high), sum);
    }
    let value = clip(own[dot(p.own.strides, mine.position) + first_value + at], p.own.low, p.own.high);
    output[mine.position.x * count + mine.first] = fma(shares[first + at], value, sum);
}
