//! Lowers a decoder to the operations that the engines know.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::config::{Activation, Block, Config, Family};
use super::weights::Weights;
use crate::error::Built;
use crate::model::builder::Builder;
use crate::model::decoder::Decoder;
use crate::model::network::{Network, ValueId};
use crate::model::op::{Attention, Binary, Fold, Op, Unary};
use crate::model::tensor::{Role, View};
use crate::number::Format;

pub const HEAD: &str = "lm_head.weight";

impl Family {
    /// The name of the table of token embeddings.
    pub fn embedding(self) -> &'static str {
        if self == Self::Gpt2 { "transformer.wte.weight" } else { "model.embed_tokens.weight" }
    }
}

struct Layers<'a> {
    builder: Builder,
    config: &'a Config,
    weights: &'a Weights,
    positions: usize,
    /// The value that is 0 in the padding.
    reached: ValueId,
    /// The type of float that the folder computes in.
    format: Format,
    /// The tables of the rotary embedding, if the model has one.
    rotation: Option<[View; 2]>,
}

pub fn network(config: &Config, weights: &Weights, decoder: Decoder) -> Built<Network> {
    let (positions, table_shape, name) =
        (decoder.positions, [config.vocabulary, config.width], config.family.embedding());
    let (mut builder, [tokens, numbers, reached, steps]) = Builder::for_decoder(decoder)?;
    // A checkpoint may hold a tied table under either of its two names.
    let stored = if config.is_tied && weights.stored_name(name).is_none() { weights.stored_name(HEAD) } else { None };
    let (format, words) = weights.words(stored.unwrap_or(name), &table_shape)?;
    let table = builder.words(name, &table_shape, format, words);
    let mut layers = Layers { builder, config, weights, positions, reached, format, rotation: None };

    let is_gpt2 = config.family == Family::Gpt2;
    let mut x = layers.builder.embed(tokens, &table)?;
    if is_gpt2 {
        let table = layers.tensor("transformer.wpe.weight", &[config.context.0, config.width])?;
        let places = layers.builder.embed(numbers, &table)?;
        x = layers.builder.binary(Binary::Add, x, places)?;
    }
    x = layers.without_padding(x)?;
    for (number, &block) in config.blocks.iter().enumerate() {
        x = match is_gpt2 {
            true => layers.gpt2_block(x, &format!("transformer.h.{number}"), block)?,
            false => layers.llama_block(x, &format!("model.layers.{number}"), block)?,
        };
    }
    x = layers.builder.pick_steps(x, steps)?;
    x = layers.norm(x, if is_gpt2 { "transformer.ln_f" } else { "model.norm" })?;
    let kernel = if config.is_tied { table } else { layers.tensor(HEAD, &table_shape)? };
    layers.builder.scope("lm_head");
    let scores = layers.builder.project(x, &kernel, None)?;
    layers.builder.finish(&[scores])
}

impl Layers<'_> {
    fn gpt2_block(&mut self, x: ValueId, scope: &str, block: Block) -> Built<ValueId> {
        let (width, name) = (self.config.width, |module: &str| format!("{scope}.{module}"));
        let normed = self.norm(x, &name("ln_1"))?;
        let normed = self.without_padding(normed)?;
        let joined = self.projection(normed, &name("attn.c_attn"), 3 * width, true)?;
        let [queries, keys, values] =
            [0, 1, 2].map(|part| self.builder.slice(joined, 1, part * width..(part + 1) * width));
        let mixed = self.attention([queries?, keys?, values?], &name("attn"), block)?;
        let attended = self.projection(mixed, &name("attn.c_proj"), width, true)?;
        let x = self.builder.binary(Binary::Add, x, attended)?;

        let normed = self.norm(x, &name("ln_2"))?;
        let normed = self.without_padding(normed)?;
        let inner = self.projection(normed, &name("mlp.c_fc"), self.config.inner_width, true)?;
        let inner = self.activation(inner)?;
        let fed_forward = self.projection(inner, &name("mlp.c_proj"), width, true)?;
        self.builder.binary(Binary::Add, x, fed_forward)
    }

    fn llama_block(&mut self, x: ValueId, scope: &str, block: Block) -> Built<ValueId> {
        let Config { width, inner_width, heads, kv_heads, head_width, ref biases, .. } = *self.config;
        let name = |module: &str| format!("{scope}.{module}");
        let normed = self.norm(x, &name("input_layernorm"))?;
        let [queries, keys, values] = [("q", heads), ("k", kv_heads), ("v", kv_heads)].map(|(letter, heads)| {
            self.projection(
                normed,
                &name(&format!("self_attn.{letter}_proj")),
                heads * head_width,
                biases.query_key_value,
            )
        });
        let queries = self.rotated(queries?, &name("self_attn.q_norm"))?;
        let keys = self.rotated(keys?, &name("self_attn.k_norm"))?;
        let mixed = self.attention([queries, keys, values?], &name("self_attn"), block)?;
        let attended = self.projection(mixed, &name("self_attn.o_proj"), width, biases.attention_output)?;
        let x = self.builder.binary(Binary::Add, x, attended)?;

        let normed = self.norm(x, &name("post_attention_layernorm"))?;
        let gate = self.projection(normed, &name("mlp.gate_proj"), inner_width, biases.feed_forward)?;
        let gate = self.activation(gate)?;
        let inner = self.projection(normed, &name("mlp.up_proj"), inner_width, biases.feed_forward)?;
        let inner = self.builder.binary(Binary::Mul, gate, inner)?;
        let fed_forward = self.projection(inner, &name("mlp.down_proj"), width, biases.feed_forward)?;
        self.builder.binary(Binary::Add, x, fed_forward)
    }

    fn tensor(&mut self, name: &str, shape: &[usize]) -> Built<View> {
        let (format, words) = self.weights.words(name, shape)?;
        Ok(self.builder.words(name, shape, format, words))
    }

    /// `x` with zeros in the padding. A fault there then changes nothing, and the native engine skips those zeros.
    fn without_padding(&mut self, x: ValueId) -> Built<ValueId> {
        self.builder.binary(Binary::Keep, x, self.reached)
    }

    fn projection(&mut self, x: ValueId, module: &str, outputs: usize, has_bias: bool) -> Built<ValueId> {
        let (name, inputs) = (format!("{module}.weight"), self.builder.shape(x)[1]);
        let kernel = match self.config.family {
            Family::Gpt2 => self.tensor(&name, &[inputs, outputs])?.transposed(&[1, 0])?,
            _ => self.tensor(&name, &[outputs, inputs])?,
        };
        let bias = has_bias.then(|| self.tensor(&format!("{module}.bias"), &[outputs])).transpose()?;
        self.builder.scope(module);
        let output = self.builder.project(x, &kernel, bias.as_ref())?;
        self.builder.expose(output, &format!("{module}.output"), self.format, false);
        self.without_padding(output)
    }

    /// GPT-2's layer norm or the other families' RMS norm, along axis 1.
    fn norm(&mut self, mut x: ValueId, module: &str) -> Built<ValueId> {
        let (is_centred, features, uncentred) = (self.config.family == Family::Gpt2, self.builder.shape(x)[1], x);
        self.builder.scope(module);
        if is_centred {
            let mean = self.builder.reduce(x, Fold::MEAN, &[1], true)?;
            x = self.builder.binary(Binary::Sub, x, mean)?;
        }
        let squares = self.builder.binary(Binary::Mul, x, x)?;
        let mut variance = self.builder.reduce(squares, Fold::MEAN, &[1], true)?;
        if is_centred {
            let zero_or_nan = self.overflow_in_first_lane(uncentred)?;
            variance = self.builder.binary(Binary::Add, variance, zero_or_nan)?;
        }
        let variance = self.builder.with_scalar(Binary::Add, variance, self.config.epsilon)?;
        let deviation = self.builder.unary(Unary::Sqrt, variance)?;
        x = self.builder.binary(Binary::Div, x, deviation)?;
        for (name, function) in
            [("weight", Binary::Mul), ("bias", Binary::Add)].into_iter().take(1 + usize::from(is_centred))
        {
            let parameter = self.tensor(&format!("{module}.{name}"), &[features])?;
            self.builder.claim(&parameter, Role::Norm);
            x = self.builder.binary(function, x, parameter.with_shape(&[features, 1, 1]))?;
        }
        Ok(x)
    }

    /// NaN at the positions where PyTorch's layer norm on a processor gives NaN for a finite `x`, and 0 elsewhere.
    ///
    /// That norm keeps a mean for each of eight vector lanes, and merges them one by one. The first merge multiplies the
    /// square of the first lane's mean by zero. Any other overflow only makes the variance infinite.
    fn overflow_in_first_lane(&mut self, x: ValueId) -> Built<ValueId> {
        let lane = self.builder.slice(x, 1, (0..self.builder.shape(x)[1]).step_by(8))?;
        let mean = self.builder.reduce(lane, Fold::MEAN, &[1], true)?;
        let square = self.builder.binary(Binary::Mul, mean, mean)?;
        self.builder.with_scalar(Binary::Mul, square, 0.0)
    }

    /// Queries or keys after the rotary embedding. Qwen3 first applies the norm `norm` to each head.
    fn rotated(&mut self, x: ValueId, norm: &str) -> Built<ValueId> {
        let (shape, width) = (self.builder.shape(x).to_vec(), self.config.head_width);
        let mut x = self.builder.reshape(x, &[shape[1] / width, width, 1, self.positions])?;
        if self.config.family == Family::Qwen3 {
            x = self.norm(x, norm)?;
        }
        let rotary = self.config.rotary.as_ref().expect("every family but GPT-2 has a rotary embedding");
        let (builder, positions) = (&mut self.builder, self.positions);
        let tables = || rotary.tables(width, positions).map(|table| builder.constant(&[width, 1, positions], &table));
        let [cosines, sines] = self.rotation.get_or_insert_with(tables).clone();
        let partners = self.builder.slice(x, 1, (0..width).map(|feature| (feature + width / 2) % width))?;
        let own = self.builder.binary(Binary::Mul, x, cosines)?;
        let turned = self.builder.binary(Binary::Mul, partners, sines)?;
        let sum = self.builder.binary(Binary::Add, own, turned)?;
        self.builder.reshape(sum, &shape)
    }

    fn attention(&mut self, [queries, keys, values]: [ValueId; 3], module: &str, block: Block) -> Built<ValueId> {
        self.builder.scope(module);
        let [cached_keys, cached_values] = [(keys, "keys"), (values, "values")].map(|(own, name)| {
            let cached = self.builder.apply(Op::Reshape, vec![own.into()])?;
            self.builder.expose(cached, &format!("{module}.{name}"), self.format, true);
            self.without_padding(cached)
        });
        let (&Config { heads, kv_heads, head_width: width, .. }, positions) = (self.config, self.positions);
        let window = block.window.map_or(positions, |window| window.min(positions));
        let attention = Attention { heads, kv_heads, width, positions, scale: block.scale, window };
        let operands = [queries, keys, values, cached_keys?, cached_values?].map(Into::into);
        let mixed = self.builder.apply(Op::Attention(attention), operands.into())?;
        self.without_padding(mixed)
    }

    fn activation(&mut self, x: ValueId) -> Built<ValueId> {
        let builder = &mut self.builder;
        let curve = match self.config.activation {
            Activation::Relu => return builder.unary(Unary::RELU, x),
            Activation::Silu => {
                let share = builder.unary(Unary::Sigmoid, x)?;
                return builder.binary(Binary::Mul, x, share);
            }
            Activation::Gelu => {
                let scaled = builder.with_scalar(Binary::Mul, x, FRAC_1_SQRT_2)?;
                builder.unary(Unary::Erf, scaled)?
            }
            Activation::GeluTanh => {
                const SLOPE: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
                let square = builder.binary(Binary::Mul, x, x)?;
                let bend = builder.with_scalar(Binary::Mul, square, 0.044_715 * SLOPE)?;
                let factor = builder.with_scalar(Binary::Add, bend, SLOPE)?;
                let scaled = builder.binary(Binary::Mul, factor, x)?;
                builder.unary(Unary::Tanh, scaled)?
            }
        };
        // Either curve runs from -1 to 1, and the share of `x` that passes runs from 0 to 1.
        let share = builder.unary(Unary::HardSigmoid { alpha: 0.5, beta: 0.5 }, curve)?;
        builder.binary(Binary::Mul, share, x)
    }
}
