// What linear.wgsl writes when no pool follows: the sums as they are.

fn block_outputs(p: Params, work: Work, first_weight: u32, live: bool) -> Sums {
    return sum_block(p, work, work.pixel, first_weight, live);
}
