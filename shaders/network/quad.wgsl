// One element of a quad in memory. With PAIR_WORDS its 16 bytes are seen as two 64-bit words: Mesa's software adapter
// loads and stores word by word and lane by lane, so fewer words cost less there.

#if PAIR_WORDS
alias Quad = vec2<u64>;

fn unpack(quad: Quad) -> vec4f {
    return bitcast<vec4f>(vec4(vec2u(quad), vec2u(quad >> vec2(32u))).xzyw);
}

fn pack(x: vec4f) -> Quad {
    let bits = bitcast<vec4u>(x);
    return Quad(bits.xz) | (Quad(bits.yw) << vec2(32u));
}
#else
alias Quad = vec4f;

fn unpack(quad: Quad) -> vec4f {
    return quad;
}

fn pack(x: vec4f) -> Quad {
    return x;
}
#end
