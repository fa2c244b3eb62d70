//! Worked-out answers for IA-32 and x86-64. A comment gives what the flipped bytes decode to.

use super::Isa::{Ia32, X64};
use super::{Flips, IN_DATA};

const EITHER_WAY: &[(&str, f64)] = &[("flow_error", 0.5), ("block_error", 0.5)];
const UNKNOWN_ADDRESS: &[(&str, f64)] = &[("data_fault", 1.0 - IN_DATA), ("block_error", IN_DATA)];

fn x64(code: &str) -> Flips {
    Flips::among_nops(X64, code)
}

fn ia32(code: &str) -> Flips {
    Flips::among_nops(Ia32, code)
}

#[test]
fn another_encoding_of_the_same_instruction_is_silent() {
    // Bit 1 is the direction bit, and flipping bit 8 gives `add ecx, eax`.
    x64("hit: add eax, eax").is(1, "silent").is(8, "block_error");
    // REX.X has no index to extend, but REX.W widens.
    x64("hit: add r8d, ebx").is(1, "silent").is(3, "block_error");
    // A long `nop` reads no memory.
    x64("hit: nop dword ptr [rax + 8]").is(24, "silent");
    // Opcode 0x82 repeats 0x80 in IA-32 alone.
    ia32("hit: add bl, 1").is(1, "silent");
    x64("hit: add bl, 1").is(1, "illegal");
}

#[test]
fn padding_is_silent_but_filler_that_runs_is_not() {
    x64("hit: ret; nop; int3; .byte 0").is(8, "silent").is(16, "silent").is(24, "silent");
    ia32("hit: ret; lea esi, [esi]").is(8, "silent");
    x64("hit: call _start; .size hit, . - hit; nop").is(40, "silent");
    // Flipping the `nop` gives `xchg ecx, eax`.
    x64("hit: call _start; nop").is(40, "block_error");
    x64("jz 1f; hit: ret; 1: nop").is(8, "block_error");
}

#[test]
fn invalid_undefined_and_obsolete_encodings_are_illegal() {
    // The flip gives the invalid opcode 0f 04.
    x64("hit: syscall").is(8, "illegal");
    // The flip gives `ud2`.
    x64("hit: cmovnp eax, ebx").is(14, "illegal");
    // The flip gives 3DNow!'s `femms`.
    x64("hit: cmovle eax, ebx").is(14, "illegal");
    // A program that uses an old extension runs on a processor that has it.
    x64("hit: vfmaddps xmm0, xmm1, xmm2, xmm3").is(32, "block_error");
}

#[test]
fn only_a_trap_that_was_not_there_is_a_system_trap() {
    // The flips give `hlt`, and `in al, dx`.
    x64("hit: cld").is(3, "system_trap").is(4, "system_trap");
    // The flip gives `syscall`.
    x64("hit: cmovne eax, eax").is(14, "system_trap");
    // The flip gives `int 0x81`.
    ia32("hit: int 0x80").is(8, "system_trap");
    // The push becomes a prefix of the system call that was there.
    x64("hit: push rax; syscall").is(4, "block_error");
}

#[test]
fn a_changed_address_is_unknown_but_a_changed_operand_is_not() {
    // The flips give the addresses [ebx + 9] and [edx + 8], and then `mov ecx, [ebx + 8]`.
    ia32("hit: mov eax, [ebx + 8]").gives(16, UNKNOWN_ADDRESS).gives(8, UNKNOWN_ADDRESS).is(11, "block_error");
    // Flipping bit 3 gives `test [ebx + 8], eax`, which reads the address that `lea` only computed.
    ia32("hit: lea eax, [ebx + 8]").gives(3, UNKNOWN_ADDRESS).is(16, "block_error");
    let in_data = 16.0 / 2_f64.powi(64);
    x64("hit: mov eax, [rbx + 8]").gives(16, &[("data_fault", 1.0 - in_data), ("block_error", in_data)]);
}

#[test]
fn a_known_address_faults_where_it_is_not_mapped_for_the_access() {
    // The flips move the address by 4 bytes, move it by 16 MiB, and turn the load into a store.
    x64("hit: mov eax, [rip + value]").is(18, "block_error").is(40, "data_fault").is(1, "block_error");
    ia32("hit: mov ecx, [value]").is(18, "block_error").is(40, "data_fault");
    // The flip gives a store into the code.
    x64("hit: mov eax, [rip + _start]").is(1, "data_fault");
}

#[test]
fn the_stack_is_legal_while_its_pointer_is_intact() {
    ia32("hit: mov eax, [esp + 8]").is(28, "block_error");
    // The flip adds 1 GiB to the offset.
    ia32("hit: mov eax, [esp + 0x200]").gives(54, UNKNOWN_ADDRESS);
    // The flips give `cwde; pop eax; push eax`, and `cwde; pop esp; push eax`.
    ia32("hit: mov eax, 0x90905058").is(5, "block_error");
    ia32("hit: mov eax, 0x9090505c").gives(5, UNKNOWN_ADDRESS);
}

#[test]
fn a_change_of_length_is_followed_until_it_realigns() {
    // Each flip gives `cwde`, and then the constant's bytes run: four `nop`s in the first case, then `ud2`, then `hlt`.
    x64("hit: mov eax, 0x90909090").is(5, "block_error");
    x64("hit: mov eax, 0x0b0f9090").is(5, "illegal");
    x64("hit: mov eax, 0xf4909090").is(5, "system_trap");
    // The flip turns `nop` into `mov al, ...`, which takes the next opcode as its operand.
    x64("hit: nop; mov al, 0xf4").is(5, "system_trap");
    x64("hit: nop; cld").is(5, "block_error");
}

#[test]
fn a_jump_that_is_made_lost_or_retargeted_is_a_flow_error() {
    // The flip gives `cwde; jmp +2`.
    x64("hit: mov eax, 0x909002eb").is(5, "flow_error");
    // The flip gives `mov al, 0xc3`, which takes the return as its operand.
    x64("hit: nop; ret").is(5, "flow_error");
    // The flip gives `xor al, 0`.
    x64("hit: jz after").is(6, "flow_error");
    // The flips move the target one byte further, move it 16 MiB further, and give `jmp`.
    x64("hit: call after").is(8, "flow_error").is(32, "jump_outside").is(0, "flow_error");
    // The flip sends the jump into the middle of the next instruction, where `ud2` lies.
    x64("hit: jmp 1f; 1: mov eax, 0x0b0f").is(8, "illegal");
}

#[test]
fn a_branch_goes_each_way_half_the_time() {
    // The flips move the target one byte further, move it 128 bytes back, and give `jnz`.
    let outside = [("jump_outside", 0.5), ("block_error", 0.5)];
    x64("hit: jz after").gives(8, EITHER_WAY).gives(15, &outside).is(0, "block_error");
    // The flip gives `jz +2`.
    x64("hit: xor al, 2").gives(6, EITHER_WAY);
    // The flip gives `cwde; jz +2; jz -128`.
    x64("hit: mov eax, 0x80740274").gives(5, &[("flow_error", 0.5), ("jump_outside", 0.25), ("block_error", 0.25)]);
}

#[test]
fn a_path_that_returns_to_the_flip_or_never_realigns_is_a_loop() {
    // The flips give `jmp hit`, and `jz hit`.
    x64("hit: jmp hit - 4").is(10, "loop");
    x64("hit: jz hit - 4").gives(10, &[("loop", 0.5), ("block_error", 0.5)]);
    // Each flip gives `cwde`. Then comes `jmp hit`, `jmp .`, or `jz .`, which falls through in the end.
    x64("hit: mov eax, 0x9090fdeb").is(5, "loop");
    x64("hit: mov eax, 0x9090feeb").is(5, "loop");
    x64("hit: mov eax, 0x9090fe74").gives(5, EITHER_WAY);
}

#[test]
fn a_path_over_the_flipped_byte_reads_it_flipped() {
    // `jmp +0x7f` becomes `jmp -1`, which lands on its own 0xff. With the next byte that is invalid.
    x64("hit: .byte 0xeb, 0x7f; cld").is(15, "illegal");
}

#[test]
fn an_indirect_jump_lands_on_the_average_byte() {
    // Bytes 0, 2, 4 and 6 are boundaries, 5 is `hlt`, and 3 is `ret`, which is such a jump again. Byte 1 is a branch
    // out of the code that otherwise runs on to 3. So 7 G = 4 flow + trap + outside / 2 + 1.5 (p G + (1 - p) outside).
    let flips = Flips::of(Ia32, ".globl hit; hit: jmp eax; mov al, 0xc3; mov al, 0xf4; ret");
    let p = 7.0 / 2_f64.powi(32);
    let share = p / (7.0 - 1.5 * p);
    let outside = 1.0 - p + share * (0.5 + 1.5 * (1.0 - p));
    // The flip gives `jmp ecx`.
    flips.gives(8, &[("flow_error", 4.0 * share), ("system_trap", share), ("jump_outside", outside)]);
}

#[test]
fn an_indirect_jump_is_unknown_only_if_it_is_new_or_changed() {
    // The flip makes the constant's first byte run as `ret`.
    x64("hit: mov eax, 0x909090c3").jumps_anywhere(5);
    // The flips give `call rcx`, and `inc eax`.
    x64("hit: call rax").jumps_anywhere(8).is(12, "flow_error");
    // Flipping bit 19 makes the jump read the next pointer in the data.
    x64("hit: jmp [rip + value]").jumps_anywhere(19).is(40, "data_fault");
    // The pop becomes a prefix of the return that was there.
    x64("hit: pop rbp; ret").is(4, "block_error");
}
