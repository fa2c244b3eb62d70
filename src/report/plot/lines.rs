//! Curves over two axes, with a legend.

use std::f64::consts::TAU;

use super::axis::Axis;
use super::svg::{Anchor, GRID, INK, Svg, WIDTH};
use crate::report::labels::Labels;

const LEFT: f64 = 92.0;
const RIGHT: f64 = WIDTH - 28.0;
const PLOT_HEIGHT: f64 = 240.0;
/// A curve with more points than this gets no markers.
const MOST_MARKERS: usize = 60;
/// The curves' colours, from Okabe and Ito's palette for colour-blind readers.
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#1a1a1a", "#cc79a7", "#e69f00"];
const DASHES: [&str; 4] = ["none", "7 3", "2 3", "9 3 2 3"];
/// Each marker's number of corners, and the angle of its first corner from straight up, in turns.
const MARKERS: [(u8, f64); 5] = [(12, 0.0), (4, 0.125), (3, 0.0), (4, 0.0), (3, 0.5)];

#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub x: f64,
    pub y: f64,
    pub spread: Option<[f64; 2]>,
}

impl Point {
    pub fn new(x: f64, y: f64) -> Self {
        Self { x, y, spread: None }
    }
}

pub struct Series {
    /// A series without a name is left out of the legend.
    pub name: String,
    pub points: Vec<Point>,
    /// If set, the curve is a staircase that starts at this level and steps at each point.
    pub steps_from: Option<f64>,
    /// Whether each point has a ring round it, so that it stands out among the points of other series.
    pub is_ringed: bool,
}

impl Series {
    pub fn new(name: &str, points: impl Iterator<Item = Point>) -> Self {
        Self { name: name.into(), points: points.collect(), steps_from: None, is_ringed: false }
    }
}

/// Draws `series` as an SVG line chart. `levels` are named horizontal reference lines.
pub fn lines(across: &Axis, up: &Axis, series: &[Series], levels: &[(&str, f64)]) -> String {
    let named = series.iter().enumerate().filter(|(_, series)| !series.name.is_empty());
    let labels = Labels::new(named.clone().map(|(_, series)| series.name.as_str())).short;
    let legend =
        named.zip(labels).zip(0..).map(|(((style, _), name), row)| (style, name, [LEFT, 10.0 + 17.0 * f64::from(row)]));
    let legend: Vec<_> = legend.collect();
    let top = 30.0 + 17.0 * legend.len() as f64;
    let bottom = top + PLOT_HEIGHT;
    let (x, y) = (|place: f64| LEFT + place * (RIGHT - LEFT), |place: f64| bottom - place * PLOT_HEIGHT);

    let mut svg = Svg::new(bottom + 48.0, &format!("{}, against: {}", up.title, across.title));
    for (place, label) in across.ticks() {
        svg.rule([x(place), top], [x(place), bottom + 4.0], GRID);
        svg.text([x(place), bottom + 15.0], Anchor::Middle, &label);
    }
    for (place, label) in up.ticks() {
        svg.rule([LEFT - 4.0, y(place)], [RIGHT, y(place)], GRID);
        svg.text([LEFT - 8.0, y(place)], Anchor::End, &label);
    }
    svg.line(&[[LEFT, top], [LEFT, bottom], [RIGHT, bottom]], INK, 1.0, "none");
    svg.text([x(0.5), bottom + 36.0], Anchor::Middle, &across.title);
    svg.text([0.0, top - 17.0], Anchor::Start, &up.title);
    for (at, (name, level)) in levels.iter().filter_map(|(name, level)| Some((name, y(up.place(*level)?)))).enumerate()
    {
        svg.line(&[[LEFT, level], [RIGHT, level]], "#666666", 1.0, "4 4");
        // Curves fall from the upper left to the lower right, so the first level is labelled at the right and the
        // others at the left.
        let (end, anchor) = if at == 0 { (RIGHT - 4.0, Anchor::End) } else { (LEFT + 6.0, Anchor::Start) };
        svg.text([end, level + if level < top + 16.0 { 10.0 } else { -9.0 }], anchor, name);
    }
    for (style, series) in series.iter().enumerate() {
        let place = |x_value, y_value| Some([x(across.place(x_value)?), y(up.place(y_value)?)]);
        for point in &series.points {
            if let Some([Some(low), Some(high)]) = point.spread.map(|ends| ends.map(|end| place(point.x, end))) {
                svg.rule(low, high, COLOURS[style % COLOURS.len()]);
            }
        }
        let points: Vec<[f64; 2]> = series.points.iter().filter_map(|point| place(point.x, point.y)).collect();
        let path = match series.steps_from.and_then(|level| up.place(level)) {
            Some(level) => staircase([LEFT, y(level)], &points),
            None => points.clone(),
        };
        curve(&mut svg, style, &path, if points.len() <= MOST_MARKERS { &points } else { &[] });
        for &point in points.iter().filter(|_| series.is_ringed) {
            svg.marker(point, &polygon(24, 0.0, 10.0), "none", INK);
        }
    }
    for (style, name, [x, y]) in legend {
        curve(&mut svg, style, &[[x, y], [x + 56.0, y]], &[[x + 28.0, y]]);
        svg.text([x + 66.0, y], Anchor::Start, &name);
    }
    svg.finish()
}

fn staircase(start: [f64; 2], points: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let before = [&start].into_iter().chain(points);
    [start].into_iter().chain(before.zip(points).flat_map(|(before, &point)| [[point[0], before[1]], point])).collect()
}

fn curve(svg: &mut Svg, style: usize, points: &[[f64; 2]], marked: &[[f64; 2]]) {
    let (colour, (corners, turn)) = (COLOURS[style % COLOURS.len()], MARKERS[style % MARKERS.len()]);
    svg.line(points, colour, 1.8, DASHES[style % DASHES.len()]);
    let outline = polygon(corners, turn, if corners > 4 { 3.0 } else { 4.2 });
    for &point in marked {
        svg.marker(point, &outline, if style.is_multiple_of(2) { colour } else { "white" }, colour);
    }
}

/// The `corners` of a regular polygon round the origin. The first lies this share of a `turn` from the top.
fn polygon(corners: u8, turn: f64, radius: f64) -> Vec<[f64; 2]> {
    let angles = (0..corners).map(|corner| TAU * (turn + f64::from(corner) / f64::from(corners)));
    angles.map(|angle| [radius * angle.sin(), -radius * angle.cos()]).collect()
}
