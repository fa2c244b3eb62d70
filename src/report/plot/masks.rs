//! A segmentation's golden and faulty masks, side by side.

use super::svg::{Anchor, INK, Svg, WIDTH};

/// The colour of class 0, which is most often the background. Other classes cycle through `FILLS`, which differ in
/// lightness.
const BACKGROUND: &str = "#f0f0f0";
const FILLS: [&str; 7] = ["#0b4f8a", "#f8b96a", "#a32e17", "#8fd0c0", "#5a2d82", "#c9c22b", "#3f8a3a"];
const SIDE: f64 = 230.0;
const TOP: f64 = 22.0;

/// Draws both masks and their difference. A mask has a string for each row, of class numbers separated by spaces.
pub fn masks(golden: &[String], faulty: &[String]) -> String {
    let fill = |class: &str| class.parse::<usize>().ok().and_then(|class| class.checked_sub(1));
    let painted = |mask: &[String]| -> Vec<Vec<&str>> {
        let fill = |class| fill(class).map_or(BACKGROUND, |class| FILLS[class % FILLS.len()]);
        mask.iter().map(|row| row.split(' ').map(fill).collect()).collect()
    };
    let changed = |(was, is): (&String, &String)| {
        was.split(' ').zip(is.split(' ')).map(|(was, is)| if was == is { BACKGROUND } else { INK }).collect()
    };
    let changes = golden.iter().zip(faulty).map(changed).collect();
    let mut svg = Svg::new(TOP + SIDE, "The golden mask, the faulty one, and the pixels that differ");
    let panels = [("Golden", painted(golden)), ("Faulty", painted(faulty)), ("Changed", changes)];
    for ((title, fills), at) in panels.into_iter().zip(0..) {
        let x = f64::from(at) * (WIDTH - SIDE) / 2.0;
        svg.text([x + SIDE / 2.0, 8.0], Anchor::Middle, title);
        svg.picture([x, TOP], SIDE, &fills);
    }
    svg.finish()
}
