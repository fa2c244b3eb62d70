// How linear.wgsl gets STEP rows of weights.

#if SHARE_WEIGHTS
// A team is one subgroup: each member loads PARTS vec4s and shuffles them to the others. On Mesa's software adapter a
// load takes a hundred instructions, and a shuffle one or two.
alias Rows = array<vec4f, PARTS>;

fn least_in_team(value: u32) -> u32 {
    return subgroupMin(value);
}

fn fetch_rows(first: u32, member: u32) -> Rows {
    var rows: Rows;
    #unroll part PARTS
        rows[part] = weights_at(first + min(part * TEAM + member, STEP * ROW_SIZE - 1u));
    #end
    return rows;
}

fn weight(rows: ptr<function, Rows>, index: u32) -> f32 {
    return subgroupShuffle((*rows)[index / 4u / TEAM][index % 4u], index / 4u % TEAM);
}
#else
// Each invocation loads the rows of weights for itself. A GPU's cache serves the same address to a whole team at once.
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
#end
