// What linear.wgsl writes when a max pool follows. An invocation sums each pixel of one window in turn, clips it, and keeps
// the largest exactly as window.wgsl would. The layer's own output never reaches memory.

fn block_outputs(p: Params, work: Work, first_weight: u32, live: bool) -> Sums {
    var largest: Sums;
    #unroll c CHANNELS
        largest[c] = minus_infinity(p.batch);
    #end
    let origin = corner(p.pool, work.pixel);
    var tap = vec2(0u);
    loop {
        let pixel = origin + tap * p.pool.dilation;
        let inside = all(pixel < p.pool.input);
        let sums = sum_block(p, work, pixel.x * p.pool.input.y + pixel.y, first_weight, live && inside);
        #unroll c CHANNELS
            let x = clip(sums[c], p.pool_low, p.pool_high);
            largest[c] = select(largest[c], x, vec4(inside) & (rank(x) > rank(largest[c])));
        #end
        continuing {
            tap = next_tap(p.pool, tap);
            break if tap.x == p.pool.size.x;
        }
    }
    return largest;
}
