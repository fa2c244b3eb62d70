//! The faults of one tensor as a campaign runs them, and groups of faults that occur together.

use std::collections::BTreeMap;

use crate::engine::{Counts, Engine, Faults, Request, Watch, mixed};
use crate::error::Result;
use crate::fault::sampling::Draws;
use crate::fault::site::Site;
use crate::fault::target::Bits;
use crate::fault::{Corruption, Fault, FaultId, Place};
use crate::model::Model;
use crate::outcome::Tally;
use crate::results::fault_table::FaultRow;
use crate::results::{GroupRow, StrikeGroup};

pub struct FaultGroup {
    pub site: Site,
    /// The tensor's faults. The draw of a strike group (faults that occur together) is the fault in its first row.
    pub draws: Draws,
    /// Each draw's position in the fault list. It is empty if the faults are a sample.
    pub list_positions: Vec<u64>,
    /// For each draw that is a strike group, the group's number.
    strike_numbers: BTreeMap<u64, u32>,
    /// The masks of each strike group that starts in this tensor, by the group's number.
    strike_masks: BTreeMap<u32, Corruption>,
}

impl FaultGroup {
    pub fn new(site: Site, draws: Draws) -> Self {
        Self { site, draws, list_positions: Vec::new(), strike_numbers: BTreeMap::new(), strike_masks: BTreeMap::new() }
    }

    /// The group of some given `faults`, of which either all or none replace their whole word.
    pub fn listed(site: Site, faults: Vec<Fault>) -> Self {
        let draws = Draws::listed(faults);
        Self::new(Site { bits: if draws.replace_words() { Bits(1) } else { site.bits }, ..site }, draws)
    }

    /// Makes `draw` apply all rows of `together`, the strike group with this `number`.
    pub(super) fn add_strike_group(&mut self, draw: u64, number: usize, together: &Together) {
        let faults = Vec::from_iter(together.rows.iter().map(|(site, fault, _)| (site.place, *fault)));
        self.strike_numbers.insert(draw, number as u32);
        self.strike_masks.insert(number as u32, Corruption::together(&faults));
    }

    /// The id under which results list `fault`, which is draw number `draw`.
    pub fn id(&self, draw: u64, fault: Fault) -> FaultId {
        let strike_group = |&number: &u32| FaultId::StrikeGroup { index: fault.index, bit: fault.bit, number };
        self.strike_numbers.get(&draw).map_or(FaultId::Single(fault), strike_group)
    }

    pub fn id_of_draw(&self, draw: u64) -> FaultId {
        self.id(draw, self.draws.get(draw))
    }

    /// The masks of one of this tensor's faults or strike groups.
    pub fn corruption(&self, id: FaultId) -> Corruption {
        match id {
            FaultId::Single(fault) => Corruption::Fault(self.site.place, fault),
            FaultId::StrikeGroup { number, .. } => self.strike_masks[&number].clone(),
        }
    }

    /// Runs the single faults of `request`. A fault that is the first of a strike group (faults that occur together) is
    /// replaced by the whole group. `draw` gives the number of the draw at each position.
    pub fn run(
        &self,
        engine: &mut dyn Engine,
        request: Request<'_>,
        draw: &dyn Fn(usize) -> u64,
        watch: &dyn Watch,
    ) -> Result<Counts> {
        let Some((place, faults)) = request.single_faults().filter(|_| !self.strike_numbers.is_empty()) else {
            return engine.run(request, watch);
        };
        let copy = |(position, &fault): (usize, &Fault)| self.corruption(self.id(draw(position), fault));
        let copies: Vec<Corruption> = faults.iter().enumerate().map(copy).collect();
        mixed::run(engine, place, request.with_faults(Faults::Copies(&copies)), watch)
    }

    /// Runs the faults with these `ids` on every input, with no screen.
    pub fn rerun(&self, engine: &mut dyn Engine, ids: &[FaultId], watch: &dyn Watch) -> Result<Counts> {
        let copies = Vec::from_iter(ids.iter().map(|&id| self.corruption(id)));
        mixed::run(engine, self.site.place, Request::copies(&copies), watch)
    }

    /// The row of `faults.csv` for `fault`, which is draw number `draw`.
    pub fn row(&self, model: &Model, draw: u64, fault: Fault, tally: Tally) -> FaultRow {
        let list_position = self.list_positions.get(draw as usize).copied().unwrap_or(0);
        FaultRow { fault: self.id(draw, fault), tally, values: values(model, self.site.place, fault), list_position }
    }
}

/// The golden value that `fault` hits and the faulty value, before any error correction. Activations and check bits
/// have none.
fn values(model: &Model, place: Place, fault: Fault) -> Option<[f32; 2]> {
    let Place::Stored(id) = place else { return None };
    let (tensor, index) = (model.tensors().get(id.0)?, fault.index as usize);
    let word = tensor.words.get(index);
    Some([word, fault.mask().apply(word)].map(|word| tensor.codec.decode(index, word)))
}

/// A strike group: rows of a fault list that occur together, each with its tensor and its position in the list.
pub struct Together {
    pub label: String,
    pub rows: Vec<(Site, Fault, u64)>,
}

impl Together {
    /// The strike group as results name it.
    pub fn described(self, model: &Model) -> StrikeGroup {
        let row = |(site, fault, list_position): (Site, Fault, u64)| {
            let values = values(model, site.place, fault).map(|values| values.map(f32::to_bits));
            GroupRow { tensor: site.name, fault, values, list_position }
        };
        StrikeGroup { label: self.label, rows: self.rows.into_iter().map(row).collect() }
    }
}
