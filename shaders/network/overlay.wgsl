// Gathers a tensor for a packed batch, trial by trial: golden for the trial's own input if GOLDEN, with the `dirty`
// tensor laid over it if DIRTY. If CHANGE, it writes the difference between the two.
//
// Both the output and `dirty` may hold one channel or all, and a crop of each plane or all of it. Beyond a plane's
// edges the output is `fill`.

#include network/batch.wgsl

// The part of a tensor that a buffer holds.
struct Part {
    // Rows and columns of each plane.
    size: vec2u,
    // The number of elements for each quad.
    count: u32,
    // The number of planes in a channel if the buffer holds only one channel, and otherwise 0.
    channel_planes: u32,
    // Where the rows and columns of the crop's corners start in `corners`, or NONE if the tensor is not cropped.
    @size(16) corners: vec2u,
}

struct Params {
    batch: Batch,
    output: Part,
    dirty: Part,
    plane: vec2u,
    elements: u32,
    fill: f32,
    // The bounds that `dirty` is clipped to.
    low: f32,
    high: f32,
    // Whether `dirty` is laid out as the batch was before its trials were filtered and packed.
    carried: u32,
    // The number of columns in the plane that the faults have struck.
    struck_columns: u32,
}

// For each trial: its place in the batch before packing, its input in the chunk, and its fault's pixel and channel.
@group(0) @binding(2) var<storage, read> lanes: array<vec4u>;
@group(0) @binding(3) var<storage, read> corners: array<u32>;
#include arrays/words.wgsl binding=4 read=golden_at type=f32
#include arrays/words.wgsl binding=5 read=dirty_at type=f32
@group(0) @binding(6) var<storage, read_write> output: array<Quad>;

// The row or the column of the top left corner of each trial's crop, the part of a plane that its fault changes.
// A corner above or left of the plane is a negative number that has wrapped around.
fn corners_at(first: u32, faults: vec4u) -> vec4u {
    let at = first + faults;
    if CROPS == 0u || first == NONE {
        return vec4(0u);
    }
    return vec4(corners[at.x], corners[at.y], corners[at.z], corners[at.w]);
}

// The word that holds element 0 of each of four trials, in a buffer with `count` elements for each quad.
fn first_words(trials: vec4u, count: u32) -> vec4u {
    return (trials & vec4(~3u)) * count + (trials & vec4(3u));
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let mine = share(invocation(group, local), p.output.count, p.batch);
    let at = mine.position;
    if !mine.present {
        return;
    }
    let own = 4u * at.x + vec4(0u, 1u, 2u, 3u);
    let a = lanes[own.x];
    let b = lanes[own.y];
    let c = lanes[own.z];
    let d = lanes[own.w];
    let first_dirty = first_words(select(own, vec4(a.x, b.x, c.x, d.x), p.carried == 1u), p.dirty.count);
    let first_golden = first_words(vec4(a.y, b.y, c.y, d.y), p.elements);
    let fault_rows = vec4(a.z, b.z, c.z, d.z) / p.struck_columns;
    let fault_columns = vec4(a.z, b.z, c.z, d.z) % p.struck_columns;
    let channels = vec4(a.w, b.w, c.w, d.w);
    let top = corners_at(p.output.corners.x, fault_rows);
    let left = corners_at(p.output.corners.y, fault_columns);
    let dirty_top = corners_at(p.dirty.corners.x, fault_rows);
    let dirty_left = corners_at(p.dirty.corners.y, fault_columns);

    var e = mine.first;
    loop {
#if CROPS
        let line = divide(e, p.output.size.y);
        let split = divide(line.x, p.output.size.x);
        let plane = channels * p.output.channel_planes + split.x;
        let rows = top + split.y;
        let columns = left + line.y;
        let inside = (rows < vec4(p.plane.x)) & (columns < vec4(p.plane.y));
        let element = (plane * p.plane.x + rows) * p.plane.y + columns;
        let down = rows - dirty_top;
        let across = columns - dirty_left;
        let in_dirty = ((plane - channels * p.dirty.channel_planes) * p.dirty.size.x + down) * p.dirty.size.y + across;
        let in_crop = (down < vec4(p.dirty.size.x)) & (across < vec4(p.dirty.size.y));
#else
        let inside = vec4(true);
        let element = channels * p.output.channel_planes * p.plane.y + e;
        let in_dirty = element - channels * p.dirty.channel_planes * p.plane.y;
        let in_crop = vec4(true);
#end
        var was = vec4(0.0);
        if GOLDEN == 1u {
            let word = select(vec4(0u), first_golden + 4u * element, inside);
            was = vec4(golden_at(word.x), golden_at(word.y), golden_at(word.z), golden_at(word.w));
        }
        var x = was;
        if DIRTY == 1u {
            let covered = in_crop & (in_dirty < vec4(p.dirty.count));
            if any(covered) {
                let word = select(vec4(0u), first_dirty + 4u * in_dirty, covered);
                let laid = vec4(dirty_at(word.x), dirty_at(word.y), dirty_at(word.z), dirty_at(word.w));
                x = select(was, clip(laid, p.low, p.high), covered);
            }
        }
        if CHANGE == 1u {
            x = select(x - was, vec4(0.0), same(x, was));
        }
        output[at.x * p.output.count + e] = pack(select(vec4(p.fill), x, inside));
        continuing {
            e += mine.step;
            break if e >= p.output.count;
        }
    }
}
