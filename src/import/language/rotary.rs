//! The rotary embedding: the angle by which each pair of a head's features turns at each position.

use std::f64::consts::TAU;

use super::json::Fields;
use crate::error::Result;

pub struct Rotary {
    base: f32,
    scaling: Scaling,
}

/// How a model that was stretched to a longer context lowers its frequencies. Slow pairs are divided by `factor`, and
/// `trained` is the context that the model had before.
enum Scaling {
    None,
    Linear {
        factor: f64,
    },
    /// Pairs that make fewer than `turns[0]` turns in the trained context are slow, and those that make more than
    /// `turns[1]` are left alone. Those between are blended by their number of turns.
    Llama3 {
        factor: f64,
        trained: f64,
        turns: [f64; 2],
    },
    /// Like `Llama3`, but blended by the pair's number, and with every feature multiplied by `gain`.
    Yarn {
        factor: f64,
        trained: f64,
        turns: [f64; 2],
        truncates: bool,
        gain: f64,
    },
}

impl Rotary {
    /// Reads `rope_parameters`, or the older `rope_theta` and `rope_scaling`. `context` is the model's.
    pub fn new(config: &Fields, context: usize) -> Result<Self> {
        let name = if config.is_set("rope_scaling", &().into()) { "rope_scaling" } else { "rope_parameters" };
        let (own, base) = (config.object(name)?, config.or("rope_theta", 10_000.0)?);
        for fields in own.iter().chain([config]) {
            if fields.is_set("partial_rotary_factor", &1.into()) {
                return Err(fields.refusal("partial_rotary_factor", "the rotary embedding turns all of a head"));
            }
        }
        let Some(own) = own else { return Ok(Self { base, scaling: Scaling::None }) };
        let trained = "original_max_position_embeddings";
        let trained = config.or(trained, own.or(trained, context as f64)?)?;
        let scaling = match own.or("rope_type", own.or("type", "default".to_owned())?)?.as_str() {
            _ if own.has("full_attention") || own.has("sliding_attention") => {
                return Err(config.refusal(name, "all layers must have the same rotary embedding"));
            }
            // Dynamic scaling begins only beyond the context, which no text may pass.
            "default" | "dynamic" => Scaling::None,
            "linear" => Scaling::Linear { factor: own.required("factor")? },
            "llama3" => {
                let turns = [own.required("low_freq_factor")?, own.required("high_freq_factor")?];
                Scaling::Llama3 { factor: own.required("factor")?, trained, turns }
            }
            "yarn" => yarn(&own, own.or("factor", context as f64 / trained)?, trained)?,
            _ => return Err(config.refusal(name, "its rope_type must be default, dynamic, linear, llama3 or yarn")),
        };
        Ok(Self { base: own.or("rope_theta", base)?, scaling })
    }

    /// The factors on a head's features and on their partners in its other half, each as `[width, positions]`: the
    /// cosines, and the sines with the sign of the rotation.
    pub fn tables(&self, width: usize, positions: usize) -> [Vec<f32>; 2] {
        let gain = if let Scaling::Yarn { gain, .. } = self.scaling { gain as f32 } else { 1.0 };
        let entries = (0..width).flat_map(|feature| {
            let frequency = self.frequency(feature % (width / 2), width);
            let sign = if feature < width / 2 { -1.0 } else { 1.0 };
            // The angle is rounded to f32 as in transformers. libm gives the same sines on every platform.
            let angles = (0..positions).map(move |position| position as f32 * frequency);
            angles.map(move |angle| (libm::cosf(angle) * gain, sign * libm::sinf(angle) * gain))
        });
        let (cosines, sines) = entries.unzip();
        [cosines, sines]
    }

    /// The angle by which a `pair` of a head of `width` features turns from one position to the next.
    fn frequency(&self, pair: usize, width: usize) -> f32 {
        let plain = f64::from(1.0 / libm::powf(self.base, (2 * pair) as f32 / width as f32));
        let (factor, slowness) = match self.scaling {
            Scaling::None => (1.0, 0.0),
            Scaling::Linear { factor } => (factor, 1.0),
            Scaling::Llama3 { factor, trained, turns: [few, many] } => {
                (factor, (many - trained * plain / TAU) / (many - few))
            }
            Scaling::Yarn { factor, trained, turns, truncates, .. } => {
                let pair_with = |turns: f64| width as f64 * (trained / turns / TAU).log(self.base.into()) / 2.0;
                let [slow, fast] = turns.map(pair_with);
                let [fast, slow] = if truncates { [fast.floor(), slow.ceil()] } else { [fast, slow] };
                let [fast, slow] = [fast.max(0.0), slow.min(width as f64 - 1.0)];
                (factor, (pair as f64 - fast) / if slow == fast { 0.001 } else { slow - fast })
            }
        };
        let slowness = slowness.clamp(0.0, 1.0);
        (plain / factor * slowness + plain * (1.0 - slowness)) as f32
    }
}

fn yarn(fields: &Fields, factor: f64, trained: f64) -> Result<Scaling> {
    let not_zero = |name: &str| fields.get::<f64>(name).map(|number| number.filter(|&number| number != 0.0));
    let gain_for = |weight: f64| 1.0 + 0.1 * weight * factor.max(1.0).ln();
    let gain = match (not_zero("mscale")?, not_zero("mscale_all_dim")?) {
        (Some(above), Some(below)) => gain_for(above) / gain_for(below),
        _ => gain_for(1.0),
    };
    let turns = [not_zero("beta_slow")?.unwrap_or(1.0), not_zero("beta_fast")?.unwrap_or(32.0)];
    let (truncates, gain) = (fields.or("truncate", true)?, fields.or("attention_factor", gain)?);
    Ok(Scaling::Yarn { factor, trained, turns, truncates, gain })
}
