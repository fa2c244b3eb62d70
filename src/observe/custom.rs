//! The library's interface for observers that users write.

use std::sync::{Mutex, PoisonError};

use super::scene::{Scene, Values, Version};
use crate::error::Result;
use crate::settings::ObserveSettings;
use crate::settings::Settings;
use crate::subject::InMemory;

/// Watches one tensor through a campaign, and computes a result of your choice from its values.
///
/// After one [`reset`](Self::reset), an observer sees every trial once: a call of [`golden`](Self::golden), and right
/// after it a call of [`faulty`](Self::faulty) for the same input. The order of the trials depends on the device, so a
/// result that depends on order should use [`Observation::copy`] and [`Observation::input`].
pub trait Observer {
    /// The type of the observer's result.
    type Output;

    /// Clears the observer's state. Each watched tensor gets its own clone of the observer, which is reset before its
    /// first trial.
    fn reset(&mut self);

    /// Sees the tensor as it is without faults.
    fn golden(&mut self, _seen: &Observation<'_>) {}

    /// Sees the tensor as it is in a faulty copy of the model.
    fn faulty(&mut self, seen: &Observation<'_>);

    /// The result over all trials since the last reset.
    fn result(&self) -> Self::Output;
}

/// One tensor in one trial.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Observation<'a> {
    /// The tensor's name.
    pub tensor: &'a str,
    /// The tensor's shape for one input.
    pub shape: &'a [usize],
    /// The tensor's values, row-major. Faulty values may be NaN or infinite.
    pub values: &'a [f32],
    /// The number of the faulty copy of the model, from 0. There is a copy for each fault, or for each repeat at a bit
    /// error rate.
    pub copy: u64,
    /// The input's position in the data. It is `None` for a stored tensor that all inputs share, which is seen once in
    /// each copy.
    pub input: Option<usize>,
}

/// What [`observe`] found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Observed<T> {
    /// Each watched tensor's name and its observer's result, in the order in which an inference uses the tensors.
    pub tensors: Vec<(String, T)>,
    /// Reasons to doubt the results, which the command line would have printed.
    pub warnings: Vec<String>,
}

/// Runs the faults that `bitstorm observe` would, and shows each watched tensor to a clone of `observer`.
///
/// The settings are the flags of `bitstorm observe`. Settings for result files have no effect, since this function
/// writes and prints nothing.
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
    // A stored tensor is shown many times in a row, so its decoded values are cached.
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
