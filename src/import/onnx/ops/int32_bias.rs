//! The int32 bias of a layer that sums integers. A device adds it to the sums before scaling, and the result wraps.

use super::super::call::Call;
use super::super::notes::Unbiased;
use crate::error::Built;
use crate::model::network::ValueId;
use crate::model::op::Binary;
use crate::model::shape;
use crate::model::tensor::{Formula, Role, View};
use crate::number::Format;

const INT32: Format = Format::Levels { width: 32, signed: true };

/// How far a bias's scale may lie from that of the sums, as a share of it. A file may round either to an f16.
const SCALE_TOLERANCE: f32 = 1.0 / 1024.0;

/// The stored integers of `bias`, if it is a dequantised int32 tensor whose scale equals `factors`, the scale of the
/// layer's sums.
pub fn at_scale_of_sums(call: &Call<'_, '_>, bias: &View, factors: &[f32]) -> Option<View> {
    let tensor = call.builder.network().tensor(bias.tensor);
    let Some(Formula::Dequantised { levels, .. }) = tensor.formula else { return None };
    let codec = &tensor.codec;
    let steps = bias.arrange((0..tensor.words.len()).map(|index| codec.step(index)).collect());
    let is_alike = |(step, factor): (&f32, &f32)| (step - factor).abs() <= SCALE_TOLERANCE * factor.abs();
    let fits = codec.format == INT32
        && codec.zero_points.iter().all(|&zero| zero == 0)
        && steps.iter().zip(factors.iter().cycle()).all(is_alike);
    fits.then(|| View { tensor: levels, ..bias.clone() })
}

/// The part of `bias` that rounding to f32 loses. The layer takes this as its own bias, and [`Binary::AddInt32`] then
/// adds the rest.
pub fn remainder(call: &mut Call<'_, '_>, bias: &View) -> View {
    call.builder.claim(bias, Role::Bias);
    call.builder.derived(&[bias.elements()], Formula::Remainder { of: bias.clone() })
}

/// The sum of `layer` and `addend`, if `layer` sums integers and has no bias, and `addend` is its int32 bias.
pub fn add_to_layer(call: &mut Call<'_, '_>, layer: ValueId, addend: &View) -> Built<Option<ValueId>> {
    let Some(Unbiased { sums, factors, bias_shape }) = call.notes.unbiased.get(&layer).cloned() else {
        return Ok(None);
    };
    let (network, rank) = (call.builder.network(), call.builder.shape(sums).len());
    if addend.shape.len() > rank || shape::with_rank(&addend.shape, rank) != shape::with_rank(&bias_shape, rank) {
        return Ok(None);
    }
    let bias = match &factors {
        Some(factors) => at_scale_of_sums(call, addend, &network.tensor(factors.tensor).values()),
        None => (network.tensor(addend.tensor).codec.format == INT32).then(|| addend.clone()),
    };
    let Some(bias) = bias else { return Ok(None) };
    call.notes.changed_in_0_2();
    let remainder = remainder(call, &bias);
    let sums = call.builder.with_bias(sums, &remainder)?;
    let biased = call.builder.binary(Binary::AddInt32, sums, bias.with_shape(&bias_shape))?;
    let result = factors.map_or(Ok(biased), |factors| call.builder.binary(Binary::Mul, biased, factors))?;
    Ok(Some(call.builder.layer_output(result)))
}
