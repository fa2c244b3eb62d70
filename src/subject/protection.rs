//! Applies the scheme or the plan of `--protect` to a model.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::hashes::sha256_of;
use super::loading::Subject;
use super::models;
use super::parts::TensorScheme;
use crate::error::{Error, Result};
use crate::fault::Place;
use crate::fault::ber::{Exposure, Redraw};
use crate::fault::site::{self, Site};
use crate::fault::target::{Bits, Target};
use crate::model::Model;
use crate::monitor::Monitor;
use crate::protect::{Line, Memory, Plan, Scheme, inline_parity};
use crate::results::{PlanRow, ProtectionFacts};
use crate::settings::{Protect, ProtectSettings};
use crate::{limits, text};

impl Subject {
    /// Gives each tensor its scheme, and adds the codes to the stored tensors, which must already be in their number
    /// formats.
    pub(super) fn protect_memory(&mut self, options: &ProtectSettings, monitor: Option<&dyn Monitor>) -> Result<()> {
        let refuse = |cause: &str| Err(Error::Usage(cause.into()));
        let (name, all) = (|path: &Path| path.file_name().unwrap_or_default().display().to_string(), self.sites());
        let name = match &options.protect[..] {
            [] => return Ok(()),
            [Protect::Scheme(scheme)] => {
                let sites = protectable(all.clone(), options)?;
                self.assign(scheme, sites.iter().collect(), format!("--protect {scheme}: "), false)?;
                self.protection.scheme = Some(scheme.clone());
                scheme.to_string()
            }
            [Protect::Plan { path, text }] => {
                let bytes = text.as_ref().map_or_else(|| limits::read_file(path), |text| Ok(text.clone().into()))?;
                self.provenance.sha256.insert("plan".into(), sha256_of(&bytes));
                let plan = Plan::parse(path, &text::decode(path, &bytes)?)?;
                if plan.is_empty() {
                    self.warn_of_plan(format!("{}: it has no line, so it protects nothing", path.display()), monitor);
                }
                self.follow(&plan, &all, options, monitor)?;
                name(path)
            }
            [Protect::Auto] => {
                return refuse("--protect auto is for `bitstorm run`; here, give the plan.toml that it writes");
            }
            _ => return refuse("--protect takes one scheme here; `bitstorm run` and `bitstorm sweep` compare several"),
        };
        let schemes = &self.protection_setup.schemes;
        let sites = Vec::from_iter(all.iter().filter_map(|site| Some((site, &schemes.get(&site.name)?.scheme))));
        for (site, _) in sites.iter().filter(|(_, scheme)| scheme.has_inline_parity()) {
            let Place::Stored(id) = site.place else { continue };
            self.formats.original.get_or_insert_with(|| self.model.clone());
            let words = inline_parity::words(&self.model.tensors()[id.0]);
            match &mut self.model {
                Model::Network(network) => network.replace_words(id, &words),
                Model::Forest(forest) => forest.tensors[id.0].words = words,
            }
        }
        self.protection.memory = Arc::new(Memory::new(&sites, self.model.tensors()));
        self.protection_setup.cost = Some((0, ProtectionFacts { scheme: name, ..ProtectionFacts::default() }));
        Ok(())
    }

    /// Gives the tensors `all` their schemes by the lines of `plan`.
    fn follow(
        &mut self,
        plan: &Plan,
        all: &[Site],
        options: &ProtectSettings,
        monitor: Option<&dyn Monitor>,
    ) -> Result<()> {
        let allowed = HashSet::<Place>::from_iter(protectable(all.to_vec(), options)?.iter().map(|site| site.place));
        for (Line { place, scheme, .. }, mut sites) in plan.apply(all)? {
            if sites.is_empty() {
                self.warn_of_plan(
                    format!("{place}it has no effect, since earlier lines match all its tensors"),
                    monitor,
                );
            }
            sites.retain(|site| allowed.contains(&site.place));
            self.assign(scheme, sites, place.clone(), true)?;
        }
        let schemes = self.protection_setup.schemes.values();
        self.protection.scheme = Some(schemes.fold(Scheme::default(), |all, own| all.with(&own.scheme)));
        self.protection_setup.is_plan = true;
        Ok(())
    }

    fn warn_of_plan(&mut self, warning: String, monitor: Option<&dyn Monitor>) {
        monitor.inspect(|monitor| monitor.warn(&warning));
        self.provenance.warnings.push(warning);
    }

    /// Gives the codes of `scheme` to the stored tensors among `sites`, and its guards to the activations. Codes that
    /// fit none of the stored tensors are refused with a message that starts with `place`. A tensor that they do not
    /// fit is left unprotected, and is refused only once faults aim at it.
    fn assign(&mut self, scheme: &Scheme, sites: Vec<&Site>, place: String, is_plan: bool) -> Result<()> {
        let (mut refusals, mut fits_one) = (Vec::new(), false);
        for site in sites {
            let own = match site.place {
                Place::Stored(id) => {
                    let (tensor, valid) = (&self.model.tensors()[id.0], Bits::lowest(site.width));
                    let obstacle = match scheme.has_inline_parity().then(|| inline_parity::obstacle(tensor)) {
                        Some(Some(obstacle)) => Some(obstacle.to_owned()),
                        // One scheme for a whole model may name bits that only its widest words have.
                        _ => (is_plan && scheme.bits().0 & !valid.0 != 0).then(|| format!("has only the bits {valid}")),
                    };
                    let refusal = obstacle.map(|obstacle| {
                        let fix = if is_plan { "give it a line of its own before" } else { "see --protect-tensors" };
                        format!("{place}{} cannot apply to {}, which {obstacle}; {fix}", scheme.for_memory(), site.name)
                    });
                    fits_one |= refusal.is_none();
                    refusals.extend(refusal.clone());
                    TensorScheme {
                        scheme: if refusal.is_some() { Scheme::default() } else { scheme.for_memory() },
                        refusal,
                    }
                }
                _ if site.target == Some(Target::Activation) => {
                    TensorScheme { scheme: scheme.for_activations(), refusal: None }
                }
                _ => continue,
            };
            self.protection_setup.schemes.entry(site.name.clone()).or_insert(own);
        }
        refusals.into_iter().next().filter(|_| !fits_one).map_or(Ok(()), |refusal| Err(Error::Usage(refusal)))
    }

    /// The scheme of the tensor `site`, as far as it applies to that kind of tensor.
    pub(super) fn scheme_of(&self, site: &Site) -> Scheme {
        self.protection_setup.schemes.get(&site.name).map(|own| own.scheme.clone()).unwrap_or_default()
    }

    /// Refuses a scheme that cannot apply to the tensors `sites` that faults will hit, and records how many bits it
    /// adds to them.
    pub fn aim_protection(&mut self, sites: &[Site]) -> Result<()> {
        let (Some(scheme), memory) = (&self.protection.scheme, &self.protection.memory) else { return Ok(()) };
        let aimed_at = HashSet::<Place>::from_iter(sites.iter().map(|site| site.guards.unwrap_or(site.place)));
        let all = models::sites(&self.model);
        let is_aimed_at = |site: &Site| matches!(site.place, Place::Stored(_)) && aimed_at.contains(&site.place);
        let stored = Vec::from_iter(all.iter().filter(|site| is_aimed_at(site)));
        let refusal = stored.iter().find_map(|site| self.protection_setup.schemes.get(&site.name)?.refusal.clone());
        refusal.map_or(Ok(()), |refusal| Err(Error::Usage(refusal)))?;
        let extra_bits = |site: &Site| memory.checks(site.place).map(Site::open_bits).sum::<u64>();
        let valid = Bits::lowest(stored.iter().map(|site| site.width).max().unwrap_or(32));
        let cause = match () {
            // A plan is for the whole model, and a campaign may test any part of it.
            () if self.protection_setup.is_plan => None,
            () if scheme.bits().0 & !valid.0 != 0 => Some(format!("the words of these tensors have bits {valid}")),
            () if !scheme.has_codes() || stored.iter().any(|site| memory.covers(site.place)) => None,
            () if stored.is_empty() && sites.iter().any(|it| it.place.in_array().is_some()) => Some(
                "a code guards words in memory, and these faults are in the array's registers; use clip or range-check"
                    .into(),
            ),
            () if stored.is_empty() => {
                Some("it guards stored tensors, and these faults hit none; choose another --target or scheme".into())
            }
            () => Some("--protect-tensors leaves it none of the stored tensors that these faults hit".into()),
        };
        cause.map_or(Ok(()), |cause| Err(Error::Usage(format!("--protect {scheme}: {cause}"))))?;
        let row = |site: &Site| PlanRow {
            tensor: site.name.clone(),
            layer: site.layer.clone(),
            scheme: self.scheme_of(site).to_string(),
            bits: site.open_bits(),
            extra_bits: extra_bits(site),
        };
        let listed = all.iter().filter(|site| is_aimed_at(site) || self.scheme_of(site).has_guards());
        let plan = listed.filter(|_| self.protection_setup.is_plan).map(row).collect();
        if let Some((extra, facts)) = &mut self.protection_setup.cost {
            *extra = stored.iter().copied().map(extra_bits).sum();
            (facts.data_bits, facts.plan) = (stored.iter().copied().map(Site::open_bits).sum(), plan);
        }
        Ok(())
    }

    /// Refuses `--redraw read` in a tensor that has a code, since those flips happen on the device, where there is no
    /// decoder. It also refuses a bit error rate in an array.
    pub fn check_redraws<'a>(&self, exposures: impl IntoIterator<Item = &'a Exposure>) -> Result<()> {
        let cause = exposures.into_iter().find_map(|exposure| match exposure.place {
            Place::Array(_) => Some(
                "--systolic: a bit error rate is for words in memory, and faults in an array are run one at a time; \
                 use `bitstorm run`, or choose another --target",
            ),
            place => (exposure.redraw == Redraw::Read && self.protection.memory.covers(place)).then_some(
                "--redraw read: a code guards words as they lie in memory, so with --protect use --redraw repeat",
            ),
        });
        cause.map_or(Ok(()), |cause| Err(Error::Usage(cause.into())))
    }
}

/// The tensors among `sites` that `--protect-tensors` selects.
pub fn protectable(mut sites: Vec<Site>, options: &ProtectSettings) -> Result<Vec<Site>> {
    let patterns = site::rejoined("--protect-tensors", &options.protect_tensors, &sites)?;
    let matchers: Vec<_> = patterns.iter().map(|pattern| site::matcher(pattern)).collect();
    for (pattern, matches) in patterns.iter().zip(&matchers) {
        if !sites.iter().any(|site| site.is_called(matches)) {
            let cause = "no tensor has such a name (`bitstorm inspect` lists them)";
            return Err(Error::Usage(format!("--protect-tensors {pattern}: {cause}")));
        }
    }
    sites.retain(|site| matchers.is_empty() || matchers.iter().any(|matches| site.is_called(matches)));
    Ok(sites)
}
