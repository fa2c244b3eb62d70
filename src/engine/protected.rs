//! An engine behind a memory's decoders. It also knows strike groups, so the engine inside meets neither.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::{CopyTally, Engine, FaultTallies, Observations, Screen, Sighting, Uncounted, Usage, Watch};
use crate::error::Result;
use crate::fault::{Corruption, Fault, FaultKind, Place};
use crate::model::network::ValueId;
use crate::outcome::{Prediction, Tally};
use crate::protect::{Memory, Reading, Scheme};

/// About the most flips that are decoded ahead of the device.
const MOST_FLIPS: f64 = 2e6;

/// All that stands between a campaign's faults and the masks that the model computes with.
#[derive(Clone, Debug, Default)]
pub struct Protection {
    /// `None` without `--protect`, when alarms are not counted.
    pub scheme: Option<Scheme>,
    pub memory: Arc<Memory>,
    /// The members of each [`FaultKind::Group`].
    pub strike_groups: Arc<[Vec<(Place, Fault)>]>,
}

impl Protection {
    pub fn read(&self, corruption: &Corruption) -> Reading {
        match corruption {
            Corruption::Fault(_, Fault { kind: FaultKind::Group(group), .. }) => {
                match self.strike_groups[*group as usize][..] {
                    [(place, fault)] => self.memory.read(&Corruption::Fault(place, fault)),
                    ref faults => self.memory.read_together(faults),
                }
            }
            _ => self.memory.read(corruption),
        }
    }

    /// Completes the alarms of trials that all had a decoder's `alarm`, or all had none.
    fn count_alarms(&self, tally: &mut Tally, alarm: bool) {
        if self.scheme.as_ref().is_some_and(|scheme| alarm || !scheme.checks_ranges()) {
            *tally = tally.with_alarm(alarm);
        }
    }
}

pub struct Protected {
    pub engine: Box<dyn Engine>,
    /// Runs the strikes in several words, where the engine cannot count them input by input.
    pub stand_in: Option<Box<dyn Engine>>,
    pub protection: Protection,
}

/// Some of a call's faults that are run alike, each with its position in the call.
#[derive(Default)]
struct Sorted {
    corrected: Vec<usize>,
    single: (Vec<usize>, Vec<Fault>),
    several: (Vec<usize>, Vec<Corruption>),
}

impl Protected {
    /// Runs what the decoders leave of `faults` on `inputs`. Those that stay in one word are left to `run`.
    fn faults(
        &mut self,
        (place, faults): (Place, &[Fault]),
        inputs: Range<usize>,
        is_screened: bool,
        watch: &dyn Watch,
        run: impl Fn(&mut dyn Engine, &[Fault]) -> Result<FaultTallies>,
    ) -> Result<FaultTallies> {
        let protection = self.protection.clone();
        let readings = faults.iter().map(|&fault| protection.read(&Corruption::Fault(place, fault)));
        self.decoded(readings.map(|reading| (reading.left, reading.alarm)), inputs, is_screened, watch, run)
    }

    /// Runs each corruption of `readings`, which comes with whether a decoder raised its alarm.
    fn decoded(
        &mut self,
        readings: impl ExactSizeIterator<Item = (Corruption, bool)>,
        inputs: Range<usize>,
        is_screened: bool,
        watch: &dyn Watch,
        run: impl Fn(&mut dyn Engine, &[Fault]) -> Result<FaultTallies>,
    ) -> Result<FaultTallies> {
        let (count, mut by_alarm): (_, [Sorted; 2]) = (readings.len(), Default::default());
        for (position, (left, alarm)) in readings.enumerate() {
            let Sorted { corrected, single, several } = &mut by_alarm[usize::from(alarm)];
            match left {
                Corruption::None => corrected.push(position),
                Corruption::Fault(_, fault) => single.extend([(position, fault)]),
                left => several.extend([(position, left)]),
            }
        }
        let zeros = |count| vec![Tally::default(); count];
        let mut all = FaultTallies { by_fault: zeros(count), by_input: zeros(inputs.len()) };
        for (Sorted { corrected, single, several }, alarm) in by_alarm.into_iter().zip([false, true]) {
            let mut parts = Vec::new();
            if !corrected.is_empty() {
                let (faults, inputs) = (corrected.len(), inputs.len());
                watch.advance((faults * inputs) as u64)?;
                let by_fault = vec![Tally::all_masked(inputs as u64); faults];
                parts.push((
                    FaultTallies { by_fault, by_input: vec![Tally::all_masked(faults as u64); inputs] },
                    corrected,
                ));
            }
            if !single.0.is_empty() {
                parts.push((run(self.engine.as_mut(), &single.1)?, single.0));
            }
            if !several.0.is_empty() {
                let mut part = self.several(&several.1, inputs.clone(), watch)?;
                let tallies = part.by_fault.iter_mut().chain(&mut part.by_input);
                tallies.filter(|_| is_screened).for_each(|tally| tally.run_in_full = tally.trials());
                parts.push((part, several.0));
            }
            for (mut part, positions) in parts {
                let tallies = part.by_fault.iter_mut().chain(&mut part.by_input);
                tallies.for_each(|tally| self.protection.count_alarms(tally, alarm));
                positions.into_iter().zip(part.by_fault).for_each(|(at, tally)| all.by_fault[at] = tally);
                all.by_input.iter_mut().zip(part.by_input).for_each(|(total, tally)| *total += tally);
            }
        }
        Ok(all)
    }

    fn several(&mut self, strikes: &[Corruption], inputs: Range<usize>, watch: &dyn Watch) -> Result<FaultTallies> {
        let engine = self.stand_in.as_mut().unwrap_or(&mut self.engine);
        if inputs.len() == engine.golden().len() {
            return engine.run_strikes(strikes, watch);
        }
        let mut tallies = FaultTallies { by_fault: Vec::new(), by_input: vec![Tally::default(); inputs.len()] };
        for strike in strikes.chunks(1) {
            let trials = &engine.run_strikes(strike, &Uncounted(watch))?.by_input[inputs.clone()];
            tallies.by_fault.push(trials.iter().copied().sum());
            tallies.by_input.iter_mut().zip(trials).for_each(|(total, &trial)| *total += trial);
            watch.advance(trials.len() as u64)?;
        }
        Ok(tallies)
    }

    /// Gives `run` what the decoders leave of `copies`, and adds their findings to its tallies.
    fn copies(
        &mut self,
        copies: &[Corruption],
        run: impl FnOnce(&mut dyn Engine, &[Corruption]) -> Result<Vec<CopyTally>>,
    ) -> Result<Vec<CopyTally>> {
        let protection = &self.protection;
        let mut readings: Vec<Reading> = copies.par_iter().map(|copy| protection.read(copy)).collect();
        let left = readings.iter_mut().map(|reading| std::mem::replace(&mut reading.left, Corruption::None));
        let mut tallies = run(self.engine.as_mut(), &left.collect::<Vec<_>>())?;
        for (copy, Reading { alarm, words, flips: [before, after], .. }) in tallies.iter_mut().zip(readings) {
            protection.count_alarms(&mut copy.tally, alarm);
            (copy.words, copy.flips) = (words, (copy.flips + before).saturating_sub(after));
        }
        Ok(tallies)
    }
}

impl Engine for Protected {
    fn golden(&self) -> &[Prediction] {
        self.engine.golden()
    }

    fn run_faults(&mut self, place: Place, faults: &[Fault], watch: &dyn Watch) -> Result<FaultTallies> {
        let all = 0..self.golden().len();
        self.faults((place, faults), all, false, watch, |engine, left| engine.run_faults(place, left, watch))
    }

    fn screen_faults(
        &mut self,
        place: Place,
        faults: &[Fault],
        screen: &Screen,
        watch: &dyn Watch,
    ) -> Result<FaultTallies> {
        let all = 0..self.golden().len();
        self.faults((place, faults), all, true, watch, |engine, left| engine.screen_faults(place, left, screen, watch))
    }

    fn run_faults_on(
        &mut self,
        place: Place,
        faults: &[Fault],
        inputs: Range<usize>,
        screen: Option<&Screen>,
        watch: &dyn Watch,
    ) -> Result<FaultTallies> {
        let run =
            |engine: &mut dyn Engine, left: &[Fault]| engine.run_faults_on(place, left, inputs.clone(), screen, watch);
        self.faults((place, faults), inputs.clone(), screen.is_some(), watch, run)
    }

    /// The `strikes` are what the decoders have left, so only a range check can raise an alarm.
    fn run_strikes(&mut self, strikes: &[Corruption], watch: &dyn Watch) -> Result<FaultTallies> {
        let place = strikes.iter().flat_map(Corruption::places).next().map_or(Place::Value(ValueId(0)), |it| it.0);
        let readings = strikes.iter().map(|strike| match strike {
            Corruption::Fault(own, fault) if *own != place => {
                (Corruption::Several([(*own, vec![(fault.index, fault.mask())])].into(), None), false)
            }
            _ => (strike.clone(), false),
        });
        let all = 0..self.golden().len();
        self.decoded(readings, all, false, watch, |engine, left| engine.run_faults(place, left, watch))
    }

    fn run_copies(&mut self, copies: &[Corruption], watch: &dyn Watch) -> Result<Vec<CopyTally>> {
        let (mut tallies, mut rest) = (Vec::new(), copies);
        while !rest.is_empty() {
            let flips = rest.iter().map(|copy| copy.pass().map_or(1.0, |pass| pass.expected_flips()));
            let before = flips.scan(0.0, |sum, flips| Some(std::mem::replace(sum, *sum + flips)));
            let round;
            (round, rest) = rest.split_at(before.take_while(|&before| before < MOST_FLIPS).count());
            tallies.extend(self.copies(round, |engine, left| engine.run_copies(left, watch))?);
        }
        Ok(tallies)
    }

    fn observe(
        &mut self,
        copies: &[Corruption],
        values: &[ValueId],
        sink: Option<&mut dyn FnMut(Sighting<'_>)>,
        watch: &dyn Watch,
    ) -> Result<Observations> {
        let mut comparisons = Vec::new();
        let copies = self.copies(copies, |engine, left| {
            let seen = engine.observe(left, values, sink, watch)?;
            comparisons = seen.comparisons;
            Ok(seen.copies)
        })?;
        Ok(Observations { comparisons, copies })
    }

    fn usage(&self) -> Usage {
        self.engine.usage()
    }
}
