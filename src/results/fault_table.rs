//! `faults.csv`, which is the same however the campaign was cut up.

use std::path::Path;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::files::AtomicFile;
use super::stored;
use super::strike_group::StrikeGroup;
use super::words::kind_name;
use crate::error::Result;
use crate::fault::{Fault, FaultKind};
use crate::monitor::Monitor;
use crate::outcome::Tally;
use crate::text::csv_cell;

pub const NAME: &str = "faults.csv";
const HEADER: &str =
    "tensor,index,bit,fault,trials,masked,safe,unsafe,top1_changed,non_finite,golden_value,faulty_value";
/// The rows that one thread formats at a time, and how many such chunks are in memory.
const CHUNK: usize = 2048;
const CHUNKS: usize = 16;

/// One fault over all inputs. Journals hold these fields in this order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FaultRow {
    #[serde(with = "stored")]
    pub fault: Fault,
    #[serde(with = "stored")]
    pub tally: Tally,
    /// The golden and the faulty value. An activation has none, since each input gives it other ones.
    pub values: Option<[f32; 2]>,
    /// The fault's position in its list, or zero without a list.
    pub list_position: u64,
}

/// The columns that come last, and only where they are used.
#[derive(Clone, Copy)]
pub struct Extras<'a> {
    pub screened: bool,
    pub alarms: bool,
    pub bursts: bool,
    pub objects: bool,
    /// Each row of a group gets a line, with the counts of the whole group.
    pub strike_groups: &'a [StrikeGroup],
}

/// A row with its tensor's position among the cells, and its strike group's label.
type Line<'a> = (usize, FaultRow, &'a str);

/// The file while it is written.
pub struct FaultTable<'a> {
    file: AtomicFile,
    /// Each tensor's name as a cell.
    tensors: Vec<String>,
    /// The rows of a fault list wait here, each with its tensor, since they are written in the list's order.
    listed: Option<Vec<Line<'a>>>,
    extras: Extras<'a>,
    monitor: &'a dyn Monitor,
}

impl<'a> FaultTable<'a> {
    pub fn create<'name>(
        folder: &Path,
        tensors: impl Iterator<Item = &'name str>,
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
        ];
        let further: String = further.into_iter().filter_map(|(names, is_used)| is_used.then_some(names)).collect();
        file.write(format!("{HEADER}{further}\n").as_bytes())?;
        let tensors = tensors.map(|name| csv_cell(name).into_owned()).collect();
        Ok(Self { file, tensors, listed: is_list.then(Vec::new), extras, monitor })
    }

    pub fn add(&mut self, tensor: usize, rows: &[FaultRow]) -> Result<()> {
        let Some(listed) = &mut self.listed else { return self.write(rows, |row| (tensor, *row, "")) };
        for &row in rows {
            let FaultKind::Group(group) = row.fault.kind else {
                listed.push((tensor, row, ""));
                continue;
            };
            let StrikeGroup { label, rows } = &self.extras.strike_groups[group as usize];
            for member in rows {
                let (fault, list_position) = (member.fault, member.list_position);
                let values = member.values.map(|values| values.map(f32::from_bits));
                listed.push((self.tensors.len(), FaultRow { fault, values, list_position, ..row }, label));
                self.tensors.push(csv_cell(&member.tensor).into_owned());
            }
        }
        Ok(())
    }

    pub fn commit(mut self) -> Result<()> {
        let mut listed = self.listed.take().unwrap_or_default();
        listed.sort_unstable_by_key(|(_, row, _)| row.list_position);
        self.write(&listed, |line| *line)?;
        self.file.commit()
    }

    fn write<T: Sync>(&mut self, items: &[T], line_of: impl Fn(&T) -> Line<'a> + Sync) -> Result<()> {
        for items in items.chunks(CHUNK * CHUNKS) {
            self.monitor.check()?;
            let text = |items: &[T]| {
                let mut text = String::with_capacity(items.len() * 80);
                for (tensor, row, group) in items.iter().map(&line_of) {
                    add_line(&mut text, &self.tensors[tensor], &row, self.extras, group);
                }
                text
            };
            let texts: Vec<String> = items.par_chunks(CHUNK).map(text).collect();
            texts.iter().try_for_each(|text| self.file.write(text.as_bytes()))?;
        }
        Ok(())
    }
}

fn add_line(
    text: &mut String,
    tensor: &str,
    FaultRow { fault, tally, values, .. }: &FaultRow,
    extras: Extras<'_>,
    group: &str,
) {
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
        cell(&csv_cell(group));
    }
    if extras.objects {
        cell(integer.format(tally.missed_objects));
        cell(integer.format(tally.ghost_objects));
    }
    text.push('\n');
}
