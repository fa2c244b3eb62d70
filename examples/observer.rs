//! An observer of one's own: how often faults push a layer beyond its golden range, where a range check would see them.
//!
//! Run it with `cargo run --release --example observer`.

use std::path::Path;

use bitstorm::{Observation, Observer, Settings};

#[derive(Clone, Default)]
struct BeyondRange {
    /// The largest golden magnitude over all inputs.
    limit: f32,
    /// The largest magnitude of each faulty trial.
    peaks: Vec<f32>,
}

/// A NaN counts as beyond any range.
fn peak(values: &[f32]) -> f32 {
    values.iter().map(|value| if value.is_nan() { f32::INFINITY } else { value.abs() }).fold(0.0, f32::max)
}

impl Observer for BeyondRange {
    type Output = f64;

    fn reset(&mut self) {
        *self = Self::default();
    }

    fn golden(&mut self, seen: &Observation<'_>) {
        self.limit = self.limit.max(peak(seen.values));
    }

    fn faulty(&mut self, seen: &Observation<'_>) {
        self.peaks.push(peak(seen.values));
    }

    fn result(&self) -> f64 {
        self.peaks.iter().filter(|&&peak| peak > 2.0 * self.limit).count() as f64 / self.peaks.len() as f64
    }
}

fn main() -> bitstorm::Result<()> {
    let models = Path::new(env!("CARGO_MANIFEST_DIR")).join("models");
    let settings = Settings::new(models.join("lenet5.onnx"), models.join("digits-images.idx.gz"))
        .set("limit", "10")
        .set("tensors", "conv1.weight")
        .set("fault", "flip")
        .set("bits", "23-30")
        .set("count", "200")
        .set("watch", "/Relu*,scores");

    let observed = bitstorm::observe(&settings, &BeyondRange::default())?;
    observed.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    for (tensor, share) in observed.tensors {
        println!("{tensor:<18} {:5.1}% of trials go beyond twice the golden range", 100.0 * share);
    }
    Ok(())
}
