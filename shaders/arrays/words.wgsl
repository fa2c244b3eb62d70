// A read-only array of u32 or f32, in a buffer or a texture, and the function that reads it.

#if TEXTURES
#texture ${binding}
@group(0) @binding(${binding}) var ${read}_source: texture_2d<u32>;
fn ${read}(index: u32) -> ${type} {
    return bitcast<${type}>(textureLoad(${read}_source, vec2(index / 4 % TEXTURE_WIDTH, index / 4 / TEXTURE_WIDTH), 0)[index % 4]);
}
#else
@group(0) @binding(${binding}) var<storage, read> ${read}_source: array<${type}>;
fn ${read}(index: u32) -> ${type} {
    return ${read}_source[index];
}
#end
