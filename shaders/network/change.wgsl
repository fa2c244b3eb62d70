// Writes a one-channel tensor's difference from golden, for the next layer's incremental update. Marks each trial with
// any difference as LIVE.

#include network/batch.wgsl
#include network/raise.wgsl

struct Params {
    batch: Batch,
    faulty: Source,
    count: u32,
    elements: u32,
}

#include arrays/quads.wgsl binding=2 read=faulty_at
#include arrays/quads.wgsl binding=3 read=golden_at
@group(0) @binding(4) var<storage, read_write> output: array<Quad>;
@group(0) @binding(5) var<storage, read_write> verdicts: array<atomic<u32>>;

// Writes one invocation's differences, and says which trials have any.
fn subtract(mine: Share, p: Params) -> vec4<bool> {
    let at = mine.position;
    var changed = vec4(false);
    var e = mine.first;
    loop {
        let x = clip(faulty_at(at.x * p.count + e), p.faulty.low, p.faulty.high);
        let was = golden_at(at.y * p.elements + at.w * p.count + e);
        let equal = same(x, was);
        output[at.x * p.count + e] = pack(select(x - was, vec4(0.0), equal));
        changed |= !equal;
        continuing {
            e += mine.step;
            break if e >= p.count;
        }
    }
    return changed;
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let mine = share(invocation(group, local), p.count, p.batch);
    var flags = 0u;
    if mine.present {
        flags = flag_where(LIVE, subtract(mine, p));
    }
    raise(flags, mine.position.x, share(invocation(group, 0u), p.count, p.batch).position.x, local);
}
