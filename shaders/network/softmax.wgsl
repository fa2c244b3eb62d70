// The classifier's rule, for scores that are read one at a time.

// The scores so far. `sum` adds up exp(score - best), and so is the reciprocal of the top class's confidence.
struct Softmax {
    best: vec4f,
    top: vec4u,
    sum: vec4f,
}

fn with_score(so_far: Softmax, score: vec4f, index: u32) -> Softmax {
    // NumPy's argmax: the first NaN wins, then the lowest index among ties.
    let better = (rank(score) > rank(so_far.best)) | vec4(index == 0u);
    let ratio = exp(-min(abs(score - so_far.best), vec4(80.0)));
    return Softmax(
        select(so_far.best, score, better),
        select(so_far.top, vec4(index), better),
        select(so_far.sum + ratio, fma(so_far.sum, ratio, vec4(1.0)), better),
    );
}

// A quad's flags once all scores are read. `seen` has DIFFERS and NON_FINITE of each trial.
fn classifier_flags(faulty: Softmax, seen: vec4u, golden_top: vec4u, golden_sum: vec4f, safe_within: f32) -> u32 {
    let differs = (seen & vec4(DIFFERS)) != vec4(0u);
    let non_finite = (seen & vec4(NON_FINITE)) != vec4(0u);
    let changed = faulty.top != golden_top;
    let moved = abs(golden_sum - faulty.sum) > safe_within * faulty.sum;
    return flag_where(DIFFERS, differs)
        | flag_where(NON_FINITE, non_finite)
        | flag_where(TOP1_CHANGED, changed)
        | flag_where(UNSAFE, differs & (non_finite | changed | moved));
}
