// One element of a quad in memory, as it is.

alias Quad = vec4f;

fn unpack(quad: Quad) -> vec4f {
    return quad;
}

fn pack(x: vec4f) -> Quad {
    return x;
}

