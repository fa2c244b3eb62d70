//! Horizontal bars with intervals. Each has its name and its value above it, so that it fits any width.

use super::axis::{Axis, Unit};
use super::svg::{Anchor, GRID, INK, Plot, ROWS, Svg, WIDTH};
use crate::report::format::with_range;
use crate::report::labels::Labels;
use crate::stats::Rate;

const FILL: &str = "#8fb8d8";
const ALARM_FILL: &str = "#400a12";
const ROW: f64 = 26.0;
const BAR: f64 = 8.0;
/// Room at both sides for half of a tick's label.
const MARGIN: f64 = 24.0;

pub struct Bar {
    pub name: String,
    /// The bar's length. An infinite value fills the axis, in a dark colour.
    pub value: f64,
    pub interval: Option<[f64; 2]>,
    /// The value as it is printed above the bar.
    pub text: String,
}

impl Bar {
    pub fn new(name: &str, value: f64, text: String) -> Self {
        Self { name: name.into(), value, interval: None, text }
    }

    pub fn of_rate(name: &str, rate: Rate) -> Self {
        Self { interval: rate.interval(), ..Self::new(name, rate.estimate.unwrap_or(0.0), with_range(rate)) }
    }
}

/// Draws a bar chart on a linear axis. It has one part for every [`ROWS`] bars, all on the same axis.
pub fn bars(title: &str, unit: Unit, bars: &[Bar]) -> Plot {
    // A tensor with a fault or two has an interval that would dwarf all others. It is cut off at the edge instead.
    let largest = bars.iter().map(|bar| bar.value).fold(0.0, f64::max);
    let reach = |end: f64| if largest > 0.0 { end.min(4.0 * largest) } else { end };
    let ends = bars.iter().flat_map(|bar| bar.interval.into_iter().flatten().map(reach).chain([bar.value]));
    draw(&Axis::linear(title, unit, ends), bars)
}

/// Draws a bar chart on a log axis. The axis includes 1, and starts well below the least value so that its bar is
/// visible.
pub fn log_bars(title: &str, bars: &[Bar]) -> Plot {
    draw(&Axis::log(title, Unit::Plain, bars.iter().flat_map(|bar| [bar.value / 2.0, bar.value]).chain([1.0])), bars)
}

fn draw(axis: &Axis, bars: &[Bar]) -> Plot {
    let Labels { short, note } = Labels::new(bars.iter().map(|bar| bar.name.as_str()));
    let at = |place: f64| MARGIN + place * (WIDTH - 2.0 * MARGIN);
    let x = |value: f64| at(axis.place(value).unwrap_or(f64::from(value == f64::INFINITY)));
    let part = |(bars, labels): (&[Bar], &[String])| {
        let bottom = ROW * bars.len() as f64 + 2.0;
        let mut svg = Svg::new(bottom + 42.0, &axis.title);
        for (place, label) in axis.ticks() {
            svg.rule([at(place), 0.0], [at(place), bottom + 4.0], GRID);
            svg.text([at(place), bottom + 13.0], Anchor::Middle, &label);
        }
        svg.text([at(0.5), bottom + 31.0], Anchor::Middle, &axis.title);
        for (row, bar) in bars.iter().enumerate() {
            let (top, zero, end) = (ROW * row as f64, x(0.0), x(bar.value));
            svg.text([at(0.0) + 4.0, top + 8.0], Anchor::Start, &labels[row]);
            svg.text([at(1.0) - 4.0, top + 8.0], Anchor::End, &bar.text);
            let (y, fill) = (top + 20.0, if bar.value.is_finite() { FILL } else { ALARM_FILL });
            svg.rectangle([zero.min(end), y - BAR / 2.0], [(end - zero).abs(), BAR], fill, &bar.name);
            if let Some([low, high]) = bar.interval.map(|ends| ends.map(x)).filter(|[low, high]| low < high) {
                let (above, below) = (y - 3.5, y + 3.5);
                let points = [[low, above], [low, below], [low, y], [high, y], [high, above], [high, below]];
                // An interval that runs off the axis gets no cap at that end.
                svg.line(&points[..if high < at(1.0) { 6 } else { 4 }], INK, 1.2, "none");
            }
        }
        svg.finish()
    };
    Plot { parts: bars.chunks(ROWS).zip(short.chunks(ROWS)).map(part).collect(), note }
}
