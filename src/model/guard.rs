//! Guards: the bounds that `clip` and `range-check` hold an activation to.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Guard {
    pub low: f32,
    pub high: f32,
    /// Whether it holds values to the bounds, NaN becoming 0 first. Otherwise it changes nothing.
    pub clips: bool,
    /// Whether a value that [`Self::offends`] raises the trial's alarm.
    pub alarms: bool,
}

impl Guard {
    #[inline(always)]
    pub fn offends(self, x: f32) -> bool {
        !((x >= self.low) & (x <= self.high))
    }

    #[inline(always)]
    pub fn apply(self, x: f32) -> f32 {
        // Plain comparisons, unlike `clamp` and `max`, become vector instructions.
        let number = if x.is_nan() { 0.0 } else { x };
        let above = if number < self.low { self.low } else { number };
        let within = if above > self.high { self.high } else { above };
        if self.clips { within } else { x }
    }
}
