//! A heat map of the Unsafe rate of each bit of each tensor.

use std::collections::BTreeMap;

use super::svg::{Anchor, Plot, ROWS, Svg, WIDTH};
use crate::report::format::percent;
use crate::report::labels::Labels;

/// Each shade's highest rate, fill colour and legend. Rates span decades, so the shades are about a decade apart.
const SHADES: [(f64, &str, &str); 6] = [
    (0.0, "#ffffff", ""),
    (0.001, "#fde7c2", "to 0.1%"),
    (0.01, "#f8b96a", "to 1%"),
    (0.1, "#e07628", "to 10%"),
    (0.4, "#a32e17", "to 40%"),
    (f64::INFINITY, "#400a12", "above 40%"),
];
const TOP: f64 = 58.0;
const ROW: f64 = 27.0;
const CELL_HEIGHT: f64 = 12.0;

pub struct HeatRow<'a> {
    pub name: &'a str,
    /// The number of bits in the tensor's words, if that is known.
    pub width: Option<u8>,
    /// The Unsafe rate of each bit. A bit without a rate had no fault run in it.
    pub rates: BTreeMap<u8, Option<f64>>,
}

/// Draws the heat map of measured rates, in one part for every [`ROWS`] rows.
pub fn heat_map(rows: &[HeatRow<'_>]) -> Plot {
    draw(rows, "Unsafe trials by tensor and bit", "none seen", true)
}

/// Like [`heat_map`], for predicted rates.
pub fn predicted_heat_map(rows: &[HeatRow<'_>]) -> Plot {
    draw(rows, "Predicted Unsafe trials by tensor and bit", "none predicted", false)
}

/// `none` is the legend of a rate of zero. The legend of bits without a rate is shown if the map `may_have_untried`.
fn draw(rows: &[HeatRow<'_>], title: &str, none: &str, may_have_untried: bool) -> Plot {
    let bits = || rows.iter().flat_map(|row| row.rates.keys().copied());
    let (lowest, highest) = (bits().min().unwrap_or(0), bits().max().unwrap_or(0));
    let Labels { short, note } = Labels::new(rows.iter().map(|row| row.name));
    let cell = f64::min((WIDTH - 2.0) / (f64::from(highest - lowest) + 1.0), 60.0);
    let x = |bit: u8| 1.0 + cell * f64::from(highest - bit);
    let part = |(rows, labels): (&[HeatRow<'_>], &[String])| {
        let mut svg = Svg::new(TOP + ROW * rows.len() as f64 + 4.0, title);
        let legends = SHADES.map(|(highest, fill, legend)| (Some(fill), if highest > 0.0 { legend } else { none }));
        let legends = legends.into_iter().chain(may_have_untried.then_some((None, "not tried")));
        for ((fill, legend), at) in legends.zip(0..) {
            let [x, y] = [1.0 + 190.0 * f64::from(at % 4), 2.0 + 18.0 * f64::from(at / 4)];
            square(&mut svg, [x, y], [22.0, CELL_HEIGHT], fill, legend);
            svg.text([x + 30.0, y + 6.0], Anchor::Start, legend);
        }
        for bit in (lowest..=highest).filter(|bit| cell >= 40.0 || bit % 2 == 0) {
            svg.text([x(bit) + cell / 2.0, TOP - 8.0], Anchor::Middle, &bit.to_string());
        }
        for (at, row) in rows.iter().enumerate() {
            let y = TOP + ROW * at as f64;
            svg.text([1.0, y + 7.0], Anchor::Start, &labels[at]);
            let is_in_word = |bit: &u8| row.width.map_or(row.rates.contains_key(bit), |width| *bit < width);
            for bit in (lowest..=highest).filter(is_in_word) {
                let rate = row.rates.get(&bit).copied().flatten();
                let fill = rate.and_then(|rate| SHADES.iter().find(|shade| rate <= shade.0)).map(|shade| shade.1);
                let tip = format!("bit {bit}: {}", rate.map_or("not tried".into(), percent));
                square(&mut svg, [x(bit), y + ROW - CELL_HEIGHT - 1.0], [cell, CELL_HEIGHT], fill, &tip);
            }
        }
        svg.finish()
    };
    Plot { parts: rows.chunks(ROWS).zip(short.chunks(ROWS)).map(part).collect(), note }
}

/// Draws one cell. A cell without a `fill` is white and crossed out.
fn square(svg: &mut Svg, [x, y]: [f64; 2], [width, height]: [f64; 2], fill: Option<&str>, tip: &str) {
    svg.rectangle([x, y], [width, height], fill.unwrap_or("#ffffff"), tip);
    if fill.is_none() {
        svg.rule([x, y + height], [x + width, y], "#999999");
    }
}
