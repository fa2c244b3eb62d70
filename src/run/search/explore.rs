//! Runs the search's surveys, and keeps the best plan that any of them gives.
//!
//! `clip` and `inline-parity` change what a fault does, so plans with them need surveys of their own. A range check
//! changes no output, so every survey includes it, and its alarms are counted only for the plans that have it.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::choices::{Choice, Menu, Tensor, named};
use super::forecast::Forecaster;
use super::solve::{Problem, Solution};
use super::survey::Survey;
use crate::error::{Error, Result};
use crate::fault::Place;
use crate::fault::permutation::Dice;
use crate::fault::site::Site;
use crate::fault::target::Target;
use crate::monitor::{Monitor, Progress};
use crate::outcome::Prediction;
use crate::protect::{Plan, Scheme};
use crate::results::search::{PLAN, PlanSearch};
use crate::run::work::FaultWork;
use crate::settings::{Protect, RunSettings};
use crate::subject::{FaultPlan, InMemory, Subject, protectable};

/// Tensors by their names, each with its scheme.
pub type Lines = Vec<(String, Scheme)>;

/// Passes on progress and stops. The plan's own campaign gives the warnings, so the search does not repeat them.
struct Quiet<'a>(&'a dyn Monitor);

impl Monitor for Quiet<'_> {
    fn warn(&self, _message: &str) {}

    fn progress(&self, progress: Option<Progress>) {
        self.0.progress(progress);
    }

    fn stop_requested(&self) -> bool {
        self.0.stop_requested()
    }
}

pub struct Explorer<'a> {
    settings: &'a RunSettings,
    memory: InMemory<'a>,
    monitor: &'a dyn Monitor,
    menu: Menu,
    /// The tensors that may be protected, stored or computed.
    allowed: Vec<Site>,
    /// The unprotected model's answers, once they have been needed.
    golden: Option<Vec<Prediction>>,
    surveys: u64,
    faults: u64,
    best: Option<(Solution, Lines)>,
}

impl<'a> Explorer<'a> {
    /// Refuses `--schemes` that the model cannot have.
    pub fn new(settings: &'a RunSettings, memory: InMemory<'a>, monitor: &'a dyn Monitor) -> Result<Self> {
        let (bare, aim) = (with_plan(settings, &[]), |all: &[Site]| FaultPlan::aim(&settings.faults, all));
        let subject = Subject::load_for_dry_run(&bare.subject, memory, &aim, &Mutex::new(Vec::new()))?;
        let allowed = protectable(subject.sites(), &settings.subject.protection)?;
        let widest = allowed.iter().filter(|site| matches!(site.place, Place::Stored(_))).map(|site| site.width).max();
        let mut menu = Menu::new(settings);
        if !allowed.iter().any(|site| site.target == Some(Target::Activation)) {
            menu.schemes.retain(|scheme| !scheme.has_guards());
        }
        for scheme in &settings.schemes {
            let cause = match () {
                () if !menu.schemes.contains(scheme) => "the model or --protect-tensors has no activations to bound",
                () if u64::from(scheme.bits().0) >> widest.unwrap_or(32) != 0 => "no stored word has those bits",
                () if scheme.has_inline_parity() && scheme.for_memory() != named("inline-parity") => {
                    "the search puts no other code on top of inline-parity; give the two with a comma"
                }
                () => continue,
            };
            return Err(Error::Usage(format!("--schemes {scheme}: {cause}")));
        }
        Ok(Self { settings, memory, monitor, menu, allowed, golden: None, surveys: 0, faults: 0, best: None })
    }

    /// The lines of the best plan, and how the search came to it.
    pub fn run(mut self) -> Result<(Lines, PlanSearch)> {
        self.explore(Scheme::default())?;
        if self.menu.has(Scheme::clips) && !self.is_settled() {
            let clip = named("clip");
            match self.keeps_answers(&self.guard_lines(&clip))? {
                true => self.explore(clip)?,
                false => self.monitor.note("clip is left out of the search, since it changes a golden answer"),
            }
        }
        let (Solution { merit, tried, obstacles, .. }, lines) = self.best.expect("the first survey gives a plan");
        let schemes = self.menu.schemes.iter().map(Scheme::to_string).collect();
        Ok((lines, PlanSearch { found: merit.passes(), schemes, faults: self.faults, held_back_by: obstacles, tried }))
    }

    /// Whether a plan passes that no other can undercut.
    fn is_settled(&self) -> bool {
        self.best.as_ref().is_some_and(|(best, _)| best.merit.passes() && best.merit.extra_bits == 0)
    }

    fn may_check_ranges(&self) -> bool {
        self.menu.counts_alarms && self.menu.has(Scheme::checks_ranges)
    }

    /// Tries the plans whose activations have the guard `clip`, which may be `none`.
    fn explore(&mut self, clip: Scheme) -> Result<()> {
        let plain = self.survey(&clip, &[])?;
        self.weigh(&plain, &clip, &[]);
        if !self.menu.has(Scheme::has_inline_parity) || self.is_settled() {
            return Ok(());
        }
        let tensors = plain.tensors();
        let eligible = tensors.iter().filter(|tensor| tensor.takes_inline_parity && self.is_allowed(tensor));
        let mut eligible = Vec::from_iter(eligible.map(|tensor| tensor.site));
        // Wide words lose least with their lowest bit, so they are tried first, and large tensors before small ones.
        eligible.sort_by_key(|site| std::cmp::Reverse((site.width, site.elements())));
        let harmless =
            self.harmless(&clip, Vec::new(), &Vec::from_iter(eligible.iter().map(|site| site.name.clone())))?;
        if harmless.is_empty() {
            self.monitor.note(
                "inline-parity is left out of the search, since no tensor can have it and keep every golden answer",
            );
            return Ok(());
        }
        let inline = self.survey(&clip, &harmless)?;
        // A draft decides which tensors gain from the scheme. Their words change golden, so they get a survey of their own.
        let mut choices = self.choices(&tensors, false, &[]);
        for (own, tensor) in choices.iter_mut().zip(inline.tensors()).filter(|(_, it)| harmless.contains(&it.site.name))
        {
            own.push(tensor.with(named("inline-parity"), false));
        }
        let draft = self.solve(&plain, &tensors, choices).schemes;
        let gaining = tensors.iter().zip(draft).filter(|(_, scheme)| scheme.has_inline_parity());
        let gaining = Vec::from_iter(gaining.map(|(tensor, _)| tensor.site.name.clone()));
        if BTreeSet::from_iter(&gaining) == BTreeSet::from_iter(&harmless) {
            self.weigh(&inline, &clip, &harmless);
        } else if let gaining @ [_, ..] = &self.harmless(&clip, Vec::new(), &gaining)?[..] {
            let survey = self.survey(&clip, gaining)?;
            self.weigh(&survey, &clip, gaining);
        }
        Ok(())
    }

    fn is_allowed(&self, tensor: &Tensor<'_>) -> bool {
        matches!(tensor.site.place, Place::Stored(_)) && self.allowed.iter().any(|it| it.place == tensor.site.place)
    }

    /// Each tensor's choices. The tensors named in `inline` have `inline-parity` as their only choice.
    fn choices(&self, tensors: &[Tensor<'_>], checks_ranges: bool, inline: &[String]) -> Vec<Vec<Choice>> {
        let of_tensor = |tensor: &Tensor<'_>| {
            let schemes = match () {
                () if inline.contains(&tensor.site.name) => vec![named("inline-parity")],
                () if self.is_allowed(tensor) => self.menu.codes_for(tensor),
                () => vec![Scheme::default()],
            };
            schemes.into_iter().map(|scheme| tensor.with(scheme, checks_ranges)).collect()
        };
        tensors.iter().map(of_tensor).collect()
    }

    fn solve(&self, survey: &Survey, tensors: &[Tensor<'_>], choices: Vec<Vec<Choice>>) -> Solution {
        let forecaster = Forecaster::new(survey, self.settings);
        Problem { forecaster, tensors, choices, is_exact: survey.is_exhaustive }.solve()
    }

    /// Finds the best plan by `survey`, with and without a range check, and keeps it if it is the best so far. Of two
    /// equal plans the earlier is kept, since it has fewer guards.
    fn weigh(&mut self, survey: &Survey, clip: &Scheme, inline: &[String]) {
        let tensors = survey.tensors();
        for checks_ranges in [false, true].into_iter().take(1 + usize::from(self.may_check_ranges())) {
            let solution = self.solve(survey, &tensors, self.choices(&tensors, checks_ranges, inline));
            if self.best.as_ref().is_none_or(|(best, _)| solution.merit.beats(best.merit)) {
                let stored =
                    tensors.iter().zip(&solution.schemes).filter(|(it, _)| matches!(it.site.place, Place::Stored(_)));
                let mut lines: Lines = stored.map(|(it, scheme)| (it.site.name.clone(), scheme.clone())).collect();
                lines.extend(self.guard_lines(&with_range_check(clip, checks_ranges)));
                self.best = Some((solution, lines));
            }
        }
    }

    fn guard_lines(&self, guards: &Scheme) -> Lines {
        let activations =
            self.allowed.iter().filter(|site| site.target == Some(Target::Activation) && !guards.is_none());
        activations.map(|site| (site.name.clone(), guards.clone())).collect()
    }

    fn lines(&self, guards: &Scheme, inline: &[String]) -> Lines {
        inline.iter().map(|name| (name.clone(), named("inline-parity"))).chain(self.guard_lines(guards)).collect()
    }

    fn load(&self, lines: &[(String, Scheme)]) -> Result<(RunSettings, Subject)> {
        let settings = with_plan(self.settings, lines);
        let aim = |all: &[Site]| FaultPlan::aim(&settings.faults, all);
        let subject = Subject::load(&settings.subject, self.memory, &aim, &Quiet(self.monitor))?;
        Ok((settings, subject))
    }

    fn survey(&mut self, clip: &Scheme, inline: &[String]) -> Result<Survey> {
        let (mut settings, mut subject) =
            self.load(&self.lines(&with_range_check(clip, self.may_check_ranges()), inline))?;
        let plan = FaultPlan::new(&mut settings.faults, settings.subject.seed, &mut subject)?;
        let seed = Dice::new(settings.subject.seed, "search").roll(self.surveys, 1 << 56);
        let survey = Survey::run(&FaultWork::new(&subject, plan, settings), seed, &Quiet(self.monitor))?;
        (self.surveys, self.faults) = (self.surveys + 1, self.faults + survey.faults);
        Ok(survey)
    }

    /// Whether the model gives its unprotected golden answers under the plan with these `lines`.
    fn keeps_answers(&mut self, lines: &[(String, Scheme)]) -> Result<bool> {
        let answers = |subject: &Subject| Ok::<_, Error>(subject.engine(&Quiet(self.monitor))?.golden().to_vec());
        if self.golden.is_none() {
            self.golden = Some(answers(&self.load(&[])?.1)?);
        }
        let (_, subject) = self.load(lines)?;
        Ok(subject.are_same_answers(self.golden.as_deref().unwrap_or_default(), &answers(&subject)?))
    }

    /// Adds to the tensors `kept` those of `names` that can have `inline-parity` too without changing a golden answer.
    fn harmless(&mut self, clip: &Scheme, kept: Vec<String>, names: &[String]) -> Result<Vec<String>> {
        let all = [&kept, names].concat();
        if names.is_empty() || self.keeps_answers(&self.lines(clip, &all))? {
            return Ok(all);
        }
        let (first, second) = names.split_at(names.len() / 2);
        if first.is_empty() {
            return Ok(kept);
        }
        let kept = self.harmless(clip, kept, first)?;
        self.harmless(clip, kept, second)
    }
}

fn with_range_check(clip: &Scheme, checks_ranges: bool) -> Scheme {
    if checks_ranges { clip.clone().with(&named("range-check")) } else { clip.clone() }
}

/// The text of a plan with these `lines`.
pub fn text(lines: &[(String, Scheme)]) -> String {
    let lines = lines.iter().map(|(name, scheme)| Plan::line_for(name, &scheme.to_string()) + "\n");
    lines.reduce(|all, line| all + &line).unwrap_or_else(|| Plan::line_for("*", "none") + "\n")
}

/// `settings` with a plan of these `lines` in place of the search.
pub fn with_plan(settings: &RunSettings, lines: &[(String, Scheme)]) -> RunSettings {
    let mut planned = RunSettings { schemes: Vec::new(), ..settings.clone() };
    planned.subject.protection.protect = vec![Protect::Plan { path: PLAN.into(), text: Some(text(lines)) }];
    planned
}
