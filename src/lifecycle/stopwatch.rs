//! `--profile`: where this invocation's time and trials went.

use std::time::{Duration, Instant};

use crate::engine::Usage;
use crate::results::{Shortcut, Stage, TimeProfile};

/// Fills in a [`TimeProfile`] as the stages end.
pub struct Stopwatch {
    last: Instant,
    pub profile: TimeProfile,
}

impl Stopwatch {
    pub fn new(started: Instant) -> Self {
        Self { last: started, profile: TimeProfile::default() }
    }

    pub fn end(&mut self, stage: &'static str) {
        let seconds = std::mem::replace(&mut self.last, Instant::now()).elapsed().as_secs_f64();
        self.profile.stages.push(Stage { stage, seconds });
    }

    pub fn detail(&mut self, stage: &'static str, time: Duration) {
        self.profile.details.push(Stage { stage, seconds: time.as_secs_f64() });
    }

    pub fn add_usage(&mut self, usage: Usage) {
        usage.stages.into_iter().for_each(|(stage, time)| self.detail(stage, time));
        let all = usage.shortcuts.iter().map(|(_, trials)| trials).sum::<u64>().max(1) as f64;
        let shortcut = |(shortcut, trials)| Shortcut { shortcut, trials, share: trials as f64 / all };
        self.profile.shortcuts.extend(usage.shortcuts.into_iter().map(shortcut));
    }
}
