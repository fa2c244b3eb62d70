//! The sections on a systolic array: what runs on it, and the Unsafe rate of each cell, register and bit.

use crate::report::format::{count, counted, percent};
use crate::report::labels::Labels;
use crate::report::page::{Page, Section};
use crate::report::plot;
use crate::results::array::{ArraySummary, RegisterMaps};

/// How many of the largest layers and products off the array are listed.
const OFF_ARRAY_SHOWN: usize = 30;
const BITS_PER_LINE: usize = 8;

pub fn fill(page: &mut Page, array: &ArraySummary) {
    let section = page.section("The array").also_in_terminal();
    section.text(description(array));
    off_array(section, array);
    if array.maps.is_empty() {
        return;
    }
    let [tall, wide] = array.cells_per_square;
    let square = if tall * wide > 1 { format!("{tall} x {wide} cells") } else { "a cell".into() };
    let section = page.section("Unsafe per cell, register and bit");
    section.text(format!(
        "Each square is {square}, with row 0 at the top and column 0 at the left, where the inputs enter. Its shade is \
         the share of its trials that are Unsafe. A square with few faults can be far from its true rate; cells.csv has \
         the counts."
    ));
    registers(section, "cells", array);
    for maps in array.maps.iter().filter(|maps| !maps.by_bit.is_empty()) {
        let title = format!("{} faults in the register {}, bit by bit", duration(maps), maps.register.name());
        let bits = Vec::from_iter(maps.by_bit.iter().rev().map(|map| (format!("bit {}", map.bit), &map.r#unsafe)));
        let name = format!("cells-{}-{}", duration(maps).to_lowercase(), maps.register.name());
        section.text(format!("{title}:")).figure(&name, [plot::cell_maps(&title, &bits, BITS_PER_LINE)]);
    }
}

/// Adds the maps of each of the campaigns that are compared, by their names.
pub fn compare<'a>(page: &mut Page, arrays: impl Iterator<Item = (&'a str, &'a ArraySummary)>) {
    for (number, (name, array)) in (1..).zip(arrays) {
        let section = page.section(&format!("The array of {name}")).text(description(array));
        registers(section, &format!("cells-of-{number}"), array);
    }
}

fn description(array: &ArraySummary) -> String {
    let (ArraySummary { rows, columns, words: [input, weight, sum], .. }, layers) = (array, array.layers as u64);
    let [dataflow, order]: [&str; 2] = [array.dataflow.into(), array.sum_order.into()];
    format!(
        "The array has {rows} x {columns} cells, is {dataflow}, and sums {order}. Its inputs are {input}, its weights \
         {weight} and its sums {sum}. It runs {}, with {} of the multiply-adds.",
        counted(layers, "layer"),
        percent(array.share)
    )
}

fn off_array(section: &mut Section, array: &ArraySummary) {
    let mut largest = Vec::from_iter(&array.off_array);
    largest.sort_by_key(|off| std::cmp::Reverse(off.work.multiply_adds));
    largest.truncate(OFF_ARRAY_SHOWN);
    if largest.is_empty() {
        return;
    }
    let share = percent(array.off_array.iter().map(|off| off.share).sum());
    section.text(format!("The other {share} are not on the array, so no rate here covers faults in them."));
    let Labels { short, note } = Labels::new(largest.iter().map(|off| off.work.name.as_str()));
    let rows = short
        .into_iter()
        .zip(&largest)
        .map(|(name, off)| vec![name, off.work.reason.clone(), count(off.work.multiply_adds), percent(off.share)]);
    let more = (array.off_array.len() > largest.len()).then(|| "The largest are listed; summary.json has all.".into());
    section
        .only_on_page()
        .table(&["Not on the array", "Why", "Multiply-adds", "Share"], 2, rows)
        .notes(note)
        .notes(more);
}

/// Adds a figure with a map of each register, over all its bits.
fn registers(section: &mut Section, name: &str, array: &ArraySummary) {
    let label = |maps: &RegisterMaps| {
        let faults = if maps.fault_model.has_bits() { "faults" } else { "word faults" };
        format!("{} {faults} in {}", duration(maps), maps.register.name())
    };
    let maps = Vec::from_iter(array.maps.iter().map(|maps| (label(maps), &maps.all_bits)));
    section.figure(name, (!maps.is_empty()).then(|| plot::cell_maps("Unsafe trials by cell and register", &maps, 3)));
}

fn duration(maps: &RegisterMaps) -> &'static str {
    if maps.fault_model.is_transient() { "Transient" } else { "Permanent" }
}
