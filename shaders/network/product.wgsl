// The matrix product of two activations. An invocation sums TILE rows by TILE columns of one matrix of one quad.
//
// A dispatch covers terms `first..end` of each sum, in order, and carries on from `output` if RESUME.

#include network/batch.wgsl

struct Params {
    batch: Batch,
    a: Source,
    b: Source,
    matrices: u32,
    rows: u32,
    depth: u32,
    columns: u32,
    first: u32,
    end: u32,
}

#include arrays/quads.wgsl binding=2 read=a_at
#include arrays/quads.wgsl binding=3 read=b_at
@group(0) @binding(4) var<storage, read_write> output: array<Quad>;

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
    let p = params;
    let tiles = (vec2(p.rows, p.columns) + TILE - 1u) / TILE;
    let mine = share(invocation(group, local), p.matrices * tiles.x * tiles.y, p.batch);
    if !mine.present {
        return;
    }
    let matrix = divide(mine.first, tiles.x * tiles.y);
    let start = divide(matrix.y, tiles.y) * TILE;
    // A tile that overhangs the matrix repeats its last row or column, and writes the same sums there again.
    let last = vec2(p.rows, p.columns) - 1u;
    let first_a = dot(p.a.strides, mine.position) + matrix.x * p.rows * p.depth;
    let first_b = dot(p.b.strides, mine.position) + matrix.x * p.depth * p.columns;
    let first_output = (mine.position.x * p.matrices + matrix.x) * p.rows * p.columns;

    var sums = array<array<vec4f, TILE>, TILE>();
#if RESUME
    #unroll r TILE
        #unroll c TILE
            let at = min(start + vec2(r, c), last);
            sums[r][c] = unpack(output[first_output + at.x * p.columns + at.y]);
        #end
    #end
#end
    for (var term = p.first; term < p.end; term++) {
        var b: array<vec4f, TILE>;
        #unroll c TILE
            b[c] = clip(b_at(first_b + term * p.columns + min(start.y + c, last.y)), p.b.low, p.b.high);
        #end
        #unroll r TILE
            let a = clip(a_at(first_a + min(start.x + r, last.x) * p.depth + term), p.a.low, p.a.high);
            #unroll c TILE
                sums[r][c] = fma(a, b[c], sums[r][c]);
            #end
        #end
    }
    #unroll r TILE
        #unroll c TILE
            let at = min(start + vec2(r, c), last);
            output[first_output + at.x * p.columns + at.y] = pack(sums[r][c]);
        #end
    #end
}
