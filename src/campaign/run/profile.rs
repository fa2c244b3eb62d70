//! `--profile`: where this sitting's time and trials went.

use std::time::{Duration, Instant};

use serde::Serialize;

use crate::engine::Usage;

/// A summary's `profile`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Profile {
    /// One after another, so they add up to the whole.
    pub stages: Vec<Stage>,
    /// Parts of those stages. Some overlap, since host and device work side by side.
    pub details: Vec<Stage>,
    pub shortcuts: Vec<Shortcut>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Stage {
    pub stage: &'static str,
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Shortcut {
    pub shortcut: &'static str,
    pub trials: u64,
    pub share: f64,
}

/// Fills in a [`Profile`] as the stages end.
pub struct Stopwatch {
    last: Instant,
    pub profile: Profile,
}

impl Stopwatch {
    pub fn new(started: Instant) -> Self {
        Self { last: started, profile: Profile::default() }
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
