//! Finds the screen's limits for each tensor, from the gradient or from a pilot, and keeps them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::mem::{Discriminant, discriminant};
use std::time::{Duration, Instant};

use super::answers::Answers;
use super::backend::Backend;
use super::gains;
use super::pilot::Pilot;
use crate::engine::{Screen, SettingUp, Watch, add_to};
use crate::error::{Error, Result};
use crate::fault::Place;
use crate::memory;
use crate::plan::Route;

#[derive(Default)]
pub struct Thresholds {
    pilot: Option<Pilot>,
    /// The limits from the gradient, for all stored tensors and for all activations, once the first of them is met.
    from_gradient: HashMap<Discriminant<Place>, gains::Limits>,
    /// For each tensor that has been met, the screen that its limits are for, and the limits if it has any.
    found: HashMap<Place, (Screen, Option<Vec<f32>>)>,
    /// The time spent on each way of finding limits.
    pub times: Vec<(&'static str, Duration)>,
}

impl Thresholds {
    /// The limits of `place`, for one input after another, and perhaps for one channel after another.
    pub fn of(&self, place: Place) -> Option<&[f32]> {
        self.found.get(&place)?.1.as_deref()
    }

    /// Finds the limits for the route's tensor, unless they are known.
    pub fn find(
        &mut self,
        backend: &mut dyn Backend,
        answers: &Answers,
        (route, screen): (&Route, &Screen),
        watch: &dyn Watch,
    ) -> Result<()> {
        let is_known = self.found.get(&route.place).is_some_and(|(known, _)| known == screen);
        let Some(injection) = route.injection.as_ref().filter(|_| !is_known) else { return Ok(()) };
        let mut limits =
            if screen.by_gradient { self.by_gradient(backend, answers, route.place, watch)? } else { None };
        if limits.is_none() {
            let started = Instant::now();
            let pilot = match &mut self.pilot {
                Some(pilot) => pilot,
                none => none.insert(Pilot::new(backend, answers, watch)?),
            };
            limits = pilot.limits(backend, answers, (route.place, injection, &route.plan), screen, watch)?;
            add_to(&mut self.times, "the screen's pilots, within the above", started.elapsed());
        }
        self.found.insert(route.place, (*screen, limits));
        Ok(())
    }

    fn by_gradient(
        &mut self,
        backend: &dyn Backend,
        answers: &Answers,
        place: Place,
        watch: &dyn Watch,
    ) -> Result<Option<Vec<f32>>> {
        if let Entry::Vacant(entry) = self.from_gradient.entry(discriminant(&place)) {
            let (started, watch) = (Instant::now(), SettingUp(watch));
            let limits = match gains::limits(answers, place, &|network, rows| backend.outputs(network, rows, &watch)) {
                // A gradient that is not finite, or that does not fit the device, leaves the work to the pilots.
                Err(Error::Invalid(_) | Error::OutOfMemory(_) | Error::OutOfDeviceMemory) => gains::Limits::new(),
                limits => limits?,
            };
            entry.insert(limits);
            memory::release_freed();
            add_to(&mut self.times, "the screen's backward pass", started.elapsed());
            // This report makes the time since the backward pass's last one count as set-up too.
            watch.advance(0)?;
        }
        Ok(self.from_gradient[&discriminant(&place)].get(&place).cloned())
    }
}
