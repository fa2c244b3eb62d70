// Computes the one output channel that a fault changes: golden + (faulty weight - golden weight) x golden input.
//
// A hit is (output channel, input channel, tap, the bits of the weight's change). A bias has no input channel.

#include network/batch.wgsl

struct Params {
    batch: Batch,
    window: Window,
    input_elements: u32,
    output_elements: u32,
}

#include arrays/quads.wgsl binding=2 read=input_at
#include arrays/quads.wgsl binding=3 read=golden_at
@group(0) @binding(4) var<storage, read_write> output: array<Quad>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let window = p.window;
    let area = window.output.x * window.output.y;
    let mine = share(invocation(group, local), area, p.batch);
    let at = mine.position;
    let hit = hits[at.z];
    let change = vec4(bitcast<f32>(hit.w));
    let offset = divide(hit.z, window.size.y) * window.dilation;
    let first_input = at.y * p.input_elements + hit.y * window.input.x * window.input.y;
    if !mine.present {
        return;
    }
    var e = mine.first;
    loop {
        let pixel = corner(window, e) + offset;
        var x = vec4(f32(hit.y == NONE));
        if hit.y != NONE && all(pixel < window.input) {
            x = input_at(first_input + pixel.x * window.input.y + pixel.y);
        }
        output[at.x * area + e] = pack(fma(change, x, golden_at(at.y * p.output_elements + hit.x * area + e)));
        continuing {
            e += mine.step;
            break if e >= area;
        }
    }
}
