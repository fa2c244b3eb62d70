//! `bitstorm code`.

use std::path::PathBuf;

use super::console::{self, Console};
use super::exit::Exit;
use crate::code::{self, Request};
use crate::error::Result;
use crate::report::format::{chance, count, shortened};
use crate::report::terminal::table;
use crate::results::code::{CodeSummary, Event};

const FUNCTIONS_SHOWN: usize = 15;
/// Function names are cut to this many characters, since C++ names can have thousands.
const LONGEST_NAME: usize = 48;

/// Work out, without running it, how a flip of each bit of a program's code would end
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bitstorm code ./classifier --out code-results\n  \
    bitstorm code libinference.so --function 'conv*' --per-bit --out conv-results")]
pub struct Args {
    /// An ELF executable or shared library for IA-32, x86-64 or SPARC
    #[arg(value_name = "EXECUTABLE")]
    file: PathBuf,
    /// Flip only this function's bits: a name, mangled or not, or a glob. Repeat it for several
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
    /// The folder for summary.json, critical.csv and report.html
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also write bits.csv, with a row for every bit
    #[arg(long, requires = "out")]
    per_bit: bool,
    /// Replace the results that --out holds
    #[arg(long, requires = "out")]
    overwrite: bool,
    /// Print the summary as JSON instead of a table
    #[arg(long)]
    json: bool,
}

pub fn execute(args: &Args) -> Result<Exit> {
    let request = Request {
        file: &args.file,
        functions: &args.function,
        out: args.out.as_deref(),
        overwrite: args.overwrite,
        per_bit: args.per_bit,
    };
    let summary = code::analyse(&request, &Console::default())?;
    if args.json { console::print_json(&summary) } else { console::print(describe(&summary)) }?;
    if let Some(folder) = &args.out {
        super::report::announce(&crate::report::write(&[folder], folder)?);
    }
    Ok(Exit::Done)
}

fn describe(summary: &CodeSummary) -> String {
    let total = &summary.total;
    let all_bits = 8 * summary.code_bytes;
    let scope = if total.code_bits == all_bits { "all".to_owned() } else { format!("{} of", count(total.code_bits)) };
    let mut text = format!("Flipped {scope} {} bits of {} code, one at a time.\n\n", count(all_bits), summary.isa);
    let row = |event: Event| vec![event.name().into(), event.meaning().into(), chance(total.events[event])];
    text += &table(&["event", "the program", "probability"], 2, Event::ALL.map(row));
    text += &format!("\n{} bits are critical: they have a chance of flow_error.\n\n", count(total.critical_bits));

    let mut functions: Vec<_> = summary.functions.iter().map(|function| (&function.name, &function.figures)).collect();
    functions.sort_by(|(_, a), (_, b)| b.flow_errors().total_cmp(&a.flow_errors()));
    if functions.len() > FUNCTIONS_SHOWN {
        let all = count(functions.len() as u64);
        text += &format!("The {FUNCTIONS_SHOWN} of {all} functions that add most to flow_error:\n");
    }
    let rows = functions.into_iter().take(FUNCTIONS_SHOWN).map(|(name, figures)| {
        let events = Event::ALL.map(|event| chance(figures.events[event]));
        [shortened(name, LONGEST_NAME), count(figures.code_bits)].into_iter().chain(events).collect()
    });
    text + &table(&[&["function", "bits"][..], &Event::ALL.map(Event::name)].concat(), 1, rows)
}
