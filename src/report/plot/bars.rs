//! Horizontal bars with intervals.

use super::svg::{self, Anchor, GRID, INK, LETTER, Svg, WIDTH};
use super::{Axis, ROWS, Unit};

const FILL: &str = "#8fb8d8";
const TOP: f64 = 8.0;

pub struct Bar {
    pub name: String,
    pub value: f64,
    pub interval: Option<[f64; 2]>,
    /// The value in words, set beside the bar.
    pub text: String,
}

/// One plot for every [`ROWS`] bars, all on the same axis.
pub fn bars(title: &str, unit: Unit, bars: &[Bar]) -> Vec<String> {
    let ends = bars.iter().flat_map(|bar| bar.interval.into_iter().flatten().chain([bar.value]));
    draw(&Axis::linear(title, unit, ends), bars)
}

/// The same on a log axis, which holds 1 and starts well below the least value, so that it has a bar too.
pub fn log_bars(title: &str, bars: &[Bar]) -> Vec<String> {
    draw(&Axis::log(title, Unit::Plain, bars.iter().flat_map(|bar| [bar.value / 2.0, bar.value]).chain([1.0])), bars)
}

fn draw(axis: &Axis, bars: &[Bar]) -> Vec<String> {
    let title = &axis.title;
    let labels = svg::labels(bars.iter().map(|bar| bar.name.as_str()));
    let left = svg::margin(&labels);
    let right = WIDTH - 30.0 - LETTER * bars.iter().map(|bar| bar.text.chars().count()).max().unwrap_or(0) as f64;
    let x = |value| left + axis.place(value).unwrap_or(0.0) * (right - left);
    let row = if bars.len() > 20 { 16.0 } else { 24.0 };
    let plot = |(bars, labels): (&[Bar], &[String])| {
        let bottom = TOP + row * bars.len() as f64;
        let mut svg = Svg::new(bottom + 46.0, title);
        for (place, label) in axis.ticks() {
            let x = left + place * (right - left);
            svg.rule([x, TOP], [x, bottom + 4.0], GRID);
            svg.text([x, bottom + 14.0], Anchor::Middle, &label);
        }
        svg.text([(left + right) / 2.0, bottom + 34.0], Anchor::Middle, title);
        for (at, bar) in bars.iter().enumerate() {
            let (y, zero, end) = (TOP + row * (at as f64 + 0.5), x(0.0), x(bar.value));
            svg.text([left - 8.0, y], Anchor::End, &labels[at]);
            svg.rectangle([zero.min(end), y - row * 0.34], [(end - zero).abs(), row * 0.68], FILL, &bar.name);
            if let Some([low, high]) = bar.interval.map(|ends| ends.map(x)).filter(|[low, high]| low < high) {
                let (above, below) = (y - 3.5, y + 3.5);
                svg.line(
                    &[[low, above], [low, below], [low, y], [high, y], [high, above], [high, below]],
                    INK,
                    1.2,
                    "none",
                );
            }
            svg.text([WIDTH - 4.0, y], Anchor::End, &bar.text);
        }
        svg.rule([x(0.0), TOP], [x(0.0), bottom + 4.0], INK);
        svg.finish()
    };
    bars.chunks(ROWS).zip(labels.chunks(ROWS)).map(plot).collect()
}
