//! The faults that `corrupt` puts into a model's stored tensors, all at once.

use std::path::Path;

use super::listed::{is_chosen, open};
use crate::error::{Error, Result};
use crate::fault::ber::{Pass, Redraw};
use crate::fault::list::FaultList;
use crate::fault::site::Site;
use crate::fault::{Corruption, Fault, FaultModel, Mask, Place, masks_of};
use crate::settings::DamageSettings;

/// A tensor, and its masks with their elements, in rising order of element.
pub type Struck<'a> = (&'a Site, Vec<(u32, Mask)>);

/// Each of the tensors `all` that the `settings` put faults in.
pub fn masks<'a>(settings: &DamageSettings, all: &'a [Site]) -> Result<Vec<Struck<'a>>> {
    let (seed, fault) = (settings.seed, settings.fault.unwrap_or(FaultModel::Flip));
    let corruption = match (&settings.replay, &settings.fault_list, settings.ber) {
        (Some(address), ..) => {
            let faults = address.find(all, None, seed)?.into_iter().map(|(site, fault)| (site.place, fault));
            Corruption::Several(masks_of(&Vec::from_iter(faults)), None)
        }
        (_, Some(path), _) => Corruption::Several(masks_of(&listed(path, settings, all)?), None),
        (.., Some(ber)) => {
            let sites = settings.targets.select(all)?;
            let exposures = sites.iter().map(|site| site.exposure(Some(Redraw::Repeat))).collect();
            Corruption::Pass(Pass { exposures, ber, seed, repeat: 0, fault })
        }
        _ => return Err(Error::Usage("give the faults with --replay, --fault-list or --ber".into())),
    };
    let places = corruption.places();
    let struck = all.iter().filter(|site| places.iter().any(|(place, _)| *place == site.place));
    let with_masks = |site: &'a Site| match site.place {
        Place::Stored(_) => Ok((site, corruption.masks(site.place, 0))),
        _ => Err(Error::Usage(format!(
            "{} is computed for each input, so a stored model cannot hold a fault in it; `predict --replay` gives the \
             answers under such a fault",
            site.name
        ))),
    };
    struck.map(with_masks).collect()
}

/// The faults of the list at `path` that `--tensors` and `--bits` select, in its order.
fn listed(path: &Path, settings: &DamageSettings, all: &[Site]) -> Result<Vec<(Place, Fault)>> {
    let (tensors, sites) = (Vec::from_iter(all.iter().map(Site::addressable)), open(&settings.targets, all)?);
    let mut faults = Vec::new();
    for row in FaultList::open(path, &tensors, settings.seed)? {
        let (tensor, fault) = row?;
        faults.extend(is_chosen(path, &settings.targets, &sites[tensor], fault)?.then_some((all[tensor].place, fault)));
    }
    if faults.is_empty() { Err(Error::file(path, "--tensors and --bits leave none of its faults")) } else { Ok(faults) }
}
