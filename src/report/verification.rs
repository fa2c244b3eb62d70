//! The report's section on `--verify`.

use std::collections::HashMap;

use super::layers::{LayerColumn, TensorName};
use super::page::Page;
use super::wording;
use crate::outcome::Tally;
use crate::results::Verification;

/// Adds what the reference engine found to `page`. `layers` has each tensor's layer, by the tensor's name.
pub fn fill(page: &mut Page, verification: &Verification, layers: &HashMap<&str, &str>) {
    let Verification { passed, differences, disagreements, .. } = verification;
    let verdict = if *passed { "passed" } else { "FAILED" };
    let section = page.section("Verification").also_in_terminal().text(format!(
        "Verification {verdict} on {}: the reference engine differs in {} Unsafe, {} SDC-1 and {} non-finite trials.",
        wording::verified(verification),
        differences.r#unsafe,
        differences.top1_changed,
        differences.non_finite
    ));
    if disagreements.is_empty() {
        return;
    }
    let counters = |tally: &Tally| [tally.masked, tally.safe, tally.r#unsafe, tally.top1_changed, tally.non_finite];
    let rows = disagreements.iter().map(|found| {
        let at = &found.address;
        let pairs = counters(&found.counted).into_iter().zip(counters(&found.reference));
        let address = [at.tensor.clone(), at.kind(), at.index.to_string(), at.bit_cell()];
        address.into_iter().chain(pairs.map(|(counted, reference)| format!("{counted}/{reference}"))).collect()
    });
    let header = ["Tensor", "Fault", "Index", "Bit", "Masked", "Safe", "Unsafe", "SDC-1", "Not finite"];
    let tensors = disagreements.iter().map(|found| found.address.tensor.as_str());
    let names = tensors.map(|tensor| TensorName { tensor, layer: layers.get(tensor.trim()).copied() });
    section.text(
        "Disagreements, as counted/reference. Masked against Safe depends on the order of sums, and is no error:",
    );
    LayerColumn::on_page(names).add_table(section, &header, 2, rows);
}
