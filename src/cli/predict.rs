//! `bitstorm predict`.

use std::io::{IsTerminal, stdout};
use std::path::PathBuf;

use super::console::{self, Console};
use super::exit::Exit;
use super::flags::Flags;
use crate::api::predict::predict;
use crate::error::{Error, Result};
use crate::report::format::percent;
use crate::report::terminal::printable;
use crate::report::wording::golden_facts;
use crate::results::files::AtomicFile;
use crate::settings::PredictSettings;
use crate::subject::InMemory;

/// Give a model's answers as CSV: fault-free, to check it and its preprocessing, or under one fault
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bitstorm predict --model net.onnx --data photos --out predictions.csv")]
pub struct Args {
    /// The file to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// Replace the --out file if it exists
    #[arg(long)]
    overwrite: bool,

    /// Print a summary (inputs, accuracy, warnings) as JSON, and the CSV only to --out
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    flags: Flags<PredictSettings>,
}

pub fn execute(args: &Args) -> Result<Exit> {
    let settings = args.flags.settings()?;
    super::job::limit_threads(&settings.subject);
    let file = args.out.as_ref().map(|path| match path.metadata() {
        Ok(found) if !found.is_file() => Err(Error::file(path, "is not a plain file, which --out must name")),
        Ok(found) if found.len() > 0 && !args.overwrite => {
            Err(Error::file(path, "already exists; choose another --out, or add --overwrite"))
        }
        _ => AtomicFile::create(path),
    });
    let file = file.transpose()?;
    let found = predict(&settings, InMemory::default(), args.out.as_deref(), &Console::default())?;
    match file {
        Some(mut file) => file.write(found.csv.as_bytes()).and_then(|()| file.commit())?,
        // A language model can write any control character, above all under a fault.
        None if !args.json && stdout().is_terminal() => console::print(printable(&found.csv))?,
        None if !args.json => console::print(&found.csv)?,
        None => {}
    }
    if args.json {
        console::print_json(&found)?;
    } else {
        let golden = &found.golden;
        let guess = golden.task_is_guess.then(|| format!("The task, {}, is a guess; --task sets it.", golden.task));
        let faulty = found.faulty_accuracy.map(|share| format!("Under the fault, accuracy is {}.", percent(share)));
        golden_facts(golden).into_iter().chain(faulty).chain(guess).for_each(|line| console::say(&line));
    }
    Ok(Exit::Done)
}
