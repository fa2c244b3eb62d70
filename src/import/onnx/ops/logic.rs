//! Comparisons, Booleans and casts. Truth is 1 and falsehood 0.

use super::super::call::Call;
use super::super::item::Item;
use super::super::proto::DataType;
use super::super::terms::Term;
use super::operator::Operator;
use crate::error::Built;
use crate::model::op::Binary;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Equal", "", |call| truth(call, |[a, b]| a.equal(b))),
    Operator::new("Less", "", |call| truth(call, |[a, b]| a.less(b))),
    Operator::new("Greater", "", |call| truth(call, |[a, b]| a.greater(b))),
    Operator::new("LessOrEqual", "", |call| truth(call, |[a, b]| a.less(b) + a.equal(b))),
    Operator::new("GreaterOrEqual", "", |call| truth(call, |[a, b]| a.greater(b) + a.equal(b))),
    Operator::new("Not", "", |call| truth(call, |[x]| x.equal(0.0))),
    Operator::new("And", "", |call| truth(call, |[a, b]| a * b)),
    Operator::new("Or", "", |call| truth(call, |[a, b]| a.with(Binary::Max, b))),
    Operator::new("Xor", "", |call| truth(call, |[a, b]| a.equal(b).equal(0.0))),
    Operator::new("IsNaN", "", |call| truth(call, |[x]| x.is_nan())),
    Operator::new("IsInf", "detect_negative detect_positive", |call| {
        let [below, above] = ["detect_negative", "detect_positive"].map(|name| call.attributes.flag(name, true));
        let (below, above) = (f32::from(below?), f32::from(above?));
        truth(call, |[x]| x.less(f32::MIN) * below + x.greater(f32::MAX) * above)
    }),
    Operator::new("Where", "", choose),
    Operator::new("Cast", "to saturate round_mode", |call| {
        cast(call, DataType::numbered(call.attributes.int("to")?.ok_or("attribute to is missing")?))
    }),
    Operator::new("CastLike", "saturate round_mode", |call| cast(call, call.kind(&call.input(1)?))),
];

fn truth<const N: usize>(
    call: &mut Call<'_, '_>,
    formula: impl for<'t> FnOnce([Term<'t>; N]) -> Term<'t>,
) -> Built<Item> {
    call.gives = Some(DataType::Bool);
    call.of_inputs(formula)
}

pub fn choose(call: &mut Call<'_, '_>) -> Built<Item> {
    call.gives = Some(call.kind(&call.input(1)?));
    call.of_inputs(|[test, yes, no]| test.choose(yes, no))
}

fn cast(call: &mut Call<'_, '_>, to: DataType) -> Built<Item> {
    if !to.is_float() && !to.is_whole() || to.format().is_some_and(|format| format.bits() < 8) {
        return Err(format!("a cast to {to:?} is not supported"));
    }
    // `saturate` and `round_mode` affect only casts to 8-bit floats.
    call.attributes.have_no_effect(&["saturate", "round_mode"]);
    call.gives = Some(to);
    call.cast(&call.input(0)?, to)
}
