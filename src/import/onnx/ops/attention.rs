//! ONNX's `Attention`, as two products with a softmax between them.

use super::super::call::Call;
use super::super::item::{Item, Numbers};
use super::super::proto::DataType;
use super::layers::product_of_values;
use super::operator::Operator;
use crate::error::Built;
use crate::model::op::{Binary, Fold, Unary};

const ATTRIBUTES: &str = "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size \
    scale softcap softmax_precision";

pub const OPERATORS: &[Operator] = &[Operator::several("Attention", ATTRIBUTES, attention)];

/// The transposition that swaps the axes of heads and tokens.
const BY_HEAD: [usize; 4] = [0, 2, 1, 3];

fn attention(call: &mut Call<'_, '_>) -> Built<Vec<Item>> {
    call.check_precision("softmax_precision")?;
    let queries = by_head(call, 0, "q_num_heads", None)?;
    let (keys, values) = (by_head(call, 1, "kv_num_heads", Some(4))?, by_head(call, 2, "kv_num_heads", Some(5))?);
    let ([images, heads, tokens, width], known) = (four(call, &queries)?, four(call, &keys)?[2]);

    // The queries and the keys are each multiplied by the square root of the scale, as in ONNX's formula.
    let (root, cap) = (call.float("scale", (width as f32).sqrt().recip())?.sqrt(), call.float("softcap", 0.0)?);
    let (shared_keys, shared_values) = (for_each_head(call, &keys, heads)?, for_each_head(call, &values, heads)?);
    let (turned, queries) = (call.transposed(&shared_keys)?, call.compute([&queries], |[x]| x * root)?);
    let turned = call.compute([&turned], |[x]| x * root)?;
    let products = Item::Value(product_of_values(call, &queries, &turned)?);
    let capped = call.compute([&products], |[x]| if cap > 0.0 { (x / cap).map(Unary::Tanh) * cap } else { x })?;

    let bias = bias(call, tokens, known)?;
    let scores = bias.as_ref().map_or(Ok(capped.clone()), |bias| call.combine(Binary::Add, &capped, bias))?;
    let unnormalised = call.computed(&scores)?;
    let mut shares = Item::Value(call.builder.softmax(unnormalised, &[3])?);
    if let Some(bias) = &bias {
        // A query that may see no key gives zeros, where the softmax gives NaN.
        let last = call.shape(bias).len() - 1;
        shares = call.compute([&shares, bias], |[shares, bias]| {
            shares.with(Binary::Keep, bias.fold(Fold::Max, &[last]).equal(f32::NEG_INFINITY).equal(0.0))
        })?;
    }
    let mut result = Item::Value(product_of_values(call, &shares, &shared_values)?);
    if call.shape(&call.input(0)?).len() == 3 {
        let (joined, width) = (call.transpose(&result, &BY_HEAD)?, four(call, &result)?[3]);
        result = call.reshape(&joined, vec![images, tokens, heads * width])?;
    }
    let stage = call.attributes.int("qk_matmul_output_mode")?.unwrap_or(0) as usize;
    let shown =
        [products, capped, scores, shares].into_iter().nth(stage).ok_or("qk_matmul_output_mode is not 0 to 3")?;
    Ok(vec![result, keys, values, shown])
}

fn four(call: &Call<'_, '_>, item: &Item) -> Built<[usize; 4]> {
    call.shape(item).try_into().map_err(|shape| format!("an operand of shape {shape:?} has neither 3 nor 4 axes"))
}

/// The input at `position` as `[batch, heads, tokens, width]`, after the earlier tokens in the input `past`.
fn by_head(call: &mut Call<'_, '_>, position: usize, count: &str, past: Option<usize>) -> Built<Item> {
    let mut x = call.input(position)?;
    if let [images, tokens, width] = call.shape(&x)[..] {
        let heads =
            call.attributes.int(count)?.filter(|&heads| heads > 0).ok_or_else(|| format!("{count} is missing"))?;
        let split = call.reshape(&x, vec![images, tokens, heads as usize, width / heads as usize])?;
        x = call.transpose(&split, &BY_HEAD)?;
    }
    call.attributes.confirm(count, four(call, &x)?[1])?;
    match past.map(|position| call.optional(position)).transpose()?.flatten() {
        Some(past) => call.concat(&[past, x], 2),
        None => Ok(x),
    }
}

/// Repeats each head of the keys or values `x` for the neighbouring query heads that share it, to give `heads` in all.
fn for_each_head(call: &mut Call<'_, '_>, x: &Item, heads: usize) -> Built<Item> {
    match four(call, x)?[1] {
        own @ 1.. if heads.is_multiple_of(own) => call.slice(x, 1, (0..heads).map(|head| head / (heads / own))),
        own => Err(format!("{own} heads of keys do not divide {heads} heads of queries")),
    }
}

/// What is added to the scores of `tokens` queries against `known` keys: minus infinity where a key is hidden.
fn bias(call: &mut Call<'_, '_>, tokens: usize, known: usize) -> Built<Option<Item>> {
    let hidden_unless =
        |call: &mut Call<'_, '_>, seen: &Item| call.compute([seen], |[seen]| seen.choose(0.0, f32::NEG_INFINITY));
    let mut terms = Vec::new();
    if let Some(mask) = call.optional(3)? {
        let last = call.shape(&mask).len().checked_sub(1).ok_or("its mask has no axes")?;
        let mask = if call.kind(&mask) == DataType::Bool { hidden_unless(call, &mask)? } else { mask };
        terms.push(call.along(&mask, (last, known), f64::NEG_INFINITY, Some)?);
    }
    let [query, key] = [0, 1].map(|axis| Item::from(Numbers::positions(&[tokens, known], axis)));
    // The position of the first query among the keys.
    let mut offset = Item::from(call.optional(4)?.map_or(Ok(0), |past| four(call, &past).map(|past| past[2]))? as f32);
    if let Some(lengths) = call.optional(6)? {
        let lengths = call.reshape(&lengths, vec![call.shape(&lengths).iter().product(), 1, 1, 1])?;
        let seen = call.combine(Binary::Less, &key, &lengths)?;
        terms.push(hidden_unless(call, &seen)?);
        offset = call.compute([&lengths], |[length]| length - tokens as f32)?;
    }
    let [back, ahead] = ["left_window_size", "right_window_size"].map(|name| call.attributes.int(name));
    let ahead = if call.attributes.flag("is_causal", false)? { Some(0) } else { ahead? };
    for (reach, sign) in [(back?, -1.0), (ahead, 1.0)] {
        if let Some(reach @ 0..) = reach {
            let seen = call.compute([&query, &key, &offset], |[i, j, offset]| {
                ((j - i - offset) * sign).less(reach as f32 + 1.0)
            })?;
            terms.push(hidden_unless(call, &seen)?);
        }
    }
    let mut terms = terms.into_iter();
    terms.next().map(|first| terms.try_fold(first, |sum, term| call.combine(Binary::Add, &sum, &term))).transpose()
}
