// A read-only array of quads (vectors of four numbers), in a buffer or a texture, and the function that reads it.

#if TEXTURES
#texture ${binding}
@group(0) @binding(${binding}) var ${read}_source: texture_2d<u32>;
fn ${read}(index: u32) -> vec4f {
    return bitcast<vec4f>(textureLoad(${read}_source, vec2(index % TEXTURE_WIDTH, index / TEXTURE_WIDTH), 0));
}
#else
@group(0) @binding(${binding}) var<storage, read> ${read}_source: array<Quad>;
fn ${read}(index: u32) -> vec4f {
    return unpack(${read}_source[index]);
}
#end
