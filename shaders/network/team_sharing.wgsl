// How linear.wgsl gets STEP rows of weights when a team is one subgroup: each member loads PARTS vec4s and shuffles them
// to the others. On Mesa's software adapter a load takes a hundred instructions, and a shuffle one or two.

alias Rows = array<vec4f, PARTS>;

fn least_in_team(value: u32) -> u32 {
    return subgroupMin(value);
}

fn fetch_rows(first: u32, member: u32) -> Rows {
    var rows: Rows;
    for (var part = 0u; part < PARTS; part++) { // unrolled
        rows[part] = weights_at(first + min(part * TEAM + member, STEP * ROW_SIZE - 1u));
    }
    return rows;
}

fn weight(rows: ptr<function, Rows>, index: u32) -> f32 {
    return subgroupShuffle((*rows)[index / 4u / TEAM][index % 4u], index / 4u % TEAM);
}
