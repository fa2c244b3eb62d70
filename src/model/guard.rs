//! Range guards: the bounds on an activation that the schemes `clip` and `range-check` enforce.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Guard {
    pub low: f32,
    pub high: f32,
    /// Whether the guard clips values to its bounds, after turning NaN into 0. Otherwise it changes no value.
    pub clips: bool,
    /// Whether a value outside the bounds, or NaN, raises the trial's alarm.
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
