//! The few shapes that the plots are drawn with.

use askama::filters::{Html, escape};

/// Every plot ends with this, so that a stale one can be told from a user's own file.
pub const MARK: &str = "<!-- bitstorm --></svg>\n";
pub const WIDTH: f64 = 760.0;
pub const INK: &str = "#1a1a1a";
pub const GRID: &str = "#dddddd";
/// The mean width of a letter, rounded up.
pub const LETTER: f64 = 6.8;
const LONGEST_LABEL: usize = 38;

#[derive(Clone, Copy)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

pub struct Svg(String);

impl Svg {
    pub fn new(height: f64, title: &str) -> Self {
        Self(format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {height:.0}\" width=\"{WIDTH}\" \
             height=\"{height:.0}\" role=\"img\" font-family=\"Helvetica, Arial, sans-serif\" font-size=\"12\" \
             fill=\"{INK}\"><title>{}</title><rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n",
            escaped(title)
        ))
    }

    /// `y` is the middle of the letters.
    pub fn text(&mut self, [x, y]: [f64; 2], anchor: Anchor, text: &str) {
        let (anchor, text) = (["start", "middle", "end"][anchor as usize], escaped(text));
        self.0 += &format!("<text x=\"{x:.1}\" y=\"{:.1}\" text-anchor=\"{anchor}\">{text}</text>\n", y + 4.0);
    }

    /// Reads upwards, centred on the point.
    pub fn upright_text(&mut self, [x, y]: [f64; 2], text: &str) {
        self.0 += &format!("<g transform=\"translate({x:.1} {y:.1}) rotate(-90)\">");
        self.text([0.0; 2], Anchor::Middle, text);
        self.0 += "</g>\n";
    }

    /// `dashes` is an SVG dash array, or `none`.
    pub fn line(&mut self, points: &[[f64; 2]], colour: &str, width: f64, dashes: &str) {
        self.0 += &format!(
            "<polyline points=\"{}\" fill=\"none\" stroke=\"{colour}\" stroke-width=\"{width}\" stroke-dasharray=\"{dashes}\"/>\n",
            coordinates(points)
        );
    }

    pub fn rule(&mut self, from: [f64; 2], to: [f64; 2], colour: &str) {
        self.line(&[from, to], colour, 1.0, "none");
    }

    pub fn polygon(&mut self, points: &[[f64; 2]], fill: &str, stroke: &str) {
        self.0 += &format!("<polygon points=\"{}\" fill=\"{fill}\" stroke=\"{stroke}\"/>\n", coordinates(points));
    }

    /// `tip` is shown under the pointer.
    pub fn rectangle(&mut self, [x, y]: [f64; 2], [width, height]: [f64; 2], fill: &str, tip: &str) {
        self.0 += &format!(
            "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\" fill=\"{fill}\" \
             stroke=\"{GRID}\" stroke-width=\"0.5\"><title>{}</title></rect>\n",
            escaped(tip)
        );
    }

    pub fn finish(self) -> String {
        self.0 + MARK
    }
}

fn coordinates(points: &[[f64; 2]]) -> String {
    points.iter().map(|[x, y]| format!("{x:.1},{y:.1}")).collect::<Vec<_>>().join(" ")
}

/// XML allows no control characters, not even escaped.
fn escaped(text: &str) -> String {
    let Ok(safe) = escape(
        text.replace(|letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}'), " "),
        Html,
    );
    safe.to_string()
}

/// A name that fits beside a plot. Long names differ most at their ends.
pub fn label(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    if letters.len() <= LONGEST_LABEL {
        return name.to_owned();
    }
    let (start, end) = (&letters[..LONGEST_LABEL / 3], &letters[letters.len() - 2 * LONGEST_LABEL / 3..]);
    start.iter().chain(&['…']).chain(end).collect()
}

/// Labels for the rows of a plot. The long names first lose the start and the end that they all share.
pub fn labels<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
    let is_long = |name: &&str| name.chars().count() > LONGEST_LABEL;
    let mut long = names.clone().filter(is_long);
    let first = long.next().unwrap_or_default();
    let others: Vec<&str> = long.filter(|name| *name != first).collect();
    let cuts = || first.match_indices(['/', '.']).map(|(at, _)| at).filter(|_| !others.is_empty());
    let start = cuts().map(|at| &first[..=at]).rfind(|start| others.iter().all(|name| name.starts_with(start)));
    let end = cuts().map(|at| &first[at..]).find(|end| others.iter().all(|name| name.ends_with(end)));
    let shorten = |name: &str| {
        let name = start.and_then(|start| name.strip_prefix(start)).map_or(name.to_owned(), |rest| format!("…{rest}"));
        label(&end.and_then(|end| name.strip_suffix(end)).map_or(name.clone(), |rest| format!("{rest}…")))
    };
    names.map(|name| if is_long(&name) { shorten(name) } else { name.to_owned() }).collect()
}

/// The room that `labels` need to the left of a plot.
pub fn margin(labels: &[String]) -> f64 {
    labels.iter().map(|label| label.chars().count()).max().unwrap_or(0).max(4) as f64 * LETTER + 14.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_keep_what_tells_them_apart() {
        let names =
            ["model/backbone/block_1/depthwise/Conv2D/kernel", "model/backbone/block_12/depthwise/Conv2D/kernel", "fc"];
        assert_eq!(labels(names.into_iter()), ["…block_1…", "…block_12…", "fc"]);
    }
}
