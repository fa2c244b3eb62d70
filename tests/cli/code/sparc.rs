//! Worked-out answers for SPARC. A comment gives what the flipped word decodes to.

use super::Isa::{SparcV8, SparcV9};
use super::{Flips, IN_DATA};

fn v8(code: &str) -> Flips {
    Flips::among_nops(SparcV8, code)
}

fn v9(code: &str) -> Flips {
    Flips::among_nops(SparcV9, code)
}

#[test]
fn reserved_bits_hints_and_padding_are_silent() {
    v8("hit: add %o0, %o1, %o2").is(8, "silent").is(0, "block_error");
    // The flips give `sethi 1, %g0`, and `sethi 0, %g1`.
    v8("hit: nop").is(0, "silent").is(25, "block_error");
    v9("hit: be,pt %xcc, after; nop").is(19, "silent");
    // The delay slot runs, and the word after it does not.
    v8("hit: retl; nop; nop").is(32 + 25, "block_error").is(64 + 25, "silent");
    // Bit 12 makes a shift 64 bits wide in V9.
    v8("hit: sll %o0, 1, %o0").is(12, "silent");
    v9("hit: sll %o0, 1, %o0").is(12, "block_error");
}

#[test]
fn what_is_illegal_depends_on_the_version() {
    // The flip gives `mulx`.
    v8("hit: addx %o0, %o1, %o2").is(19, "illegal");
    v9("hit: addx %o0, %o1, %o2").is(19, "block_error");
    // The flip gives `illtrap`.
    v9("hit: nop").is(24, "illegal");
    // The flip names an odd pair of registers.
    v8("hit: ldd [%sp + 64], %o0").is(25, "illegal");
}

#[test]
fn privileged_instructions_and_new_traps_are_system_traps() {
    // The flip gives `lda`.
    v8("hit: ld [%o0 + %o1], %o2").is(23, "system_trap");
    // Flipping bit 0 gives `ta 0x11`.
    v8("hit: ta 0x10").is(0, "system_trap").is(8, "silent");
}

#[test]
fn only_a_changed_address_outside_the_stack_faults() {
    let unknown = [("data_fault", 1.0 - IN_DATA), ("block_error", IN_DATA)];
    v8("hit: ld [%o0 + 8], %o1").gives(2, &unknown).gives(14, &unknown).is(26, "block_error");
    v8("hit: st %o1, [%fp - 8]").is(4, "block_error");
    // The flip gives `ld [%g0 + 8]`.
    v8("hit: ld [%g1 + 8], %o1").is(14, "data_fault");
    // The flip gives `ld [%o0 + 8]`.
    v8("hit: add %o0, 8, %o1").gives(30, &unknown);
}

#[test]
fn jumps_are_followed() {
    // The flips move the target one word further, move it 4 MiB further, and give `bne`.
    v8("hit: be after; nop")
        .gives(0, &[("flow_error", 0.5), ("block_error", 0.5)])
        .gives(20, &[("jump_outside", 0.5), ("block_error", 0.5)])
        .is(28, "block_error");
    // The flips give `ba hit`, and `bn`.
    v8("hit: ba after; nop").is(1, "loop").is(28, "flow_error");
    v9("hit: call after; nop").is(0, "flow_error").is(29, "jump_outside");
    v9("hit: brz %o0, after; nop").gives(0, &[("flow_error", 0.5), ("block_error", 0.5)]).is(14, "block_error");
    // The flips give `jmp %o6 + 8`, and `addxcc`.
    v8("hit: retl; nop").jumps_anywhere(14).is(24, "flow_error");
}

#[test]
fn a_delay_slot_runs_before_the_target() {
    v8("hit: ba after; unimp 0").is(0, "illegal");
    // An annulled delay slot does not run, unless the flip clears the annul bit.
    v8("hit: ba,a after; unimp 0").is(0, "flow_error").is(29, "illegal");
    // A slot is followed by its jump's target, not by the next word.
    Flips::of(SparcV8, "retl; hit: add %o0, 1, %o0").is(1, "block_error");
}
