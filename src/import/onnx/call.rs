//! One node on its way into the network: its inputs, and what operators do with them.

use std::rc::Rc;

use super::attributes::Attributes;
use super::item::{Item, Numbers};
use super::stored::TensorReader;
use crate::error::Built;
use crate::model::builder::Builder;
use crate::model::layout::{self, Layout};
use crate::model::network::{Operand, ValueId};
use crate::model::shape;
use crate::model::tensor::View;

/// The cause for which a node fails when an input of its comes from a node that failed. It is not reported.
pub const FAILED_EARLIER: &str = "an earlier node failed";

const MIXES_INPUTS: &str = "it mixes the inputs of a batch, or treats them unlike; export with a batch size of 1";

/// What a name in a node's list of inputs is bound to.
#[derive(Clone)]
pub enum Binding {
    Omitted,
    Failed,
    Given(Item),
    Sequence(Rc<[Item]>),
}

impl Binding {
    pub fn items(&self) -> &[Item] {
        match self {
            Self::Omitted | Self::Failed => &[],
            Self::Given(item) => std::slice::from_ref(item),
            Self::Sequence(items) => items,
        }
    }
}

pub struct Call<'a, 'b> {
    pub attributes: Attributes<'a>,
    pub inputs: Vec<Binding>,
    pub outputs: &'a [String],
    pub opset: i64,
    /// The file's fixed batch size, or 1. Axis 0 of a value is this many times longer in the file than in the network.
    pub batch: usize,
    pub builder: &'a mut Builder,
    pub tensors: &'a mut TensorReader<'b>,
}

impl Call<'_, '_> {
    pub fn optional(&self, position: usize) -> Built<Option<Item>> {
        match self.inputs.get(position) {
            None | Some(Binding::Omitted) => Ok(None),
            Some(Binding::Failed) => Err(FAILED_EARLIER.into()),
            Some(Binding::Given(item)) => Ok(Some(item.clone())),
            Some(Binding::Sequence(_)) => Err(format!("its input {position} is a sequence, not a tensor")),
        }
    }

    pub fn sequence(&self, position: usize) -> Built<&[Item]> {
        match self.inputs.get(position) {
            Some(Binding::Sequence(items)) => Ok(items),
            _ => self.input(position).and(Err(format!("its input {position} is not a sequence"))),
        }
    }

    pub fn input(&self, position: usize) -> Built<Item> {
        self.optional(position)?.ok_or_else(|| format!("its input {position} is missing"))
    }

    pub fn all_inputs(&self) -> Built<Vec<Item>> {
        (0..self.inputs.len().max(1)).map(|position| self.input(position)).collect()
    }

    /// An input that must depend on the model's input.
    pub fn value(&self, position: usize) -> Built<ValueId> {
        match self.input(position)? {
            Item::Value(value) => Ok(value),
            _ => Err("it is not supported on constants; export with constant folding".into()),
        }
    }

    /// The numbers in an item that must not depend on the model's input.
    pub fn array(&self, item: &Item) -> Built<Rc<Numbers>> {
        match item {
            Item::Value(_) => Err("an operand that must be a constant depends on the model's input".into()),
            Item::Folded(array) => Ok(array.clone()),
            Item::Stored(view) => {
                let values = view.arrange(self.builder.network().tensor(view.tensor).values());
                Ok(Rc::new(Numbers::floats(view.shape.clone(), values.into_iter().map(f64::from).collect())))
            }
        }
    }

    /// A constant input's numbers. An empty one counts as omitted.
    pub fn numbers(&self, position: usize) -> Built<Option<Vec<f64>>> {
        let array = self.optional(position)?.map(|item| self.array(&item)).transpose()?;
        Ok(array.map(|array| array.values.clone()).filter(|values| !values.is_empty()))
    }

    pub fn scalar(&self, position: usize) -> Built<Option<f64>> {
        match self.numbers(position)?.as_deref() {
            None => Ok(None),
            Some(&[value]) => Ok(Some(value)),
            Some(_) => Err(format!("its input {position} must be one number")),
        }
    }

    pub fn ints(&self, position: usize) -> Built<Option<Vec<i64>>> {
        Ok(self.numbers(position)?.map(|values| values.into_iter().map(|value| value as i64).collect()))
    }

    /// A list that is the attribute `name` in older opsets, and an input in newer ones.
    pub fn ints_of(&self, name: &str, position: usize) -> Built<Option<Vec<i64>>> {
        match self.attributes.ints(name)? {
            Some(list) => Ok(Some(list.to_vec()).filter(|list| !list.is_empty())),
            None => self.ints(position),
        }
    }

    /// The shape that the file gives `item`.
    pub fn shape(&self, item: &Item) -> Vec<usize> {
        match item {
            Item::Stored(view) => view.shape.clone(),
            Item::Folded(array) => array.shape.clone(),
            Item::Value(value) => {
                let mut shape = self.builder.shape(*value).to_vec();
                shape.iter_mut().take(1).for_each(|length| *length *= self.batch);
                shape
            }
        }
    }

    /// Refuses to work across `axes` if they include the batch.
    pub fn within_one_input(&self, axes: &[usize]) -> Built<()> {
        if self.batch > 1 && axes.contains(&0) { Err(MIXES_INPUTS.into()) } else { Ok(()) }
    }

    /// One input's share of a value that has `shape` in the file.
    fn for_one_input(&self, shape: &[usize]) -> Built<Vec<usize>> {
        match shape {
            _ if self.batch == 1 => Ok(shape.to_vec()),
            [first, rest @ ..] if first % self.batch == 0 => Ok([&[first / self.batch], rest].concat()),
            _ => Err(MIXES_INPUTS.into()),
        }
    }

    /// A constant as a node reads it.
    pub fn view(&mut self, item: &Item) -> Built<View> {
        if let Item::Stored(view) = item {
            return Ok(view.clone());
        }
        let array = self.array(item)?;
        Ok(self.builder.constant(&array.shape, &Vec::from_iter(array.values.iter().map(|&value| value as f32))))
    }

    /// `item` as an operand of a node whose result has `rank` axes, the first of them the batch.
    pub fn operand(&mut self, item: &Item, rank: usize) -> Built<Operand> {
        let shape = self.shape(item);
        match item {
            Item::Value(value) if self.batch == 1 || shape.len() == rank => Ok((*value).into()),
            Item::Value(_) => Err(MIXES_INPUTS.into()),
            _ if self.batch == 1 || shape.len() < rank || shape[0] == 1 => Ok(self.view(item)?.into()),
            _ => {
                let (array, shape) = (self.array(item)?, self.for_one_input(&shape)?);
                let first = &array.values[..array.values.len() / self.batch];
                if !array.values.iter().eq(first.iter().cycle().take(array.values.len())) {
                    return Err(MIXES_INPUTS.into());
                }
                Ok(self.view(&Numbers::floats(shape, first.to_vec()).into())?.into())
            }
        }
    }

    /// `to` is a shape in the file's terms.
    pub fn reshape(&mut self, item: &Item, to: Vec<usize>) -> Built<Item> {
        let from = self.shape(item);
        if from != to && shape::elements(&to)? != from.iter().product::<usize>() {
            return Err(format!("shape {from:?} cannot be reshaped to {to:?}"));
        }
        Ok(match item {
            Item::Value(value) => self.builder.reshape(*value, &self.for_one_input(&to)?)?.into(),
            Item::Stored(view) => Item::Stored(View { shape: to, ..view.clone() }),
            Item::Folded(array) => Numbers { shape: to, ..Numbers::clone(array) }.into(),
        })
    }

    /// Applies a `layout` that was made for the shape that the file gives `item`.
    pub fn rearrange(&mut self, item: &Item, layout: Layout, fill: f64) -> Built<Item> {
        let elements: usize = self.shape(item).iter().product();
        match item {
            Item::Value(value) => {
                let layout = self.layout_for_one_input(layout, elements / self.batch)?;
                Ok(self.builder.rearrange(*value, layout, fill as f32)?.into())
            }
            Item::Stored(view) if layout::is_selection(&layout.sources, elements) => {
                Ok(Item::Stored(view.rearranged(layout)))
            }
            _ => {
                let array = self.array(item)?;
                let values = layout::gather(&array.values, &layout.sources, fill);
                Ok(Numbers { shape: layout.shape, values, whole: array.whole }.into())
            }
        }
    }

    /// The part of `layout` that makes the first input's share, if the others' shares are made alike.
    fn layout_for_one_input(&self, mut layout: Layout, elements: usize) -> Built<Layout> {
        let shape = self.for_one_input(&layout.shape)?;
        let share = layout.sources.len() / self.batch;
        let moved = |index: usize| layout.sources[index % share].saturating_add((index / share * elements) as u32);
        if (share..layout.sources.len()).any(|index| layout.sources[index] != moved(index)) {
            return Err(MIXES_INPUTS.into());
        }
        layout.sources.truncate(share);
        layout.sources.shrink_to_fit();
        Ok(Layout { shape, ..layout })
    }
}

/// The position among `count` that `given` stands for. A negative number counts from the end.
pub fn position(given: i64, count: usize, what: &str) -> Built<usize> {
    let position = if given < 0 { given + count as i64 } else { given };
    let position = usize::try_from(position).ok().filter(|&position| position < count);
    position.ok_or_else(|| format!("{what} {given} is out of range, for there are {count}"))
}

/// The different axes among `rank` that `given` stands for.
pub fn axes(given: &[i64], rank: usize) -> Built<Vec<usize>> {
    let mut axes = Vec::new();
    for &axis in given {
        let axis = position(axis, rank, "axis")?;
        if axes.contains(&axis) {
            return Err(format!("axis {axis} is given twice"));
        }
        axes.push(axis);
    }
    Ok(axes)
}

/// Numbers that cannot be negative, such as lengths.
pub fn lengths(given: &[i64], what: &str) -> Built<Vec<usize>> {
    given.iter().map(|&length| length.try_into().map_err(|_| format!("{what} {given:?} is negative"))).collect()
}
