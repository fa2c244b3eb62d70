// How linear.wgsl gets STEP rows of weights when each invocation loads them for itself. A GPU's cache serves the same
// address to a whole team at once.

alias Rows = u32;

fn least_in_team(value: u32) -> u32 {
    return value;
}

fn fetch_rows(first: u32, member: u32) -> Rows {
    return first;
}

fn weight(rows: ptr<function, Rows>, index: u32) -> f32 {
    return weights_at(*rows + index / 4u)[index % 4u];
}
