//! The faults of one site, as a campaign runs them.

use super::loading::Subject;
use crate::fault::sampling::Draws;
use crate::fault::site::Site;
use crate::fault::{Fault, FaultKind, Place};
use crate::model::Model;
use crate::outcome::Tally;
use crate::results::fault_table::FaultRow;
use crate::results::{GroupRow, StrikeGroup};

pub struct FaultGroup {
    pub site: Site,
    pub draws: Draws,
    /// Each draw's position in the fault list. Empty without one.
    pub list_positions: Vec<u64>,
}

impl FaultGroup {
    /// The row of `fault`, which is draw number `draw`.
    pub fn row(&self, model: &Model, draw: u64, fault: Fault, tally: Tally) -> FaultRow {
        let list_position = self.list_positions.get(draw as usize).copied().unwrap_or(0);
        FaultRow { fault, tally, values: values(model, self.site.place, fault), list_position }
    }
}

/// The golden value that `fault` hits and the faulty one, before any decoder. Activations and check bits have none.
fn values(model: &Model, place: Place, fault: Fault) -> Option<[f32; 2]> {
    let Place::Stored(id) = place else { return None };
    let (tensor, index) = (model.tensors().get(id.0)?, fault.index as usize);
    let word = tensor.words.get(index);
    Some([word, fault.mask().apply(word)].map(|word| tensor.codec.decode(index, word)))
}

/// Rows that strike together, each with its site and its position in the list.
pub struct Together {
    pub label: String,
    pub rows: Vec<(Site, Fault, u64)>,
}

/// The fault that stands for strike group `number`, whose first row is `first`.
pub fn stand_for_group(number: usize, first: Fault) -> Fault {
    Fault { kind: FaultKind::Group(number as u32), ..first }
}

/// Tells the engines of `subject` what the groups are, and gives them as results name them.
pub fn register(groups: Vec<Together>, subject: &mut Subject) -> Vec<StrikeGroup> {
    let members = |group: &Together| group.rows.iter().map(|(site, fault, _)| (site.place, *fault)).collect();
    subject.protection.strike_groups = groups.iter().map(members).collect();
    let row = |(site, fault, list_position): (Site, Fault, u64)| {
        let values = values(&subject.model, site.place, fault).map(|values| values.map(f32::to_bits));
        GroupRow { tensor: site.name, fault, values, list_position }
    };
    let group = |Together { label, rows }| StrikeGroup { label, rows: rows.into_iter().map(row).collect() };
    groups.into_iter().map(group).collect()
}
