//! Plots as SVG. None needs colour vision: lines differ in dash and marker too, and shades in lightness.

mod axis;
mod bars;
mod cells;
mod heat_map;
mod lines;
mod masks;
mod svg;

pub use axis::{Axis, Unit};
pub use bars::{Bar, bars, log_bars};
pub use cells::cell_maps;
pub use heat_map::{HeatRow, heat_map, predicted_heat_map};
pub use lines::{Point, Series, lines};
pub use masks::masks;
pub use svg::{MARK, Plot, scalable};
