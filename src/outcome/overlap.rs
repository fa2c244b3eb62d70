//! How well a segmentation's masks match their labels.

/// The label of a pixel that is left out of accuracy and IoU.
const IGNORED: u32 = 255;

/// The share of the pixels that have their label's class, and the mean over the classes of intersection over union.
/// Both take all inputs together. A class that neither side has is left out of the mean.
pub fn accuracy_and_mean_iou(found: &[u32], labels: &[u32], classes: usize) -> Option<[f64; 2]> {
    let (mut shared, mut either, mut pixels) = (vec![0_u64; classes], vec![0_u64; classes], 0_u64);
    for (&found, &label) in found.iter().zip(labels).filter(|(_, label)| **label != IGNORED) {
        pixels += 1;
        either[found as usize] += 1;
        (if found == label { &mut shared } else { &mut either })[label as usize] += 1;
    }
    let present = shared.iter().zip(either).filter(|(_, either)| *either > 0);
    let ratios: Vec<f64> = present.map(|(&shared, either)| shared as f64 / either as f64).collect();
    let accuracy = shared.iter().sum::<u64>() as f64 / pixels as f64;
    (pixels > 0).then(|| [accuracy, ratios.iter().sum::<f64>() / ratios.len() as f64])
}
