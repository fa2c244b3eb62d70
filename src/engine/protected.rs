//! An engine behind a memory's decoders. The host decodes each fault, and the engine inside runs what is left.

use std::sync::Arc;

use rayon::prelude::*;

use super::mixed::Mix;
use super::ready::Ready;
use super::{Counts, Engine, Faults, Request, Sighting, Sink, SortAhead, Usage, Watch};
use crate::error::Result;
use crate::fault::{Corruption, Fault, Place};
use crate::outcome::{Prediction, Tally};
use crate::protect::{Memory, Reading, Scheme};

/// The approximate limit on the flips that are decoded ahead of the device.
const MOST_FLIPS: f64 = 2e6;

/// The protection scheme and its codes, which turn a campaign's faults into the masks that the model computes with.
#[derive(Clone, Debug, Default)]
pub struct Protection {
    /// The protection scheme, or all of a plan's together. `None` without `--protect`, when alarms are not counted.
    pub scheme: Option<Scheme>,
    pub memory: Arc<Memory>,
}

impl Protection {
    /// Adds the decoders' `alarm` to the counts of some trials, which must all have raised it or all not.
    fn count_alarm(&self, tally: &mut Tally, alarm: bool) {
        if self.scheme.as_ref().is_some_and(|scheme| alarm || !scheme.checks_ranges()) {
            *tally = tally.with_alarm(alarm);
        }
    }
}

/// What the decoders leave of some single faults: of the faults that raise no alarm, and of those that raise one.
type Decoded = [Mix; 2];

fn decode(memory: &Memory, place: Place, faults: &[Fault]) -> Decoded {
    let mut by_alarm = [Mix::new(place), Mix::new(place)];
    for (position, &fault) in faults.iter().enumerate() {
        let Reading { left, alarm, .. } = memory.read(&Corruption::Fault(place, fault));
        by_alarm[usize::from(alarm)].push(position, left);
    }
    by_alarm
}

pub struct Protected {
    engine: Box<dyn Engine>,
    protection: Protection,
    decoded_ahead: Arc<Ready<(Place, Decoded)>>,
}

impl Protected {
    pub fn new(engine: Box<dyn Engine>, protection: Protection) -> Self {
        Self { engine, protection, decoded_ahead: Arc::default() }
    }

    fn single_faults(
        &mut self,
        place: Place,
        faults: &[Fault],
        request: &Request<'_>,
        watch: &dyn Watch,
    ) -> Result<Counts> {
        let ahead = self.decoded_ahead.take(faults).filter(|(own, _)| *own == place);
        let decoded = ahead.map_or_else(|| decode(&self.protection.memory, place, faults), |(_, decoded)| decoded);
        let mut all = Counts::unfilled(faults.len());
        for (mix, alarm) in decoded.iter().zip([false, true]) {
            mix.run(self.engine.as_mut(), request, watch, |positions, mut part| {
                part.change_tallies(|tally| self.protection.count_alarm(tally, alarm));
                all.absorb(positions, part);
            })?;
        }
        Ok(all)
    }

    fn copies(&mut self, mut request: Request<'_>, watch: &dyn Watch) -> Result<Counts> {
        let (copies, mut sink) = (request.as_copies(), request.sink.take());
        let (mut all, mut first) = (Counts::unfilled(copies.len()), 0);
        while first < copies.len() {
            // Observers sum floats, so their results depend on how the copies are grouped. The group's size must
            // therefore not change while values are observed.
            let count = if request.observed.is_empty() { copies_at_once(&copies[first..]) } else { copies.len() };
            let memory = &self.protection.memory;
            let readings: Vec<Reading> = copies[first..][..count].par_iter().map(|copy| memory.read(copy)).collect();
            // A tally by input mixes the trials of all copies. So if inputs are counted, copies that raised an alarm
            // run separately from the others.
            let mut parts: [(Vec<usize>, Vec<Reading>); 2] = Default::default();
            for (position, reading) in (first..).zip(readings) {
                parts[usize::from(request.by_input && reading.alarm)].extend([(position, reading)]);
            }
            for (positions, readings) in parts.into_iter().filter(|(positions, _)| !positions.is_empty()) {
                let mut renumbering = sink.as_mut().map(|sink| {
                    let positions = &positions;
                    move |seen: Sighting<'_>| sink(Sighting { copy: positions[seen.copy], ..seen })
                });
                let sink = renumbering.as_mut().map(|sink| sink as Sink<'_>);
                let part = self.run_readings(readings, &request, sink, watch)?;
                all.absorb(&positions, part);
            }
            first += count;
        }
        Ok(all)
    }

    /// Runs what the decoders left of some copies, and adds the decoders' findings. If `request` counts by input, all
    /// of the `readings` must have an alarm, or none.
    fn run_readings(
        &mut self,
        mut readings: Vec<Reading>,
        request: &Request<'_>,
        mut sink: Option<Sink<'_>>,
        watch: &dyn Watch,
    ) -> Result<Counts> {
        let left = readings.iter_mut().map(|reading| std::mem::replace(&mut reading.left, Corruption::None));
        let left: Vec<Corruption> = left.collect();
        let sink = sink.as_mut().map(|sink| sink as Sink<'_>);
        let counts = self.engine.run(Request { sink, ..request.with_faults(Faults::Copies(&left)) }, watch)?;
        let (mut copies, Counts { mut by_input, comparisons, .. }) = (counts.by_copy(), counts);
        by_input.iter_mut().for_each(|tally| self.protection.count_alarm(tally, readings[0].alarm));
        for (copy, Reading { alarm, words, flips: [before, after], .. }) in copies.iter_mut().zip(readings) {
            self.protection.count_alarm(&mut copy.tally, alarm);
            (copy.words, copy.flips) = (words, (copy.flips + before).saturating_sub(after));
        }
        Ok(Counts::of_copies(copies, by_input).with_comparisons(comparisons))
    }
}

/// How many of the first `copies` are decoded together.
fn copies_at_once(copies: &[Corruption]) -> usize {
    let flips = copies.iter().map(|copy| copy.pass().map_or(1.0, |pass| pass.expected_flips()));
    let before = flips.scan(0.0, |sum, flips| Some(std::mem::replace(sum, *sum + flips)));
    before.take_while(|&before| before < MOST_FLIPS).count()
}

impl Engine for Protected {
    fn golden(&self) -> &[Prediction] {
        self.engine.golden()
    }

    fn run(&mut self, request: Request<'_>, watch: &dyn Watch) -> Result<Counts> {
        let single = request.single_faults();
        if request.is_decoded || single.is_some_and(|(place, _)| !self.protection.memory.covers(place)) {
            let mut counts = self.engine.run(request, watch)?;
            counts.change_tallies(|tally| self.protection.count_alarm(tally, false));
            return Ok(counts);
        }
        match single {
            Some((place, faults)) => self.single_faults(place, faults, &request, watch),
            None => self.copies(request, watch),
        }
    }

    fn sorter(&mut self, place: Place) -> Option<SortAhead> {
        let sort = self.engine.sorter(place)?;
        if !self.protection.memory.covers(place) {
            return Some(sort);
        }
        let (memory, ready) = (self.protection.memory.clone(), self.decoded_ahead.clone());
        Some(Box::new(move |faults| {
            let decoded = decode(&memory, place, faults);
            decoded.iter().map(Mix::single_faults).filter(|left| !left.is_empty()).for_each(&sort);
            ready.put(faults, (place, decoded));
        }))
    }

    fn usage(&self) -> Usage {
        self.engine.usage()
    }
}
