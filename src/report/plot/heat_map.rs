//! The Unsafe rate of each bit of each tensor.

use std::collections::BTreeMap;

use super::ROWS;
use super::svg::{self, Anchor, LETTER, Svg, WIDTH};
use crate::report::format::percent;

/// Each shade's upper end, fill and legend. Rates span decades, so the shades do.
const SHADES: [(f64, &str, &str); 6] = [
    (0.0, "#ffffff", "none seen"),
    (0.001, "#fde7c2", "to 0.1%"),
    (0.01, "#f8b96a", "to 1%"),
    (0.1, "#e07628", "to 10%"),
    (0.4, "#a32e17", "to 40%"),
    (f64::INFINITY, "#400a12", "above 40%"),
];
const TOP: f64 = 56.0;

/// A tensor's name, and the rate of each of its bits.
type HeatRow<'a> = (&'a str, BTreeMap<u8, f64>);

/// One plot for every [`ROWS`] tensors. A bit that has no rate was not tried.
pub fn heat_map(tensors: &[HeatRow]) -> Vec<String> {
    let bits = || tensors.iter().flat_map(|(_, rates)| rates.keys().copied());
    let (Some(lowest), Some(highest)) = (bits().min(), bits().max()) else { return Vec::new() };
    let labels = svg::labels(tensors.iter().map(|(name, _)| *name));
    let left = svg::margin(&labels);
    let cell = f64::min((WIDTH - 4.0 - left) / (f64::from(highest - lowest) + 1.0), 40.0);
    let row = if tensors.len() > 20 { 16.0 } else { 22.0 };
    let x = |bit: u8| left + cell * f64::from(highest - bit);
    let plot = |(tensors, labels): (&[HeatRow], &[String])| {
        let mut svg = Svg::new(TOP + row * tensors.len() as f64 + 6.0, "Unsafe trials by tensor and bit");
        let mut at = 4.0;
        for (fill, legend) in
            SHADES.map(|(_, fill, legend)| (Some(fill), legend)).into_iter().chain([(None, "not tried")])
        {
            square(&mut svg, [at, 6.0], [14.0; 2], fill, legend);
            svg.text([at + 19.0, 13.0], Anchor::Start, legend);
            at += 34.0 + LETTER * legend.len() as f64;
        }
        svg.text([left - 8.0, TOP - 10.0], Anchor::End, "bit");
        for bit in (lowest..=highest).filter(|bit| cell >= 17.0 || bit % 2 == 0) {
            svg.text([x(bit) + cell / 2.0, TOP - 10.0], Anchor::Middle, &bit.to_string());
        }
        for (at, (_, rates)) in tensors.iter().enumerate() {
            let y = TOP + row * at as f64;
            svg.text([left - 8.0, y + row / 2.0], Anchor::End, &labels[at]);
            for bit in lowest..=highest {
                let rate = rates.get(&bit).copied();
                let fill = rate.and_then(|rate| SHADES.iter().find(|shade| rate <= shade.0)).map(|shade| shade.1);
                let tip = format!("bit {bit}: {}", rate.map_or("not tried".into(), percent));
                square(&mut svg, [x(bit), y], [cell, row], fill, &tip);
            }
        }
        svg.finish()
    };
    tensors.chunks(ROWS).zip(labels.chunks(ROWS)).map(plot).collect()
}

/// Without a fill it is struck through.
fn square(svg: &mut Svg, [x, y]: [f64; 2], [width, height]: [f64; 2], fill: Option<&str>, tip: &str) {
    svg.rectangle([x, y], [width, height], fill.unwrap_or("#ffffff"), tip);
    if fill.is_none() {
        svg.rule([x, y + height], [x + width, y], "#999999");
    }
}
