//! `config.json`. A field that changes the arithmetic is honoured or refused by name, and a missing field has the
//! default of transformers.

use serde_json::{Value, json};

use super::json::Fields;
use super::rotary::Rotary;
use crate::error::{Error, Result};
use crate::limits::OPERATIONS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Gpt2,
    Llama,
    Qwen2,
    Qwen3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    Gelu,
    /// GELU by its approximation with tanh.
    GeluTanh,
    Silu,
    Relu,
}

pub struct Config {
    pub family: Family,
    pub vocabulary: usize,
    /// The features of the residual stream, and those inside a feed-forward layer.
    pub width: usize,
    pub inner_width: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_width: usize,
    /// The most positions that the model takes, and the field that says so.
    pub context: (usize, &'static str),
    pub epsilon: f32,
    pub activation: Activation,
    /// Whether the head's kernel is the table of token embeddings.
    pub is_tied: bool,
    pub biases: Biases,
    /// The rotary embedding. GPT-2 has a table of positions in its place.
    pub rotary: Option<Rotary>,
    pub blocks: Vec<Block>,
}

/// Which projections have a bias.
pub struct Biases {
    pub query_key_value: bool,
    pub attention_output: bool,
    pub feed_forward: bool,
}

/// What differs between the blocks of one model.
#[derive(Clone, Copy)]
pub struct Block {
    /// The factor on each product of a query and a key.
    pub scale: f32,
    /// The most positions that one position attends to, if the block has a sliding window.
    pub window: Option<usize>,
}

impl Config {
    pub fn new(fields: &Fields) -> Result<Self> {
        let supported = "bitstorm reads gpt2, llama, qwen2 and qwen3 from a folder; export other models to ONNX";
        let (family, class) = match fields.required::<String>("model_type")?.as_str() {
            "gpt2" => (Family::Gpt2, "GPT2LMHeadModel"),
            "llama" => (Family::Llama, "LlamaForCausalLM"),
            "qwen2" => (Family::Qwen2, "Qwen2ForCausalLM"),
            "qwen3" => (Family::Qwen3, "Qwen3ForCausalLM"),
            _ => return Err(fields.refusal("model_type", supported)),
        };
        if fields.or("architectures", Vec::<String>::new())?.iter().any(|name| !name.eq_ignore_ascii_case(class)) {
            return Err(fields.refusal("architectures", &format!("only {class} writes text; export others to ONNX")));
        }
        let only_plain = "bitstorm runs the plain causal decoder";
        for (name, neutral, advice) in [
            ("quantization_config", Value::Null, "give the folder of the float model, and choose a --format"),
            ("add_cross_attention", json!(false), only_plain),
            ("is_encoder_decoder", json!(false), only_plain),
            ("is_causal", json!(true), only_plain),
            ("pruned_heads", Value::Null, only_plain),
            ("per_layer_config", Value::Null, only_plain),
            ("attention_chunk_size", Value::Null, only_plain),
            ("dual_chunk_attention_config", Value::Null, only_plain),
            ("rope_interleaved", json!(false), "the rotary embedding pairs the two halves of a head"),
        ] {
            if fields.is_set(name, &neutral) {
                return Err(fields.refusal(name, advice));
            }
        }
        if family == Family::Gpt2 { Self::of_gpt2(fields) } else { Self::with_rotary(family, fields) }
    }

    fn of_gpt2(fields: &Fields) -> Result<Self> {
        // Transformers takes four fields under their common names too.
        let named = |common: &'static str, own| if fields.raw(common).is_some() { common } else { own };
        let width = fields.size(named("hidden_size", "n_embd"), 768)?;
        let heads = dividing(fields, named("num_attention_heads", "n_head"), 12, (width, "features"))?;
        let scale = if fields.or("scale_attn_weights", true)? { usual_scale(width / heads) } else { 1.0 };
        let falls = fields.or("scale_attn_by_inverse_layer_idx", false)?;
        let block = |(number, window): (usize, _)| Block {
            scale: if falls { scale / (number + 1) as f32 } else { scale },
            window,
        };
        let windows = windows(Family::Gpt2, fields, named("num_hidden_layers", "n_layer"), 12)?;
        let context = named("max_position_embeddings", "n_positions");
        Ok(Self {
            family: Family::Gpt2,
            vocabulary: fields.size("vocab_size", 50_257)?,
            width,
            inner_width: fields.size("n_inner", 4 * width)?,
            heads,
            kv_heads: heads,
            head_width: width / heads,
            context: (fields.size(context, 1024)?, context),
            epsilon: fields.or("layer_norm_epsilon", 1e-5)?,
            activation: activation(fields, "activation_function", "gelu_new")?,
            is_tied: fields.or("tie_word_embeddings", true)?,
            biases: Biases { query_key_value: true, attention_output: true, feed_forward: true },
            rotary: None,
            blocks: windows.into_iter().enumerate().map(block).collect(),
        })
    }

    fn with_rotary(family: Family, fields: &Fields) -> Result<Self> {
        let is_llama = family == Family::Llama;
        let [vocabulary, inner_width, context] =
            if is_llama { [32_000, 11_008, 2048] } else { [151_936, 22_016, 32_768] };
        let (width, heads) = (fields.size("hidden_size", 4096)?, fields.size("num_attention_heads", 32)?);
        let kv_heads = if is_llama || fields.has("num_key_value_heads") { heads } else { 32 };
        let head_width = fields.size("head_dim", if family == Family::Qwen3 { 128 } else { width / heads })?;
        if head_width % 2 == 1 {
            return Err(Error::file(&fields.path, format!("head_dim is {head_width}, and must be even")));
        }
        let context = fields.size("max_position_embeddings", context)?;
        let has_biases = family != Family::Qwen2 && fields.or("attention_bias", false)?;
        let windows = windows(family, fields, "num_hidden_layers", 32)?;
        Ok(Self {
            family,
            vocabulary: fields.size("vocab_size", vocabulary)?,
            width,
            inner_width: fields.size("intermediate_size", inner_width)?,
            heads,
            kv_heads: dividing(fields, "num_key_value_heads", kv_heads, (heads, "attention heads"))?,
            head_width,
            context: (context, "max_position_embeddings"),
            epsilon: fields.or("rms_norm_eps", 1e-6)?,
            activation: activation(fields, "hidden_act", "silu")?,
            is_tied: fields.or("tie_word_embeddings", false)?,
            biases: Biases {
                query_key_value: has_biases || family == Family::Qwen2,
                attention_output: has_biases,
                feed_forward: is_llama && fields.or("mlp_bias", false)?,
            },
            rotary: Some(Rotary::new(fields, context)?),
            blocks: windows.into_iter().map(|window| Block { scale: usual_scale(head_width), window }).collect(),
        })
    }
}

fn usual_scale(head_width: usize) -> f32 {
    (head_width as f64).powf(-0.5) as f32
}

/// The size in the field `name`, which must divide a `total` number of `things`.
fn dividing(fields: &Fields, name: &str, default: usize, (total, things): (usize, &str)) -> Result<usize> {
    let size = fields.size(name, default)?;
    if total.is_multiple_of(size) {
        return Ok(size);
    }
    Err(Error::file(&fields.path, format!("{name} is {size}, which does not divide the {total} {things}")))
}

fn activation(fields: &Fields, name: &str, default: &str) -> Result<Activation> {
    match fields.or(name, default.to_owned())?.as_str() {
        "gelu" | "gelu_python" => Ok(Activation::Gelu),
        "gelu_new" | "gelu_fast" | "gelu_accurate" | "gelu_pytorch_tanh" | "gelu_python_tanh" => {
            Ok(Activation::GeluTanh)
        }
        "silu" | "swish" => Ok(Activation::Silu),
        "relu" => Ok(Activation::Relu),
        _ => Err(fields.refusal(name, "bitstorm has gelu, gelu_new, gelu_pytorch_tanh, silu and relu")),
    }
}

/// The sliding window of each block. The field `count` gives the number of blocks.
fn windows(family: Family, fields: &Fields, count: &str, default: usize) -> Result<Vec<Option<usize>>> {
    let blocks = fields.size(count, default)?;
    if blocks > OPERATIONS {
        return Err(fields.refusal(count, &format!("a network has at most {OPERATIONS} operations")));
    }
    let is_qwen = matches!(family, Family::Qwen2 | Family::Qwen3);
    if !is_qwen && fields.raw("sliding_window").is_some() {
        return Err(fields.refusal("sliding_window", "only qwen2 and qwen3 have sliding windows"));
    }
    let is_null = fields.has("sliding_window") && fields.raw("sliding_window").is_none();
    let slides = is_qwen && fields.or("use_sliding_window", false)? && !is_null;
    let window = slides.then(|| fields.size("sliding_window", 4096)).transpose()?;
    let Some(kinds) = fields.get::<Vec<String>>("layer_types")? else {
        let first = fields.or("max_window_layers", 28_usize)?;
        return Ok((0..blocks).map(|block| window.filter(|_| block >= first)).collect());
    };
    let of_kind = |kind: &String| match kind.as_str() {
        "full_attention" => Some(None),
        "sliding_attention" => window.map(Some),
        _ => None,
    };
    let advice = "it needs an entry for each layer: full_attention, or sliding_attention with use_sliding_window";
    let windows: Option<Vec<_>> = kinds.iter().map(of_kind).collect();
    windows.filter(|windows| windows.len() == blocks).ok_or_else(|| fields.refusal("layer_types", advice))
}
