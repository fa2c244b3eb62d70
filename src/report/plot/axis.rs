//! Axes: their range, their ticks, and where a value falls.

use crate::report::format;

/// The most labelled ticks on a log axis.
const MOST_DECADES: f64 = 6.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Plain,
    /// Values are shares, and are shown as percentages.
    Percent,
    /// Values are positions, from 1.
    Rank,
}

#[derive(Clone, Debug)]
pub struct Axis {
    pub title: String,
    unit: Unit,
    is_log: bool,
    /// The ends of the axis and the step between ticks. On a log axis, all three are exponents of ten.
    low: f64,
    high: f64,
    step: f64,
}

impl Axis {
    /// A linear axis that includes zero and all `values`, extended to whole ticks.
    pub fn linear(title: &str, unit: Unit, values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extent(values.into_iter().chain([0.0]));
        let high = if high - low > 1e-300 { high } else { low + 1.0 };
        let rough = if unit == Unit::Rank { f64::max((high - low) / 5.0, 1.0) } else { (high - low) / 5.0 };
        let decade = 10_f64.powf(rough.log10().floor());
        let step = decade * [1.0, 2.0, 5.0].into_iter().find(|step| step * decade >= rough).unwrap_or(10.0);
        let (low, high) = ((low / step).floor() * step, (high / step - 1e-9).ceil() * step);
        Self { title: title.into(), unit, is_log: false, low, high, step }
    }

    /// A log axis of whole decades that includes all positive `values`.
    pub fn log(title: &str, unit: Unit, values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extent(values.into_iter().map(f64::log10));
        let (low, high) = if low <= high { ((low + 1e-9).floor(), (high - 1e-9).ceil()) } else { (-1.0, 0.0) };
        let step = ((high - low) / MOST_DECADES).ceil().max(1.0);
        let low = high - step * ((high - low) / step).ceil().max(1.0);
        Self { title: title.into(), unit, is_log: true, low, high, step }
    }

    /// Where `value` falls, from 0 to 1. `None` if the axis cannot show it, as a log axis cannot show zero.
    pub fn place(&self, value: f64) -> Option<f64> {
        let value = if self.is_log { value.log10() } else { value };
        value.is_finite().then(|| ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0))
    }

    /// Each tick's position along the axis, from 0 to 1, and its label.
    pub fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let steps = ((self.high - self.low) / self.step).round().clamp(1.0, 20.0) as u8;
        (0..=steps).map(move |tick| {
            let at = self.low + f64::from(tick) * self.step;
            let value = if self.is_log { 10_f64.powf(at) } else { at };
            let label = match self.unit {
                Unit::Percent => format!("{}%", format::number(100.0 * value)),
                Unit::Plain if self.is_log && at != 0.0 => format!("1e{at}"),
                Unit::Plain | Unit::Rank => format::number(value),
            };
            (f64::from(tick) / f64::from(steps), label)
        })
    }
}

fn extent(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let finite = values.filter(|value| value.is_finite());
    finite.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)))
}
