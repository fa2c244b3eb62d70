//! Observers of the user's own.

use std::sync::{Mutex, PoisonError};

use super::scene::{Scene, Values, Version};
use crate::error::Result;
use crate::settings::ObserveSettings;
use crate::settings::Settings;
use crate::subject::InMemory;

/// Watches one tensor through a campaign, and works out something of your own from it.
///
/// After one [`reset`](Self::reset) it sees every trial once: a call of [`golden`](Self::golden), and right after it
/// one of [`faulty`](Self::faulty) for the same input. The order of the trials depends on the device, so a result
/// that depends on order should go by [`Observation::copy`] and [`Observation::input`].
pub trait Observer {
    /// What it finds.
    type Output;

    /// Forgets all that it has seen. It is called before each tensor's first trial, on a clone of its own.
    fn reset(&mut self);

    /// Sees the tensor as it is without faults.
    fn golden(&mut self, _seen: &Observation<'_>) {}

    /// Sees the tensor as it is in a faulty copy of the model.
    fn faulty(&mut self, seen: &Observation<'_>);

    /// What it has found since the last reset.
    fn result(&self) -> Self::Output;
}

/// One tensor in one trial.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Observation<'a> {
    /// The tensor's name.
    pub tensor: &'a str,
    /// Its shape for one input.
    pub shape: &'a [usize],
    /// Its values, row-major. Faulty ones may be NaN or infinite.
    pub values: &'a [f32],
    /// The number of the faulty copy, from 0: of its fault, or of its repeat at a bit error rate.
    pub copy: u64,
    /// The input's position in the data. A stored tensor that all inputs share is seen once in each copy, without one.
    pub input: Option<usize>,
}

/// What [`observe`] found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Observed<T> {
    /// Each watched tensor's name and its observer's result, in the order in which an inference meets them.
    pub tensors: Vec<(String, T)>,
    /// Reasons to doubt the results, which the command line would have printed.
    pub warnings: Vec<String>,
}

/// Runs the faults that `bitstorm observe` would, and shows each watched tensor to a clone of `observer`.
///
/// The settings are that command's flags. Those for its result files do nothing, since this writes and prints nothing.
///
/// # Errors
///
/// If a setting or a file is wrong, or the device fails.
pub fn observe<O: Observer + Clone>(settings: &Settings, observer: &O) -> Result<Observed<O::Output>> {
    let options = ObserveSettings { dry_run: false, ..settings.for_job()? };
    let heard = Mutex::new(Vec::new());
    let scene = Scene::load(options, InMemory::default(), &heard)?;
    let mut engine = scene.subject.engine(&heard)?;
    scene.subject.golden(engine.as_mut(), &heard)?;

    let mut observers = vec![observer.clone(); scene.watched.len()];
    observers.iter_mut().for_each(O::reset);
    // A stored tensor comes many times in a row, and is decoded for the first of them.
    let mut decoded: Option<(usize, Vec<f32>)> = None;
    let mut show = |Version { site: position, copy, input, values }: Version<'_>| {
        let (site, observer) = (&scene.watched[position], &mut observers[position]);
        let by_input = matches!(values, Values::Computed { .. }) || scene.reads(site) > 1;
        let input = by_input.then(|| scene.subject.dataset.positions[input]);
        let seen = Observation { tensor: &site.name, shape: &site.shape, values: &[], copy, input };
        match values {
            Values::Computed { golden, faulty } => {
                observer.golden(&Observation { values: golden, ..seen });
                observer.faulty(&Observation { values: faulty, ..seen });
            }
            Values::Stored { golden, changes } => {
                decoded.take_if(|(of, _)| *of != position);
                let (_, values) = decoded.get_or_insert_with(|| (position, golden.values()));
                observer.golden(&Observation { values, ..seen });
                changes.iter().for_each(|&(element, faulty)| values[element] = faulty);
                observer.faulty(&Observation { values, ..seen });
                changes.iter().for_each(|&(element, _)| values[element] = golden.value(element));
            }
        }
    };
    for (group, batches) in scene.copies.batches().into_iter().enumerate() {
        for (first, copies) in (0..batches).map(|batch| scene.copies.batch(group, batch)) {
            scene.compare(engine.as_mut(), first, &copies, Some(&mut show), &())?;
        }
    }
    Ok(Observed {
        tensors: scene
            .watched
            .into_iter()
            .zip(observers)
            .map(|(site, observer)| (site.name, observer.result()))
            .collect(),
        warnings: heard.into_inner().unwrap_or_else(PoisonError::into_inner),
    })
}
