#!/usr/bin/env python3
"""Checks `bitstorm code` against real flips, on x86-64 Linux, and prints the confusion table.

It builds digits.c without a C library, finds the instructions that it executes, and runs one copy for each of their
bits, with that bit flipped. It fails unless 99% of the certain `illegal` and of the certain `silent` verdicts hold.

A copy can make any system call. So it runs without privileges or network, in an empty read-only folder, under limits
on time, memory and output, and is killed for any call but write and exit. It needs gcc, gdb and bubblewrap.
"""

import argparse
import csv
import os
import random
import re
import signal
import struct
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

EVENTS = ["silent", "illegal", "system_trap", "data_fault", "jump_outside", "loop", "flow_error", "block_error"]
ENDINGS = ["same output", "other output", "SIGILL", "SIGSEGV or SIGBUS", "SIGTRAP or SIGSYS", "SIGFPE", "hang"]
MUST_END = {"illegal": "SIGILL", "silent": "same output"}
BY_SIGNAL = {
    signal.SIGILL: "SIGILL",
    signal.SIGSEGV: "SIGSEGV or SIGBUS",
    signal.SIGBUS: "SIGSEGV or SIGBUS",
    signal.SIGTRAP: "SIGTRAP or SIGSYS",
    signal.SIGSYS: "SIGTRAP or SIGSYS",
    signal.SIGFPE: "SIGFPE",
    signal.SIGXFSZ: "hang",
    signal.SIGKILL: "hang",
}
NOBODY = 65534
# The time limit of one run. The program takes well under a millisecond.
SECONDS = 0.3
LIMITS = ["prlimit", "--cpu=1", f"--as={256 << 20}", f"--fsize={1 << 20}", "--core=0"]
BASE_ADDRESS = 0x400000


@dataclass(frozen=True)
class Flip:
    address: int
    bit: int
    verdict: str
    certain: bool


def system_call_filter() -> bytes:
    """A seccomp program that allows x86-64's write, exit, and the execve that starts the copy."""
    load, jump_if_equal, give = 0x20, 0x15, 0x06
    architecture, number, x86_64, kill, allow = 4, 0, 0xC000003E, 0x80000000, 0x7FFF0000
    program = [
        (load, 0, 0, architecture),
        (jump_if_equal, 0, 4, x86_64),
        (load, 0, 0, number),
        (jump_if_equal, 3, 0, 1),
        (jump_if_equal, 2, 0, 59),
        (jump_if_equal, 1, 0, 60),
        (give, 0, 0, kill),
        (give, 0, 0, allow),
    ]
    return b"".join(struct.pack("HBBI", *line) for line in program)


def run_confined(image: bytes, seconds: float) -> tuple[int, bytes]:
    """The program's exit status, which is 128 + the signal if one ended it, and its output."""
    with tempfile.TemporaryFile() as program, tempfile.TemporaryFile() as rules, tempfile.TemporaryFile() as output:
        for file, content in ((program, image), (rules, system_call_filter())):
            file.write(content)
            file.seek(0)
        command = [*LIMITS, "bwrap", "--unshare-all", "--unshare-user", "--die-with-parent", "--new-session"]
        command += ["--as-pid-1", "--clearenv", "--cap-drop", "ALL", "--seccomp", str(rules.fileno())]
        command += ["--perms", "0555", "--file", str(program.fileno()), "/program", "--dir", "/empty"]
        command += ["--remount-ro", "/", "--chdir", "/empty", "/program"]
        if os.geteuid() == 0:
            command = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *command]
        try:
            files = (program.fileno(), rules.fileno())
            status = subprocess.call(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, pass_fds=files, timeout=seconds
            )
        except subprocess.TimeoutExpired:
            status = 128 + signal.SIGKILL
        output.seek(0)
        return status, output.read()


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def executed_bytes(program: Path) -> set[int]:
    """The addresses of all bytes of the instructions that the unflipped program runs."""
    script = program.with_suffix(".gdb")
    listing = output_of("objdump", "--disassemble", "--wide", program)
    lines = re.findall(r"^ +([0-9a-f]+):\t([0-9a-f ]+)\t", listing, re.MULTILINE)
    lengths = {int(address, 16): len(code.split()) for address, code in lines}
    stops = "".join(f"tbreak *{address}\n" for address in lengths)
    script.write_text(stops + 'run > /dev/null\nwhile $_isvoid($_exitcode)\nprintf "at %lu\\n", $pc\ncontinue\nend\n')
    trace = output_of("gdb", "--batch", "--nx", "--command", script, program)
    starts = [int(address) for address in re.findall(r"^at (\d+)$", trace, re.MULTILINE)]
    return {start + byte for start in starts for byte in range(lengths[start])}


def predicted_flips(bitstorm: str, program: Path) -> list[Flip]:
    results = program.parent / "results"
    output_of(bitstorm, "code", program, "--per-bit", "--out", results)
    executed, flips = executed_bytes(program), []
    with (results / "bits.csv").open() as file:
        for row in csv.DictReader(file):
            chance, verdict = max((float(row[event]), event) for event in EVENTS)
            if (address := int(row["address"], 16)) in executed:
                flips.append(Flip(address, int(row["bit"]), verdict if chance > 0.5 else "even odds", chance == 1))
    return flips


def ending(image: bytes, flip: Flip, golden: tuple[int, bytes]) -> str:
    copy = bytearray(image)
    copy[flip.address - BASE_ADDRESS] ^= 1 << flip.bit
    result = run_confined(bytes(copy), SECONDS)
    # A copy that was killed gets more time where a hang would contradict its verdict, in case the machine was busy.
    if result[0] == 128 + signal.SIGKILL and flip.verdict in MUST_END:
        result = run_confined(bytes(copy), 30 * SECONDS)
    for number, name in BY_SIGNAL.items():
        if result[0] == 128 + number:
            return name
    return "same output" if result == golden else "other output"


def report(results: list[tuple[Flip, str]]) -> bool:
    """Prints the tables, and returns whether the verdicts that are certain held."""
    counts = Counter((flip.verdict, end) for flip, end in results)
    print("| Likeliest event | Flips | " + " | ".join(ENDINGS) + " |\n|---|" + "--:|" * (len(ENDINGS) + 1))
    for verdict in [*EVENTS, "even odds"]:
        row = [counts[verdict, end] for end in ENDINGS]
        print(f"| {verdict} | " + " | ".join(f"{count:,}" for count in [sum(row), *row]) + " |")
    print(f"\n{len(results):,} flips.")
    passed = True
    for verdict, expected in MUST_END.items():
        certain = [(flip, end) for flip, end in results if flip.certain and flip.verdict == verdict]
        wrong = [(flip, end) for flip, end in certain if end != expected]
        print(f"Certain of {verdict}: {len(certain) - len(wrong):,} of {len(certain):,} end in {expected}.")
        for flip, end in wrong:
            print(f"  {flip.address:#x} bit {flip.bit}: {end}")
        passed &= bool(certain) and len(wrong) <= 0.01 * len(certain)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bitstorm", default="bitstorm", help="the binary to check")
    parser.add_argument("--flips", type=int, help="run a seeded sample of this many flips, not all")
    parser.add_argument("--optimise", default="2", help="gcc's level of optimisation (default: 2)")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "digits"
        flags = ["-ffreestanding", "-nostdlib", "-static", "-no-pie", "-fno-pie", "-fno-stack-protector"]
        flags += [f"-O{arguments.optimise}", f"-Wl,-Ttext-segment={BASE_ADDRESS:#x}"]
        output_of("gcc", *flags, "-o", program, Path(__file__).with_name("digits.c"))
        image = program.read_bytes()
        golden = run_confined(image, 30 * SECONDS)
        if golden[0] != 0:
            sys.exit(f"the unflipped program does not run in the sandbox: {golden[1].decode(errors='replace')}")
        flips = predicted_flips(arguments.bitstorm, program)
    flips = random.Random(0).sample(flips, min(arguments.flips or len(flips), len(flips)))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        endings = list(pool.map(lambda flip: ending(image, flip, golden), flips))
    sys.exit(0 if report(list(zip(flips, endings, strict=True))) else 1)


if __name__ == "__main__":
    main()
