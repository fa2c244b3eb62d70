//! Writes `faults.csv`, whose contents do not depend on how the campaign was cut into blocks and shards.

use std::path::Path;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::files::AtomicFile;
use super::stored;
use super::strike_group::StrikeGroup;
use crate::error::Result;
use crate::fault::{Fault, FaultId};
use crate::monitor::Monitor;
use crate::outcome::Tally;
use crate::text::csv_cell;

pub const NAME: &str = "faults.csv";
const HEADER: &str =
    "tensor,index,bit,fault,trials,masked,safe,unsafe,top1_changed,non_finite,golden_value,faulty_value";
/// The rows that one thread formats at a time, and how many such chunks are in memory.
const CHUNK: usize = 2048;
const CHUNKS: usize = 16;

/// One fault's counts over all inputs. Journals hold these fields in this order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FaultRow {
    #[serde(with = "stored")]
    pub fault: FaultId,
    #[serde(with = "stored")]
    pub tally: Tally,
    /// The golden and the faulty value of the word that the fault hits. A fault in an activation has none, since the
    /// values differ for each input.
    pub values: Option<[f32; 2]>,
    /// The fault's position in its list, or zero without a list.
    pub list_position: u64,
}

/// Which optional columns the table has. They come after the fixed columns, and before `layer`.
#[derive(Clone, Copy)]
pub struct Extras<'a> {
    pub screened: bool,
    pub alarms: bool,
    pub bursts: bool,
    pub objects: bool,
    pub not_reached: bool,
    /// The groups of faults that occur together. Each member gets a line, with the counts of its whole group.
    pub strike_groups: &'a [StrikeGroup],
}

/// One line of `faults.csv`.
#[derive(Clone, Copy)]
struct Line<'a> {
    /// The position of the tensor's name among the table's names.
    tensor: usize,
    fault: Fault,
    tally: Tally,
    values: Option<[f32; 2]>,
    list_position: u64,
    /// The label of the fault's strike group, or empty.
    label: &'a str,
}

impl Line<'_> {
    /// The line of `row`, or `None` if the row is a strike group.
    fn of_single(tensor: usize, &FaultRow { fault, tally, values, list_position }: &FaultRow) -> Option<Self> {
        let FaultId::Single(fault) = fault else { return None };
        Some(Self { tensor, fault, tally, values, list_position, label: "" })
    }
}

/// A `faults.csv` that is being written.
pub struct FaultTable<'a> {
    file: AtomicFile,
    /// Each tensor's name and its layer's name, escaped as CSV cells.
    tensors: Vec<[String; 2]>,
    layer_of: &'a (dyn Fn(&str) -> String + Sync),
    /// The rows of a fault list wait here, each with its tensor, since they are written in the list's order.
    listed: Option<Vec<Line<'a>>>,
    extras: Extras<'a>,
    monitor: &'a dyn Monitor,
}

impl<'a> FaultTable<'a> {
    pub fn create<'name>(
        folder: &Path,
        tensors: impl Iterator<Item = &'name str>,
        layer_of: &'a (dyn Fn(&str) -> String + Sync),
        is_list: bool,
        extras: Extras<'a>,
        monitor: &'a dyn Monitor,
    ) -> Result<Self> {
        let mut file = AtomicFile::create(&folder.join(NAME))?;
        let further = [
            (",screened", extras.screened),
            (",detected,unsafe_undetected", extras.alarms),
            (",burst", extras.bursts),
            (",strike_group", !extras.strike_groups.is_empty()),
            (",missed_objects,ghost_objects", extras.objects),
            (",not_reached", extras.not_reached),
        ];
        let further: String = further.into_iter().filter_map(|(names, is_used)| is_used.then_some(names)).collect();
        file.write(format!("{HEADER}{further},layer\n").as_bytes())?;
        let tensors = tensors.map(|name| name_cells(name, layer_of)).collect();
        Ok(Self { file, tensors, layer_of, listed: is_list.then(Vec::new), extras, monitor })
    }

    pub fn add(&mut self, tensor: usize, rows: &[FaultRow]) -> Result<()> {
        let Some(mut lines) = self.listed.take() else { return self.write(rows, |row| Line::of_single(tensor, row)) };
        rows.iter().for_each(|row| self.add_lines(&mut lines, tensor, row));
        self.listed = Some(lines);
        Ok(())
    }

    /// Adds the line of a listed fault, or one line for each row of a strike group.
    fn add_lines(&mut self, lines: &mut Vec<Line<'a>>, tensor: usize, row: &FaultRow) {
        let FaultId::StrikeGroup { number, .. } = row.fault else { return lines.extend(Line::of_single(tensor, row)) };
        let StrikeGroup { label, rows } = &self.extras.strike_groups[number as usize];
        for member in rows {
            let (fault, list_position) = (member.fault, member.list_position);
            let values = member.values.map(|values| values.map(f32::from_bits));
            lines.push(Line { tensor: self.tensors.len(), fault, tally: row.tally, values, list_position, label });
            self.tensors.push(name_cells(&member.tensor, self.layer_of));
        }
    }

    pub fn commit(mut self) -> Result<()> {
        let mut listed = self.listed.take().unwrap_or_default();
        listed.sort_unstable_by_key(|line| line.list_position);
        self.write(&listed, |line| Some(*line))?;
        self.file.commit()
    }

    fn write<T: Sync>(&mut self, items: &[T], line_of: impl Fn(&T) -> Option<Line<'a>> + Sync) -> Result<()> {
        for items in items.chunks(CHUNK * CHUNKS) {
            self.monitor.check()?;
            let text = |items: &[T]| {
                let mut text = String::with_capacity(items.len() * 80);
                for line in items.iter().filter_map(&line_of) {
                    add_line(&mut text, &self.tensors[line.tensor], &line, self.extras);
                }
                text
            };
            let texts: Vec<String> = items.par_chunks(CHUNK).map(text).collect();
            texts.iter().try_for_each(|text| self.file.write(text.as_bytes()))?;
        }
        Ok(())
    }
}

fn name_cells(tensor: &str, layer_of: &dyn Fn(&str) -> String) -> [String; 2] {
    [tensor, &layer_of(tensor)].map(|name| csv_cell(name).into_owned())
}

fn add_line(
    text: &mut String,
    [tensor, layer]: &[String; 2],
    Line { fault, tally, values, label, .. }: &Line<'_>,
    extras: Extras<'_>,
) {
    let (mut integer, mut float) = (itoa::Buffer::new(), zmij::Buffer::new());
    text.push_str(tensor);
    let mut cell = |cell: &str| {
        text.push(',');
        text.push_str(cell);
    };
    cell(integer.format(fault.index));
    cell(fault.shown_bit().map_or("", |bit| integer.format(bit)));
    cell(&fault.kind.name());
    for count in [tally.trials(), tally.masked, tally.safe, tally.r#unsafe, tally.top1_changed, tally.non_finite] {
        cell(integer.format(count));
    }
    for side in 0..2 {
        cell(values.map_or("", |values| float.format(values[side])));
    }
    if extras.screened {
        cell(integer.format(tally.screened));
    }
    if extras.alarms {
        cell(integer.format(tally.detected));
        cell(integer.format(tally.unsafe_undetected));
    }
    if extras.bursts {
        cell(integer.format(fault.kind.size()));
    }
    if !extras.strike_groups.is_empty() {
        cell(&csv_cell(label));
    }
    if extras.objects {
        cell(integer.format(tally.missed_objects));
        cell(integer.format(tally.ghost_objects));
    }
    if extras.not_reached {
        cell(integer.format(tally.not_reached));
    }
    cell(layer);
    text.push('\n');
}
