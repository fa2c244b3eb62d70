//! The few shapes that the plots are drawn with.
//!
//! Horizontal positions are written as shares of the width, so a narrow screen squeezes a plot but not its text.

use std::collections::BTreeMap;

use askama::filters::{Html, escape};

/// Every plot ends with this, so that a stale one can be told from a user's own file.
pub const MARK: &str = "<!-- bitstorm --></svg>\n";
pub const WIDTH: f64 = 760.0;
pub const INK: &str = "#1a1a1a";
pub const GRID: &str = "#dddddd";
/// The most rows in one part of a plot. That many fit half a printed page, so that no page is left mostly blank.
pub const ROWS: usize = 16;

/// A plot as one or more SVG parts, and a note on how its labels were shortened.
pub struct Plot {
    pub parts: Vec<String>,
    pub note: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

pub struct Svg {
    text: String,
    height: f64,
}

impl Svg {
    pub fn new(height: f64, title: &str) -> Self {
        let text = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height:.0}\" role=\"img\" \
             font-family=\"Helvetica, Arial, sans-serif\" font-size=\"11.5\" fill=\"{INK}\"><title>{}</title>\
             <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
            escaped(title)
        );
        Self { text, height }
    }

    /// Draws `text`, centred vertically on `y`.
    pub fn text(&mut self, [x, y]: [f64; 2], anchor: Anchor, text: &str) {
        let (anchor, text) = (["start", "middle", "end"][anchor as usize], escaped(text));
        self.text += &format!("<text x=\"{}\" y=\"{:.1}\" text-anchor=\"{anchor}\">{text}</text>\n", share(x), y + 4.0);
    }

    /// Draws a line through `points`. `dashes` is an SVG dash array, or `none`.
    pub fn line(&mut self, points: &[[f64; 2]], colour: &str, width: f64, dashes: &str) {
        self.text += &format!(
            "<svg viewBox=\"0 0 {WIDTH} {:.0}\" preserveAspectRatio=\"none\"><polyline points=\"{}\" fill=\"none\" \
             stroke=\"{colour}\" stroke-width=\"{width}\" stroke-dasharray=\"{dashes}\" \
             vector-effect=\"non-scaling-stroke\"/></svg>\n",
            self.height,
            coordinates(points)
        );
    }

    pub fn rule(&mut self, [x1, y1]: [f64; 2], [x2, y2]: [f64; 2], colour: &str) {
        let [x1, x2] = [x1, x2].map(share);
        self.text += &format!("<line x1=\"{x1}\" y1=\"{y1:.1}\" x2=\"{x2}\" y2=\"{y2:.1}\" stroke=\"{colour}\"/>\n");
    }

    /// Draws a marker that keeps its size when the plot is squeezed. Its `outline` is relative to the point.
    pub fn marker(&mut self, [x, y]: [f64; 2], outline: &[[f64; 2]], fill: &str, stroke: &str) {
        self.text += &format!(
            "<svg x=\"{}\" y=\"{y:.1}\" overflow=\"visible\"><polygon points=\"{}\" fill=\"{fill}\" stroke=\"{stroke}\"/></svg>\n",
            share(x),
            coordinates(outline)
        );
    }

    /// Draws a rectangle with the tooltip `tip`.
    pub fn rectangle(&mut self, [x, y]: [f64; 2], [width, height]: [f64; 2], fill: &str, tip: &str) {
        self.text += &format!(
            "<rect x=\"{}\" y=\"{y:.1}\" width=\"{}\" height=\"{height:.1}\" fill=\"{fill}\" stroke=\"{GRID}\" \
             stroke-width=\"0.5\"><title>{}</title></rect>\n",
            share(x),
            share(width),
            escaped(tip)
        );
    }

    /// Draws rows of pixels, each given by its fill colour, as large as fits a square with this `side`.
    pub fn picture(&mut self, [x, y]: [f64; 2], side: f64, rows: &[Vec<&str>]) {
        self.text += &format!(
            "<svg x=\"{}\" y=\"{y:.1}\" width=\"{}\" height=\"{side:.1}\" viewBox=\"0 0 {} {}\" \
             preserveAspectRatio=\"xMidYMin\" shape-rendering=\"crispEdges\">",
            share(x),
            share(side),
            rows.first().map_or(0, Vec::len),
            rows.len()
        );
        let mut paths = BTreeMap::<&str, String>::new();
        for (row, fills) in rows.iter().enumerate() {
            let mut column = 0;
            for run in fills.chunk_by(|a, b| a == b) {
                *paths.entry(run[0]).or_default() += &format!("M{column} {row}.5h{}", run.len());
                column += run.len();
            }
        }
        self.text.extend(paths.iter().map(|(fill, path)| format!("<path stroke=\"{fill}\" d=\"{path}\"/>")));
        self.text += "</svg>\n";
    }

    pub fn finish(self) -> String {
        self.text + MARK
    }
}

fn coordinates(points: &[[f64; 2]]) -> String {
    points.iter().map(|[x, y]| format!("{x:.1},{y:.1}")).collect::<Vec<_>>().join(" ")
}

/// Escapes `text` for XML. Control characters become spaces, since XML does not allow them even when escaped.
fn escaped(text: &str) -> String {
    let Ok(safe) = escape(
        text.replace(|letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}'), " "),
        Html,
    );
    safe.to_string()
}

/// `svg` with a `viewBox`, so that a document can scale it as a standalone file.
pub fn scalable(svg: &str) -> String {
    let height = svg.split("height=\"").nth(1).and_then(|rest| rest.split('"').next()).unwrap_or_default();
    svg.replacen(" width=", &format!(" viewBox=\"0 0 {WIDTH} {height}\" width="), 1)
}

/// A horizontal position or length, as a percentage of the plot's width.
fn share(x: f64) -> String {
    format!("{:.2}%", 100.0 * x / WIDTH)
}
