//! Quantised activations on their way through the graph. [`Levels`] says how the network holds them.

use super::call::Call;
use super::item::{Binding, Item};
use super::notes::Levels;
use super::proto::DataType;
use crate::error::Built;
use crate::model::network::ValueId;
use crate::model::op::Binary;
use crate::number::{Codec, Meaning};

/// The operators that only pick among the elements of their first input, and so can work on quantised integers in place
/// of real values.
const PICKING: [&str; 13] = [
    "Reshape",
    "Flatten",
    "Squeeze",
    "Unsqueeze",
    "Identity",
    "Transpose",
    "Slice",
    "Split",
    "Gather",
    "MaxPool",
    "GlobalMaxPool",
    "DepthToSpace",
    "SpaceToDepth",
];

impl Call<'_, '_> {
    /// Stores `x / divisor` as integers of `kind`, whose unit is `step`, under the node's output's name.
    pub fn quantise(&mut self, x: ValueId, divisor: f32, step: f32, zero_point: i32, kind: DataType) -> Built<Item> {
        let format = kind.format().ok_or_else(|| format!("quantising to {kind:?} is not supported"))?;
        let centred = self.builder.quantise(x, divisor, format, zero_point)?;
        let name = self.outputs.first().map_or("", String::as_str);
        self.builder.name(centred, name);
        self.builder
            .means(name, Codec { steps: vec![step], zero_points: vec![zero_point], ..Codec::plain(format) }.into());
        self.gives = Some(kind);
        Ok(self.integers(Levels { centred, zero_point, step, bits: format.bits() })?.into())
    }

    /// Stores `x` as integers of `kind`, where the graph has applied a scale and a zero point that are not one fixed
    /// pair.
    pub fn store_integers(&mut self, x: ValueId, kind: DataType) -> Built<Item> {
        let stored = self.quantise(x, 1.0, 1.0, 0, kind)?;
        self.builder.means(self.outputs.first().map_or("", String::as_str), Meaning::Unknown);
        Ok(stored)
    }

    /// The integers, with their zero point, that the file has for `levels`.
    fn integers(&mut self, levels: Levels) -> Built<ValueId> {
        let integers = match levels.zero_point {
            0 => levels.centred,
            zero_point => self.builder.with_scalar(Binary::Add, levels.centred, zero_point as f32)?,
        };
        self.notes.integers.insert(integers, levels);
        Ok(integers)
    }

    /// The real numbers that `levels` stand for.
    pub fn real(&mut self, levels: Levels) -> Built<ValueId> {
        let real = self.builder.with_scalar(Binary::Mul, levels.centred, levels.step)?;
        if levels.step > 0.0 {
            self.notes.reals.insert(real, levels);
        }
        Ok(real)
    }

    /// Subtracts `zero_point` from `integers`.
    pub fn centred(&mut self, integers: ValueId, zero_point: i32) -> Built<ValueId> {
        let known = self.notes.integers.get(&integers);
        let (value, offset) = known.map_or((integers, 0), |levels| (levels.centred, levels.zero_point));
        if offset == zero_point {
            return Ok(value);
        }
        self.builder.with_scalar(Binary::Add, value, offset as f32 - zero_point as f32)
    }

    /// Runs `lower`. An `operator` that only picks elements is given the quantised levels, so that a layer after it can
    /// still sum them.
    pub fn through_levels(
        &mut self,
        operator: &str,
        lower: impl FnOnce(&mut Self) -> Built<Vec<Binding>>,
    ) -> Built<Vec<Binding>> {
        let Some(&Binding::Given(Item::Value(x))) = self.inputs.first().filter(|_| PICKING.contains(&operator)) else {
            return lower(self);
        };
        let is_real = self.notes.reals.contains_key(&x);
        let Some(&levels) = self.notes.reals.get(&x).or(self.notes.integers.get(&x)) else { return lower(self) };
        self.inputs[0] = Binding::Given(levels.centred.into());
        let codec = self.builder.network().codec(levels.centred).clone();
        let network = self.builder.network();
        let meaning = network.meanings.get(&network.value(levels.centred).name).cloned().unwrap_or(Meaning::Unknown);
        let mut results = lower(self)?;
        for (result, name) in results.iter_mut().zip(self.outputs) {
            let &mut Binding::Given(Item::Value(centred)) = result else { continue };
            if self.builder.network().codec(levels.centred).format.bits() < 32 {
                self.builder.stored_as(centred, codec.clone());
                let name = if is_real { "" } else { name };
                self.builder.name(centred, name);
                self.builder.means(name, meaning.clone());
            }
            let picked = Levels { centred, ..levels };
            *result = Binding::Given(if is_real { self.real(picked)? } else { self.integers(picked)? }.into());
        }
        Ok(results)
    }
}
