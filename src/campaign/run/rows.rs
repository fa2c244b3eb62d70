//! `faults.csv`, written from the journal so that it is the same however the campaign was cut up.

use std::path::Path;

use rayon::prelude::*;

use super::plan::Design;
use super::record::{Record, Row, kind_name};
use crate::campaign::monitor::Monitor;
use crate::campaign::store::Store;
use crate::campaign::store::files::AtomicFile;
use crate::error::Result;
use crate::text::csv_cell;

pub const NAME: &str = "faults.csv";
pub const HEADER: &str =
    "tensor,index,bit,fault,trials,masked,safe,unsafe,top1_changed,non_finite,golden_value,faulty_value\n";
/// The rows that one thread formats at a time, and how many such chunks are in memory.
const CHUNK: usize = 2048;
const CHUNKS: usize = 16;

/// Writes the rows in the order of their draws, or of their fault list.
pub fn write(path: &Path, store: &Store, design: &Design, monitor: &dyn Monitor) -> Result<()> {
    let names: Vec<_> = design.tensors.iter().map(|tensor| csv_cell(&tensor.name)).collect();
    let mut file = AtomicFile::create(path)?;
    file.write(HEADER.as_bytes())?;
    let mut listed: Vec<(&str, Row)> = Vec::new();
    store.replay(|block, record: Record| {
        let name = names[block.group].as_ref();
        if design.is_list() {
            listed.extend(record.rows.into_iter().map(|row| (name, row)));
            return Ok(());
        }
        write_lines(&mut file, &record.rows, |row, text| add_line(text, name, row), monitor)
    })?;
    listed.sort_unstable_by_key(|(_, row)| row.list_position);
    write_lines(&mut file, &listed, |(name, row), text| add_line(text, name, row), monitor)?;
    file.commit()
}

fn write_lines<T: Sync>(
    file: &mut AtomicFile,
    rows: &[T],
    line: impl Fn(&T, &mut String) + Sync,
    monitor: &dyn Monitor,
) -> Result<()> {
    for rows in rows.chunks(CHUNK * CHUNKS) {
        monitor.check()?;
        let text = |rows: &[T]| {
            let mut text = String::with_capacity(rows.len() * 80);
            rows.iter().for_each(|row| line(row, &mut text));
            text
        };
        let texts: Vec<String> = rows.par_chunks(CHUNK).map(text).collect();
        texts.iter().try_for_each(|text| file.write(text.as_bytes()))?;
    }
    Ok(())
}

pub fn add_line(text: &mut String, tensor: &str, Row { fault, tally, values, .. }: &Row) {
    let (mut integer, mut float) = (itoa::Buffer::new(), zmij::Buffer::new());
    text.push_str(tensor);
    let mut cell = |cell: &str| {
        text.push(',');
        text.push_str(cell);
    };
    cell(integer.format(fault.index));
    cell(integer.format(fault.bit));
    cell(kind_name(fault.kind));
    for count in [tally.trials(), tally.masked, tally.safe, tally.r#unsafe, tally.top1_changed, tally.non_finite] {
        cell(integer.format(count));
    }
    for side in 0..2 {
        cell(values.map_or("", |values| float.format(values[side])));
    }
    text.push('\n');
}
