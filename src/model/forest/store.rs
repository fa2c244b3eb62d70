//! Applies the settings that change how a forest is stored and run.

use super::{Forest, Vote};
use crate::error::{Error, Result};
use crate::model::Task;
use crate::number::{Codec, Format, PackedWords};

impl Forest {
    /// Encodes the thresholds in `format`, and returns how many of them saturated.
    pub fn store_thresholds(&mut self, format: Format) -> Result<u64> {
        let tensor = &mut self.tensors[Self::THRESHOLDS.0];
        let values = tensor.values();
        let (codec, saturated) = fit(format, &values, "--format")?;
        tensor.words = PackedWords::new(codec.format, values.iter().map(|&value| codec.encode(0, value)));
        tensor.codec = codec;
        Ok(saturated)
    }

    /// Sets the format of feature values, and returns how many of all the inputs' `values` saturate in it.
    pub fn store_features(&mut self, format: Format, values: &[f32]) -> Result<u64> {
        let (codec, saturated) = fit(format, values, "--activation-format")?;
        if !codec.decode(0, codec.encode(0, f32::NAN)).is_nan() && values.iter().any(|value| value.is_nan()) {
            return Err(Error::Invalid(format!(
                "the data has missing values, which --activation-format {format} cannot store; fill them in, or use \
                 f32, f16 or bf16"
            )));
        }
        self.feature_codec = codec;
        Ok(saturated)
    }

    /// Switches to majority voting, in which each tree casts one vote for its leaf's top class.
    pub fn count_votes(&mut self) -> Result<()> {
        if self.vote.is_none() {
            return Err(Error::Invalid(
                "--vote majority needs a random forest classifier; this model's trees add up numbers".into(),
            ));
        }
        self.start = vec![0.0; self.outputs()];
        self.scale = self.share();
        self.vote = Some(Vote::Majority);
        Ok(())
    }

    /// The task that the file states, unless another that fits is `wanted`.
    pub fn task(&self, wanted: Option<Task>) -> Result<Task> {
        match (wanted, &self.classes) {
            (None | Some(Task::Classification), Some(_)) => Ok(Task::Classification),
            (None | Some(Task::Values), _) => Ok(Task::Values),
            _ => Err(Error::Invalid("this tree ensemble's outputs do not fit that --task; leave the flag out".into())),
        }
    }
}

/// The codec of `format` for `values`, and how many of them it saturates.
fn fit(format: Format, values: &[f32], flag: &str) -> Result<(Codec, u64)> {
    if format.is_per_channel() {
        return Err(Error::Usage(format!("{flag} {format}: a forest has no channels; use int{}", format.bits())));
    }
    if matches!(format, Format::Fp8(_)) {
        return Err(Error::Usage(format!(
            "{flag} {format} is not for a forest; use f16, bf16, fixedW.F, intN or uintN"
        )));
    }
    if format == Format::F32 {
        return Ok((Codec::plain(format), 0));
    }
    let largest = values.iter().filter(|value| value.is_finite()).fold(0.0, |largest, value| value.abs().max(largest));
    let codec = Codec::spanning(format, largest);
    let saturated = values.iter().filter(|&&value| codec.saturates(0, value)).count();
    Ok((codec, saturated as u64))
}
