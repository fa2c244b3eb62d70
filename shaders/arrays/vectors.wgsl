// A read-only array of vec4u, in a buffer or a texture, and the function that reads it.

#if TEXTURES
#texture ${binding}
@group(0) @binding(${binding}) var ${read}_source: texture_2d<u32>;
fn ${read}(index: u32) -> vec4u {
    return textureLoad(${read}_source, vec2(index % TEXTURE_WIDTH, index / TEXTURE_WIDTH), 0);
}
#else
@group(0) @binding(${binding}) var<storage, read> ${read}_source: array<vec4u>;
fn ${read}(index: u32) -> vec4u {
    return ${read}_source[index];
}
#end
