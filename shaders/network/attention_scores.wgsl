// The first kernel of attention. An invocation multiplies one query by one key, and writes the score to `shares`.

#include network/attention.wgsl

@group(0) @binding(2) var<storage, read> queries: array<vec4f>;
@group(0) @binding(3) var<storage, read> own: array<vec4f>;
@group(0) @binding(4) var<storage, read> cached: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> shares: array<vec4f>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let mine = share(invocation(group, local), p.heads * p.positions * p.positions, p.batch);
    let row = divide(mine.first, p.positions);
    let head = divide(row.x, p.positions);
    let at = head.y;
    let other = row.y;
    if !mine.present || other > at || other < first_attended(at) {
        return;
    }
    let first_query = dot(p.queries.strides, mine.position) + head.x * p.width * p.positions + at;
    let first_key = first_of_kv_head(head.x) + other;
    var sum = vec4(0.0);
    for (var feature = 0u; feature < p.width; feature++) {
        let offset = feature * p.positions;
        var key: vec4f;
        if other == at {
            key = clip(own[dot(p.own.strides, mine.position) + first_key + offset], p.own.low, p.own.high);
        } else {
            key = clip(cached[dot(p.cached.strides, mine.position) + first_key + offset], p.cached.low, p.cached.high);
        }
        sum = fma(clip(queries[first_query + offset], p.queries.low, p.queries.high), key, sum);
    }
    shares[first_share(mine.position.x, head.x, at) + other] = sum * p.scale;
}
