//! `bitstorm code`, on programs assembled with GNU binutils for x86-64 and for SPARC.

mod files;
mod sparc;
mod x86;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Run, bitstorm};

const EVENTS: [&str; 8] =
    ["silent", "illegal", "system_trap", "data_fault", "jump_outside", "loop", "flow_error", "block_error"];

/// The chance that an unknown 32-bit address lies in the 16 bytes of data that every program here has.
const IN_DATA: f64 = 16.0 / 4_294_967_296.0;

#[derive(Clone, Copy, PartialEq)]
enum Isa {
    Ia32,
    X64,
    SparcV8,
    SparcV9,
}

fn run_tool(name: &str, arguments: &[&str], folder: &Path) {
    let output = Command::new(name).args(arguments).current_dir(folder).output();
    let output = output.unwrap_or_else(|cause| panic!("this test needs {name}: {cause}"));
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
}

/// A linked program in a folder of its own, beside its `program.o`.
struct Program {
    folder: TempDir,
}

impl Program {
    /// Assembles and links a program. `code` starts at `_start`, and the label `value` has 16 bytes of data.
    fn link(isa: Isa, code: &str, linker_flags: &[&str]) -> Self {
        let (tools, width, emulation, syntax) = match isa {
            Isa::Ia32 => ("x86_64", "--32", "elf_i386", ".intel_syntax noprefix"),
            Isa::X64 => ("x86_64", "--64", "elf_x86_64", ".intel_syntax noprefix"),
            Isa::SparcV8 => ("sparc64", "-32", "elf32_sparc", ""),
            Isa::SparcV9 => ("sparc64", "-64", "elf64_sparc", ""),
        };
        let folder = tempfile::tempdir().unwrap();
        let source = format!("{syntax}\n.data\nvalue: .fill 16\n.text\n.globl _start\n_start:\n{code}\n");
        std::fs::write(folder.path().join("program.s"), source).unwrap();
        run_tool(&format!("{tools}-linux-gnu-as"), &[width, "-o", "program.o", "program.s"], folder.path());
        let arguments = [&["-m", emulation, "-o", "program", "program.o"], linker_flags].concat();
        run_tool(&format!("{tools}-linux-gnu-ld"), &arguments, folder.path());
        Self { folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs `bitstorm code` in the program's folder.
    fn code(&self, arguments: &[&str]) -> Command {
        let mut command = bitstorm(["code"].iter().chain(arguments));
        command.current_dir(self.folder.path());
        command
    }

    fn summary(&self, arguments: &[&str]) -> serde_json::Value {
        self.code(&["program"]).args(arguments).json()
    }

    fn rows(&self, name: &str) -> Vec<Row> {
        let mut reader = csv::Reader::from_path(self.path(name)).unwrap();
        let row = |cells: HashMap<String, String>| Row {
            address: u64::from_str_radix(cells["address"].strip_prefix("0x").unwrap(), 16).unwrap(),
            bit: cells["bit"].parse().unwrap(),
            symbol: cells["symbol"].clone(),
            events: EVENTS.map(|event| cells[event].parse().unwrap()),
        };
        reader.deserialize().map(|cells| row(cells.unwrap())).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Row {
    address: u64,
    bit: usize,
    symbol: String,
    events: [f64; 8],
}

/// The events of each flipped bit of a program, from its label `hit` on.
struct Flips {
    isa: Isa,
    code: String,
    rows: Vec<Row>,
}

impl Flips {
    /// The flips of `code` with `nop`s around it, so that short jumps stay inside the program.
    fn among_nops(isa: Isa, code: &str) -> Self {
        Self::of(isa, &format!(".rept 16; nop; .endr\n{code}\nafter: .rept 32; nop; .endr"))
    }

    fn of(isa: Isa, code: &str) -> Self {
        let program = Program::link(isa, code, &[]);
        program.code(&["program", "--per-bit", "--out", "out"]).exits(0);
        let rows = program.rows("out/bits.csv");
        for row in &rows {
            assert!((row.events.iter().sum::<f64>() - 1.0).abs() < 1e-12, "{code}: {row:?}");
        }
        Self { isa, code: code.into(), rows: rows.into_iter().skip_while(|row| row.symbol != "hit").collect() }
    }

    /// Asserts the events' probabilities after a flip of `bit`. Events that are not listed must have no chance at all.
    /// On x86 `bit` is 8 x byte + bit; on SPARC it is 32 x word + the bit's number in the word.
    #[track_caller]
    fn gives(&self, bit: usize, expected: &[(&str, f64)]) -> &Self {
        for (event, chance) in EVENTS.into_iter().zip(self.row(bit).events) {
            let wanted = expected.iter().find(|(name, _)| *name == event).map_or(0.0, |&(_, chance)| chance);
            assert!((chance - wanted).abs() <= 1e-13 * wanted, "{}, bit {bit}: {:?}", self.code, self.row(bit));
        }
        self
    }

    #[track_caller]
    fn is(&self, bit: usize, event: &str) -> &Self {
        self.gives(bit, &[(event, 1.0)])
    }

    /// Asserts that flipping `bit` gives a new or changed indirect jump, which leaves the code except for a small
    /// chance of a flow error.
    #[track_caller]
    fn jumps_anywhere(&self, bit: usize) -> &Self {
        let [.., jump_outside, _, flow_error, block_error] = self.row(bit).events;
        assert!(jump_outside > 0.999_999 && flow_error > 0.0 && block_error == 0.0, "{:?}", self.row(bit));
        self
    }

    fn row(&self, bit: usize) -> &Row {
        let big_endian = matches!(self.isa, Isa::SparcV8 | Isa::SparcV9);
        &self.rows[if big_endian { bit ^ 24 } else { bit }]
    }
}
