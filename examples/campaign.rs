//! Ranks three number formats by the harm that flipped weight bits do to the demo's model.
//!
//! Run it with `cargo run --release --example campaign`.

use std::path::Path;

use bitstorm::Settings;

fn main() -> bitstorm::Result<()> {
    let models = Path::new(env!("CARGO_MANIFEST_DIR")).join("models");
    let settings = Settings::new(models.join("lenet5.onnx"), models.join("digits-images.idx.gz"))
        .set("limit", "20")
        .set("fault", "flip")
        .set("count", "5000");

    for format in ["f32", "f16", "int8"] {
        let summary = bitstorm::run(&settings.clone().set("format", format))?;
        summary.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        let rate = summary.total.rates.r#unsafe;
        if let (Some(estimate), Some(high), Some(bits)) = (rate.estimate, rate.high, summary.total.unsafe_bits) {
            println!(
                "{format:>4}: {:.2}% Unsafe (at most {:.2}%), {bits:.0} unsafe bits",
                100.0 * estimate,
                100.0 * high
            );
        }
    }
    Ok(())
}
