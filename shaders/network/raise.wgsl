// Sets flags in `verdicts`, which the kernel declares. With REDUCE, a workgroup first joins its invocations' flags, and
// then needs one atomic in memory for each of its quads. Workgroup memory is too slow for that on a CPU adapter.

#if REDUCE
var<workgroup> raised: array<atomic<u32>, WORKGROUP>;

// Sets `flags` in the verdict of `quad`. All invocations of a workgroup call this together. Their quads closely follow
// `first_quad`, which is the first invocation's.
fn raise(flags: u32, quad: u32, first_quad: u32, local: u32) {
    atomicStore(&raised[local], 0u);
    workgroupBarrier();
    if flags != 0u {
        atomicOr(&raised[quad - first_quad], flags);
    }
    workgroupBarrier();
    let joined = atomicLoad(&raised[local]);
    if joined != 0u {
        atomicOr(&verdicts[first_quad + local], joined);
    }
}
#else
fn raise(flags: u32, quad: u32, first_quad: u32, local: u32) {
    if flags != 0u {
        atomicOr(&verdicts[quad], flags);
    }
}
#end
