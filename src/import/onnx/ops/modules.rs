//! The operators by which the Python package says how a PyTorch module computes a tensor from those that it stores.
//! Faults then hit the stored ones. No other runtime has these operators.

use super::super::call::Call;
use super::super::item::Item;
use super::super::proto::DataType;
use super::kernels::kernel;
use super::operator::Operator;
use crate::error::Built;
use crate::model::layout::Layout;
use crate::model::tensor::{Formula, Role, View};
use crate::number::{Codec, Format};

pub const OPERATORS: &[Operator] = &[
    Operator::new("bitstorm.Masked", "", |call| {
        let (values, mask) = (floats(call, 0)?, floats(call, 1)?);
        if values.shape != mask.shape {
            return Err(format!("a mask of shape {:?} does not fit a tensor of shape {:?}", mask.shape, values.shape));
        }
        let network = call.builder.network();
        let (steps, format) = (network.tensor(mask.tensor).values(), network.tensor(values.tensor).codec.format);
        Ok(Item::Stored(call.builder.reading(&values, Codec { steps, ..Codec::plain(format) }, Some(mask), None)))
    }),
    Operator::new("bitstorm.WeightNorm", "", |call| {
        let (directions, lengths) = (floats(call, 0)?, floats(call, 1)?);
        let slots = Layout::broadcast(&lengths.shape, &directions.shape)?.sources;
        // All elements with the same position along one axis, or all of them, share a length.
        let run = slots.iter().take_while(|&&slot| slot == 0).count().max(1);
        if !slots.iter().enumerate().all(|(at, &slot)| slot as usize == at / run % lengths.elements()) {
            return Err("its lengths must lie along one axis".into());
        }
        call.builder.claim(&directions, Role::Weight);
        call.builder.claim(&lengths, Role::Scale);
        let formula = Formula::WeightNorm { directions: directions.tensor, lengths: lengths.tensor, run };
        Ok(Item::Stored(call.builder.derived(&directions.shape, formula)))
    }),
    Operator::new("bitstorm.UpperHalves", "", |call| {
        let halves = kernel(&call.input(0)?)?;
        let tensor = call.builder.network().tensor(halves.tensor).clone();
        if call.kind(&call.input(0)?) != DataType::Int32 || halves.order.is_some() {
            return Err("it needs a stored tensor of int32".into());
        }
        call.gives = Some(DataType::Float);
        Ok(Item::Stored(call.builder.words(&tensor.name, &tensor.shape, Format::F64High, tensor.words)))
    }),
];

/// The input at `position`, which must be a tensor of floats as the file stores it.
fn floats(call: &Call<'_, '_>, position: usize) -> Built<View> {
    let view = kernel(&call.input(position)?)?;
    let tensor = call.builder.network().tensor(view.tensor);
    let is_plain = tensor.formula.is_none() && view.order.is_none() && view.elements() > 0;
    if is_plain && tensor.codec.format.is_wide_float() { Ok(view) } else { Err("it needs stored floats".into()) }
}
