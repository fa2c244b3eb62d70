//! The command line: flags in, text out. Each command has a file, and no other code prints.

mod bench;
mod bench_native;
mod check;
mod code;
mod completions;
mod console;
mod corrupt;
mod demo;
mod devices;
#[allow(missing_docs)]
pub mod embedding;
mod exit;
mod flags;
mod inspect;
mod job;
mod map;
mod merge;
mod observe;
mod predict;
mod report;
mod run;
mod signals;
mod sweep;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::exit::Exit;
use crate::error::{Error, Result};

/// Fault injection for neural networks and tree ensembles, on the GPU
#[derive(Parser)]
#[command(name = "bitstorm", version, max_term_width = 120, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "Example:\n  bitstorm demo\n\n\
    Exit status: 0 done, 1 failed, 2 wrong usage, 3 done but a gate failed, 4 done but the baseline gate is undecided, \
    130 interrupted.";

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Devices(devices::Args),
    Inspect(inspect::Args),
    Predict(Box<predict::Args>),
    Run(Box<run::Args>),
    Sweep(Box<sweep::Args>),
    Observe(Box<observe::Args>),
    Map(Box<map::Args>),
    Corrupt(Box<corrupt::Args>),
    Merge(merge::Args),
    Report(report::Args),
    Code(code::Args),
    Bench(bench::Args),
    Completions(completions::Args),
}

impl Command {
    fn execute(&self) -> Result<Exit> {
        match self {
            Self::Demo(args) => demo::execute(args),
            Self::Devices(args) => devices::execute(args),
            Self::Inspect(args) => inspect::execute(args),
            Self::Predict(args) => predict::execute(args),
            Self::Run(args) => run::execute(args),
            Self::Sweep(args) => sweep::execute(args),
            Self::Observe(args) => observe::execute(args),
            Self::Map(args) => map::execute(args),
            Self::Corrupt(args) => corrupt::execute(args),
            Self::Merge(args) => merge::execute(args),
            Self::Code(args) => code::execute(args),
            Self::Bench(args) => bench::execute(args),
            Self::Report(args) => report::execute(args),
            Self::Completions(args) => completions::execute(args, Cli::command()),
        }
    }
}

/// Runs the command in the process's arguments. The `bitstorm` binary does nothing else.
pub fn command_line() -> ExitCode {
    quieten_mesa();
    give_mesa_threads();
    ExitCode::from(execute(std::env::args_os().collect()))
}

fn execute(arguments: Vec<OsString>) -> u8 {
    let cli = Cli::parse_from(arguments);
    keep_freed_memory();
    signals::install();
    match cli.command.execute() {
        Ok(exit) => exit as u8,
        Err(Error::Interrupted) => {
            console::say(signals::farewell());
            Exit::Interrupted as u8
        }
        Err(error) => fail(&error),
    }
}

/// Tells glibc to keep freed memory. By default it returns each block's arrays to the kernel, which must then clear
/// their pages for the next block.
fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these calls only set numbers that the allocator reads.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
        // Each thread's own arena reserves 64 MiB of addresses, which `ulimit -v` counts though they are never used.
        if crate::memory::address_space_limit().is_some() {
            libc::mallopt(libc::M_ARENA_MAX, 1);
        }
    }
}

/// Gives Mesa's software adapter two threads for each core. It deals each dispatch out evenly, and with one thread for
/// each core, the cores would often wait for the slowest.
fn give_mesa_threads() {
    if let (None, Ok(cores)) = (std::env::var_os("LP_NUM_THREADS"), std::thread::available_parallelism()) {
        // SAFETY: the binary has only just started, so no other thread can be reading the environment.
        unsafe { std::env::set_var("LP_NUM_THREADS", (2 * cores.get()).to_string()) };
    }
}

/// Turns off Mesa's Vulkan layer for choosing a display's GPU. We do not need it, and it prints errors where there is
/// no desktop.
fn quieten_mesa() {
    if ["XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT"].iter().all(|name| std::env::var_os(name).is_none()) {
        // SAFETY: this is the first thing that the binary does, so no other thread can be reading the environment.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
}

fn fail(error: &Error) -> u8 {
    console::say(&format!("error: {error}"));
    (if matches!(error, Error::Usage(_)) { Exit::WrongUsage } else { Exit::Failed }) as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_well_formed_and_has_an_example() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            let help = command.clone().render_long_help().to_string();
            assert!(help.contains(&format!("  bitstorm {}", command.get_name())), "{help}");
        }
    }
}
