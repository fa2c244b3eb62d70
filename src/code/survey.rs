//! Flips every bit of the chosen functions, and writes the results.

use std::fmt::Write;
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use rayon::prelude::*;

use super::paths::Paths;
use super::program::Program;
use super::symbols::Function;
use crate::error::{Error, Result};
use crate::monitor::{Monitor, Progress};
use crate::results::Preamble;
use crate::results::code::{Chances, CodeFigures, CodeSettings, CodeSummary, Event, FunctionFigures};
use crate::results::files::{self, AtomicFile};
use crate::settings::Recorded;
use crate::{limits, subject, text};

/// The most bytes of code that one thread takes at a time.
const PIECE_BYTES: usize = 512;
/// The number of pieces whose CSV rows are held in memory together.
const BATCH_PIECES: usize = 128;

pub struct Request<'a> {
    pub file: &'a Path,
    /// The names or globs of the functions to flip. An empty list stands for all of the code.
    pub functions: &'a [String],
    pub out: Option<&'a Path>,
    pub overwrite: bool,
    pub per_bit: bool,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    bits: u64,
    critical_bits: u64,
    events: Chances,
}

impl Sums {
    fn add(&mut self, other: &Self) {
        self.bits += other.bits;
        self.critical_bits += other.critical_bits;
        self.events.add(1.0, &other.events);
    }

    fn figures(&self) -> CodeFigures {
        CodeFigures {
            code_bits: self.bits,
            critical_bits: self.critical_bits,
            events: self.events.divided_by(self.bits as f64),
        }
    }
}

/// A unit of work: a range of bytes in one of the chosen functions.
struct Piece {
    function: usize,
    offsets: Range<usize>,
}

/// A CSV file with a row for each bit, or for each critical one.
struct Listing {
    file: AtomicFile,
    critical_only: bool,
}

impl Listing {
    fn create(path: &Path, critical_only: bool) -> Result<Self> {
        let mut file = AtomicFile::create(path)?;
        file.write(format!("address,bit,symbol,{}\n", Event::ALL.map(Event::name).join(",")).as_bytes())?;
        Ok(Self { file, critical_only })
    }
}

pub fn analyse(request: &Request<'_>, monitor: &dyn Monitor) -> Result<CodeSummary> {
    let started = Instant::now();
    let refuse = |cause| Error::file(request.file, cause);
    let program = Program::parse(&limits::read_file(request.file)?).map_err(refuse)?;
    let sha256 = subject::sha256(request.file)?;
    let functions = program.symbols.select(request.functions).map_err(refuse)?;
    if program.by_segments {
        let file = request.file.display();
        monitor.warn(&format!("{file}: it has no section headers, so all that is executable counts as code"));
    }

    let mut listings = Vec::new();
    if let Some(folder) = request.out {
        files::spare(folder, "`code`", request.file)?;
        files::claim(folder, request.overwrite)?;
        listings.push(Listing::create(&folder.join("critical.csv"), true)?);
        if request.per_bit {
            listings.push(Listing::create(&folder.join("bits.csv"), false)?);
        }
    }
    let sums = survey(&program, &functions, &mut listings, monitor);
    monitor.progress(None);
    let sums = sums?;
    listings.into_iter().try_for_each(|listing| listing.file.commit())?;

    let mut total = Sums::default();
    sums.iter().for_each(|sums| total.add(sums));
    let figures = |(function, sums): (&&Function, &Sums)| FunctionFigures {
        name: function.name.clone(),
        address: format!("{:#x}", program.locate(function.stretches[0].start).0),
        figures: sums.figures(),
    };
    let settings = CodeSettings { file: request.file.to_string_lossy().into(), function: request.functions.into() };
    let preamble = Preamble::new("code", Recorded::of(&settings), [("file".into(), sha256)].into());
    let summary = CodeSummary {
        preamble: Preamble { complete: true, seconds: started.elapsed().as_millis() as f64 / 1e3, ..preamble },
        isa: program.adapter.isa().into(),
        address_bits: program.address_bits,
        code_bytes: program.code.len() as u64,
        data_bytes: program.data_bytes,
        total: total.figures(),
        functions: functions.iter().zip(&sums).map(figures).collect(),
    };
    request.out.map(|folder| files::write_summary(folder, &summary)).transpose()?;
    Ok(summary)
}

/// The summed event probabilities of each of `functions`. The sums and the CSV rows are the same on any number of
/// threads.
fn survey(
    program: &Program,
    functions: &[&Function],
    listings: &mut [Listing],
    monitor: &dyn Monitor,
) -> Result<Vec<Sums>> {
    let mut pieces = Vec::new();
    for (function, Function { stretches, .. }) in functions.iter().enumerate() {
        for stretch in stretches {
            let offsets = |start| start..stretch.end.min(start + PIECE_BYTES);
            pieces
                .extend(stretch.clone().step_by(PIECE_BYTES).map(|start| Piece { function, offsets: offsets(start) }));
        }
    }
    pieces.sort_by_key(|piece| piece.offsets.start);

    let paths = Paths::new(program);
    let mut sums = vec![Sums::default(); functions.len()];
    let (mut done, total) = (0, functions.iter().map(|function| 8 * function.bytes() as u64).sum());
    let started = Instant::now();
    for batch in pieces.chunks(BATCH_PIECES) {
        monitor.check()?;
        let flip = |piece: &Piece| flip_all(program, &paths, &functions[piece.function].name, piece, listings);
        let results: Vec<_> = batch.par_iter().map(flip).collect();
        for (piece, (piece_sums, rows)) in batch.iter().zip(results) {
            sums[piece.function].add(&piece_sums);
            done += piece_sums.bits;
            listings.iter_mut().zip(rows).try_for_each(|(listing, rows)| listing.file.write(rows.as_bytes()))?;
        }
        monitor.progress(Some(Progress::even("bits", done, total, started)));
    }
    Ok(sums)
}

/// Flips every bit of one piece, and returns its summed event probabilities and its rows for each of `listings`.
fn flip_all(
    program: &Program,
    paths: &Paths<'_>,
    name: &str,
    piece: &Piece,
    listings: &[Listing],
) -> (Sums, Vec<String>) {
    let (mut sums, mut rows) = (Sums::default(), vec![String::new(); listings.len()]);
    let symbol = text::csv_cell(name);
    let (first_address, _) = program.locate(piece.offsets.start);
    for (offset, address) in piece.offsets.clone().zip(first_address..) {
        for (bit, events) in paths.flip_byte(offset).into_iter().enumerate() {
            let critical = events[Event::FlowError] > 0.0;
            sums.add(&Sums { bits: 1, critical_bits: critical.into(), events });
            for (rows, _) in rows.iter_mut().zip(listings).filter(|(_, listing)| critical || !listing.critical_only) {
                write_row(rows, address, bit, &symbol, &events).expect("a string takes any text");
            }
        }
    }
    (sums, rows)
}

fn write_row(rows: &mut String, address: u64, bit: usize, symbol: &str, events: &Chances) -> std::fmt::Result {
    write!(rows, "{address:#x},{bit},{symbol}")?;
    for chance in events.0 {
        match chance {
            0.0 => rows.push_str(",0"),
            ..1e-4 => write!(rows, ",{chance:e}")?,
            _ => write!(rows, ",{chance}")?,
        }
    }
    rows.write_char('\n')
}
