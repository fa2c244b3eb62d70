//! `bitstorm corrupt`.

use super::console::{self, Console};
use super::exit::Exit;
use super::flags::Flags;
use crate::api::corrupt::corrupt;
use crate::error::Result;
use crate::report::format::{counted, list};
use crate::settings::CorruptSettings;

/// Write a copy of a model with faults in its stored numbers, to run in its own library or on a board
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  bitstorm corrupt --model net.onnx --replay conv1.weight:17:30:flip --out faulty.onnx"
)]
pub struct Args {
    #[command(flatten)]
    flags: Flags<CorruptSettings>,
}

pub fn execute(args: &Args) -> Result<Exit> {
    let settings = args.flags.settings()?;
    let written = corrupt(&settings, &Console::default())?;
    if settings.json {
        console::print_json(&written)?;
    } else {
        console::print(format!(
            "Wrote {}, with {} changed in {} of {}.\n",
            list(written.files.iter().map(|file| file.display().to_string())),
            counted(written.changed_bits, "bit"),
            counted(written.changed_words, "word"),
            counted(written.by_tensor.len() as u64, "tensor")
        ))?;
    }
    Ok(Exit::Done)
}
