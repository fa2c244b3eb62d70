// What the network kernels share: how a batch of trials is laid out, and how an invocation finds its data.
//
// A *quad* is four trials, and every tensor is an array of vec4f that holds one element of a quad, quad after quad. A
// *one-channel* tensor holds only the one channel that its quad's faults can have changed, and a *full* one all
// channels.
//
// A batch is first a *grid*: some faulty copies, each on the same inputs. A quad is then one copy on four consecutive
// inputs. After a *filter*, which filters out the trials that are already decided, it is *packed*: a quad is any four
// survivors that read the same weights. The kernels see a packed batch as one copy on no inputs, whose golden tensors
// overlay.wgsl has gathered quad by quad.
//
// Each kernel declares `Params`, which starts with a `Batch`, and the host declares ONE_CHANNEL and SPAN.

#include network/numbers.wgsl
#include network/quad.wgsl

struct Batch {
    copies: u32,
    // The number of quads for each copy.
    quads: u32,
    inputs: u32,
    // Always 0, but the compiler cannot know that.
    zero: u32,
}

// Where an operand lies in its buffer. Its element `e` is at `dot(strides, position) + e`, in wrapping arithmetic,
// which covers golden, full, one-channel and stored arrays alike. It is clipped as it is read: that saves ReLU a pass
// over memory.
struct Source {
    strides: vec4u,
    low: f32,
    high: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
// The batch's faults. A grid of single faults has a hit for each copy, whose `x` is the fault's channel. A packed batch
// has a hit for each quad, whose `x` is the channel, or the copy whose masks it has.
@group(0) @binding(1) var<storage, read> hits: array<vec4u>;

// A quad's verdict is a byte of these flags for each trial. A trial without LIVE was found to equal golden on the way,
// and its other flags mean nothing, except ALARM.
const LIVE = 1u;
const JUDGED = 2u;
const DIFFERS = 4u;
const UNSAFE = 8u;
const TOP1_CHANGED = 16u;
const NON_FINITE = 32u;
const CORRECT = 64u;
const ALARM = 128u;
const EACH_TRIAL = 0x01010101u;

fn flag_where(flag: u32, condition: vec4<bool>) -> u32 {
    return dot(select(vec4(0u), vec4(flag), condition), vec4(1u, 0x100u, 0x10000u, 0x1000000u));
}

// A quad's position: (the quad in the batch, the quad of inputs, the copy, the fault's channel if ONE_CHANNEL).
fn position(copy: u32, input_quad: u32, batch: Batch) -> vec4u {
    var at = vec4(copy * batch.quads + input_quad, input_quad, copy, 0u);
    let is_packed = batch.inputs == 0u;
    if ONE_CHANNEL == 1u {
        at.w = hits[select(copy, input_quad, is_packed)].x;
    } else if is_packed {
        at.z = hits[input_quad].x;
    }
    return at;
}

// One invocation's share of a tensor: elements `first`, `first + step` and so on, of one quad.
struct Share {
    position: vec4u,
    first: u32,
    step: u32,
    present: bool,
}

// Shares out `count` elements for each quad, SPAN to an invocation, with neighbours reading neighbouring elements.
fn share(index: u32, count: u32, batch: Batch) -> Share {
    let step = (count + SPAN - 1u) / SPAN;
    let quad = divide(index, step);
    let copy = divide(quad.x, batch.quads);
    return Share(position(copy.x, copy.y, batch), quad.y, step, copy.x < batch.copies);
}

// Hides from the compiler where `x` came from, so that fused operations round exactly as the separate operations do in
// the golden pass.
fn opaque(x: vec4f, batch: Batch) -> vec4f {
    return bitcast<vec4f>(bitcast<vec4u>(x) ^ vec4(batch.zero));
}

// Minus infinity, for which WGSL has no constant.
fn minus_infinity(batch: Batch) -> vec4f {
    return bitcast<vec4f>(vec4(SIGN_BIT | INFINITY_BITS | batch.zero));
}

// The geometry of a sliding window. Each pair is (rows, columns).
struct Window {
    input: vec2u,
    output: vec2u,
    size: vec2u,
    stride: vec2u,
    dilation: vec2u,
    pad: vec2u,
}

// Where the window of an output pixel starts. Above or left of the input the position wraps, so `< input` tests both
// sides.
fn corner(window: Window, pixel: u32) -> vec2u {
    return divide(pixel, window.output.y) * window.stride - window.pad;
}

// The window's next tap, row by row. After the last tap, `x` is `window.size.x`.
fn next_tap(window: Window, tap: vec2u) -> vec2u {
    return select(vec2(tap.x, tap.y + 1u), vec2(tap.x + 1u, 0u), tap.y + 1u == window.size.y);
}
