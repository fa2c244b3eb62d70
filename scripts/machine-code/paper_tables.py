#!/usr/bin/env python3
"""Prints the figures of `bitstorm code` for digits.c beside Tables 1 to 3 of Benso et al. (ITC 2002).

The program is linked statically, as the paper's were. On Debian the compilers are gcc-i686-linux-gnu and
gcc-sparc64-linux-gnu, with libc6-dev-i386-cross, libc6-dev-sparc-sparc64-cross and lib32gcc-12-dev-sparc64-cross.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

COMPILERS = {"IA-32": ["i686-linux-gnu-gcc"], "SPARC": ["sparc64-linux-gnu-gcc", "-m32"]}
# The paper counts traps among its data faults.
ROWS = {
    "Illegal": ["illegal"],
    "Data fault": ["data_fault", "system_trap"],
    "Jump outside": ["jump_outside"],
    "Fail silent": ["silent"],
    "CBE": ["block_error"],
    "CFE": ["flow_error"],
    "Loops": ["loop"],
}
# The paper's percentages, in the order of ROWS. Table 1 is the IA-32 half of Tables 2 and 3.
PAPER = {
    "IA-32": {"Dhrystone": [1.4, 35.3, 2.2, 26.0, 33.49, 1.7, 0.01], "EON": [1.6, 43.9, 2.6, 7, 43.39, 1.6, 0.01]},
    "SPARC": {"Dhrystone": [8.0, 9.4, 8.75, 8.74, 63.0, 1.65, 0.46], "EON": [9.3, 11.5, 8.2, 6.06, 62.06, 2.24, 0.64]},
}


def analyse(bitstorm: str, compiler: list[str]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder) / "digits", Path(__file__).with_name("digits.c")
        subprocess.run([*compiler, "-O2", "-static", "-o", program, source], check=True)
        done = subprocess.run([bitstorm, "code", program, "--json"], check=True, stdout=subprocess.PIPE)
    summary = json.loads(done.stdout)
    print(f"{summary['isa']}: {summary['code_bytes']:,} bytes of code, {summary['data_bytes']:,} of data")
    return [100 * sum(summary["events"][event] for event in events) for events in ROWS.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bitstorm", default="bitstorm", help="the binary to run")
    bitstorm = parser.parse_args().bitstorm

    columns: dict[str, list[str]] = {}
    for isa, compiler in COMPILERS.items():
        columns[f"{isa}, ours"] = [f"**{percent:.2f}**" for percent in analyse(bitstorm, compiler)]
        columns |= {f"{isa}, {name}": [f"{percent:g}" for percent in column] for name, column in PAPER[isa].items()}
    print("\n| Event, % | " + " | ".join(columns) + " |\n|---|" + "--:|" * len(columns))
    for row, name in enumerate(ROWS):
        print(f"| {name} | " + " | ".join(column[row] for column in columns.values()) + " |")


if __name__ == "__main__":
    main()
