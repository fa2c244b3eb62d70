//! The tensors that faults in a systolic array lie in, and which faults each can have.

use std::collections::BTreeSet;

use super::site::Site;
use super::target::Target;
use super::{ArrayPlace, Fault, FaultModel, Place};
use crate::error::{Error, Result};
use crate::limits::TRANSIENT_TERMS;
use crate::model::systolic::{Register, SystolicArray};
use crate::number::{Codec, Format, Meaning};

const TWO_KINDS: &str = "a stuck bit is permanent, and lies in array.input, array.weight or array.sum; a flip is \
                         transient, and lies in KERNEL.array.input, .weight or .sum";

/// The three tensors of permanent faults, and then each layer's three tensors of transient faults.
pub fn sites(array: &SystolicArray) -> Vec<Site> {
    let size = array.design.size;
    let permanent = array.layers.first().map(|layer| (None, layer, String::new(), vec![size.rows, size.columns]));
    let transient = (array.layers.iter().enumerate())
        .map(|(position, layer)| (Some(position), layer, format!("{}.", layer.name), layer.shape().to_vec()));
    let of_each_register = permanent.into_iter().chain(transient).map(|(position, layer, prefix, shape)| {
        Register::ALL.map(|register| {
            let (name, place) =
                (format!("{prefix}array.{}", register.name()), ArrayPlace { register, layer: position });
            let (width, meaning) = (layer.format(register).bits(), meaning(array, place));
            Site { meaning, ..Site::new(&name, Place::Array(place), Some(Target::Array), &shape, width) }
        })
    });
    of_each_register.flatten().collect()
}

/// What the words in a register stand for. Integers have another scale in each channel or layer that a cell works on,
/// and perhaps another zero point.
fn meaning(array: &SystolicArray, place: ArrayPlace) -> Meaning {
    let struck = array.layers.iter().enumerate().filter(|(position, _)| place.strikes(*position));
    let zero_points = struck.flat_map(|(_, layer)| match place.register {
        Register::Input => vec![layer.input.zero_point(0) as i32],
        Register::Weight => layer.channels.iter().map(|channel| channel.zero_point).collect(),
        Register::Sum => vec![0],
    });
    let (zero_points, format) = (BTreeSet::from_iter(zero_points), array.format(place.register));
    match format {
        Format::F32 | Format::F16 | Format::Bf16 => Codec::plain(format).into(),
        _ if zero_points.len() > 1 => Meaning::Unknown,
        _ => Meaning::OnlyZero(Codec { zero_points: Vec::from_iter(zero_points), ..Codec::plain(format) }.into()),
    }
}

impl ArrayPlace {
    pub fn is_transient(self) -> bool {
        self.layer.is_some()
    }

    /// Whether this tensor has faults of `model`. A flip is transient, a stuck bit permanent, and a replaced word either.
    pub fn can_have(self, model: FaultModel) -> bool {
        model.replaces_words() || self.is_transient() == (model == FaultModel::Flip)
    }

    /// The row and the column of the cell that the fault at `index` lies in.
    pub fn cell(self, array: &SystolicArray, index: u32) -> [usize; 2] {
        let (columns, layer) = (array.design.size.columns, self.layer.map(|layer| &array.layers[layer]));
        let permanent = [index as usize / columns, index as usize % columns];
        layer.map_or(permanent, |layer| array.design.cell(&layer.linear, layer.term(index)))
    }

    /// Where the fault at `index` lies, in words.
    pub fn describe(self, array: &SystolicArray, index: u32) -> String {
        let ([row, column], term) = (self.cell(array, index), self.layer.map(|layer| array.layers[layer].term(index)));
        let term = term.map(|[m, n, k]| format!(", at term {k} of pixel {m} in channel {n}")).unwrap_or_default();
        format!("the cell in row {row} and column {column}{term}")
    }
}

/// Drops the array's tensors that have no faults of `model` from the selected `sites`. Replaced words are permanent,
/// unless only tensors of transient faults are selected.
pub fn with_faults_of(mut sites: Vec<Site>, model: FaultModel) -> Result<Vec<Site>> {
    let hits_array = |sites: &[Site]| sites.iter().any(|site| site.place.in_array().is_some());
    let was_aimed_at = hits_array(&sites);
    sites.retain(|site| site.place.in_array().is_none_or(|place| place.can_have(model)));
    let is_transient = |site: &Site| site.place.in_array().map(ArrayPlace::is_transient);
    if sites.iter().any(|site| is_transient(site) == Some(false)) {
        sites.retain(|site| is_transient(site) != Some(true));
    }
    if was_aimed_at && !hits_array(&sites) {
        let cause = format!("--tensors leaves the array no faults of --fault {model}: {TWO_KINDS}");
        return Err(Error::Usage(cause));
    }
    match sites.iter().find(|site| site.elements() > TRANSIENT_TERMS) {
        Some(site) => Err(Error::Usage(format!(
            "{} has {} terms, and transient faults have a limit of {TRANSIENT_TERMS} in one layer; choose the other \
             layers with --tensors, or lower --input-shape",
            site.name,
            site.elements()
        ))),
        None => Ok(sites),
    }
}

/// Refuses a listed `fault` that the array's tensor `site` cannot have. Other tensors take any fault.
pub fn check_fault(site: &Site, fault: Fault) -> Result<(), String> {
    match site.place.in_array() {
        Some(place) if !place.can_have(FaultModel::of_listed(fault.kind)) => {
            Err(format!("{} cannot have the fault {}: {TWO_KINDS}", site.name, fault.kind.name()))
        }
        Some(_) if site.elements() > TRANSIENT_TERMS => {
            Err(format!("{} has more terms than the limit of {TRANSIENT_TERMS} for transient faults", site.name))
        }
        _ => Ok(()),
    }
}

/// Refuses faults in `sites` that occur together, if there are several and one is in the array.
pub fn check_together<'a>(mut sites: impl ExactSizeIterator<Item = &'a Site>) -> Result<(), String> {
    let are_several = sites.len() > 1;
    match sites.find(|site| are_several && site.place.in_array().is_some()) {
        Some(site) => Err(format!("a fault in {} is run alone, and cannot occur together with others", site.name)),
        None => Ok(()),
    }
}
