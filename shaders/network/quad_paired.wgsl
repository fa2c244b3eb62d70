// One element of a quad in memory, with its 16 bytes seen as two 64-bit words. Mesa's software adapter loads and stores
// word by word and lane by lane, so fewer words cost less there.

alias Quad = vec2<u64>;

fn unpack(quad: Quad) -> vec4f {
    return bitcast<vec4f>(vec4(vec2u(quad), vec2u(quad >> vec2(32u))).xzyw);
}

fn pack(x: vec4f) -> Quad {
    let bits = bitcast<vec4u>(x);
    return Quad(bits.xz) | (Quad(bits.yw) << vec2(32u));
}

