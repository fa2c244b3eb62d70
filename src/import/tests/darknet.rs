use std::fs;

use tempfile::TempDir;

use super::*;
use crate::model::tensor::Role;

const DETECTOR: &str = "[net]\nwidth=4\nheight=2\nchannels=1\nbatch=64\n\
    [convolutional]\nfilters=2\nsize=3\npad=1\nbatch_normalize=1\nactivation=mish\n\
    [maxpool]\nsize=2\nstride=2\n\
    [upsample]\n\
    [shortcut]\nfrom=-3\n\
    [route]\nlayers=-1, 0\ngroups=2\ngroup_id=1\n\
    [convolutional]\nfilters=6\nstride=2\nactivation=linear\n\
    [yolo]\nclasses=1\nanchors=9,9, 1,1\nmask=1\nnum=2\nscale_x_y=2\n";

/// Weights for [`DETECTOR`], whose last layer gives its bias alone.
fn detector_weights() -> Vec<f32> {
    [&[0.5; 8 + 18][..], &[0.0, 20.0, 0.0, 2_f32.ln(), 20.0, 20.0], &[0.0; 12]].concat()
}

fn weights_file(minor: u32, values: &[f32]) -> Vec<u8> {
    let header = &[0, minor, 0, 7, 0][..if minor < 2 { 4 } else { 5 }];
    header.iter().copied().chain(values.iter().map(|value| value.to_bits())).flat_map(u32::to_le_bytes).collect()
}

fn read(folder: &TempDir, cfg: &[u8], weights: &[u8]) -> Result<Network> {
    fs::write(folder.path().join("net.weights"), weights).unwrap();
    network(&folder.path().join("net.cfg"), cfg, &LoadOptions::default())
}

fn read_text(cfg: &str, values: &[f32]) -> Result<Network> {
    read(&TempDir::new().unwrap(), cfg.as_bytes(), &weights_file(2, values))
}

#[test]
fn tensors_are_named_by_section_and_boxes_are_placed_by_their_anchors() {
    let network = read_text(DETECTOR, &detector_weights()).unwrap();
    let hit = network.tensors.iter().filter(|tensor| tensor.role != Role::Constant);
    let names: Vec<&str> = hit.map(|tensor| tensor.name.as_str()).collect();
    assert_eq!(names, ["0.weight", "0.scale", "0.bias", "0.mean", "0.variance", "5.weight", "5.bias"]);
    let Prediction::Detections(detections) = answer(network, 1.0).unwrap() else { panic!("not a detector") };
    let boxes: Vec<_> = detections.iter().map(|found| (found.centre, found.size)).collect();
    assert_eq!(boxes, [([0.25, 1.5], [0.25, 1.0]), ([0.75, 1.5], [0.25, 1.0])]);
}

#[test]
fn a_dense_layer_keeps_its_statistics_after_its_kernel_under_either_header() {
    let cfg = b"[net]\ninputs=2\n[connected]\noutput=1\nbatch_normalize=1\nactivation=leaky\n[dropout]\n[cost]\n";
    let [bias, scale, mean, variance] = [1.0, 8.0, 9.0, 4.0];
    for minor in [1, 2] {
        let weights = weights_file(minor, &[bias, 2.0, 3.0, scale, mean, variance]);
        let answer = answer(read(&TempDir::new().unwrap(), cfg, &weights).unwrap(), 1.0).unwrap();
        assert!(matches!(&answer, Prediction::Outputs(y) if (y[0] + 1.5).abs() < 1e-5), "{answer:?}");
    }
}

#[test]
fn comments_spaces_and_windows_text_change_nothing() {
    let untidy = DETECTOR.replace('=', " = ").replace('\n', " # note\r\n\r\n ; more\r\n\t").replace("net", "Net");
    let clean = read_text(DETECTOR, &detector_weights()).unwrap();
    assert_eq!(read_text(&format!("\u{feff}{untidy}"), &detector_weights()).unwrap(), clean);
}

#[test]
fn all_that_is_not_supported_is_listed_at_once() {
    let cfg = DETECTOR.replace("pad=1", "xnor=1").replace("upsample", "reorg").replace("linear", "elu");
    let message = read_text(&cfg, &[]).unwrap_err().to_string();
    for part in ["3 parts", "[convolutional] at line 6: not supported: \"xnor=1\"", "[reorg] at line 15", "\"elu\""] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn weights_of_any_other_length_are_refused() {
    let (folder, whole) = (TempDir::new().unwrap(), weights_file(2, &detector_weights()));
    let longer = [&whole[..], &[0; 8]].concat();
    for length in (0..longer.len()).filter(|&length| length != whole.len()) {
        let message = read(&folder, DETECTOR.as_bytes(), &longer[..length]).unwrap_err().to_string();
        assert!(message.contains("net.weights: ") && message.contains("is it whole"), "{message}");
    }
}

#[test]
fn no_number_in_a_cfg_is_too_large_to_refuse() {
    let (folder, weights) = (TempDir::new().unwrap(), weights_file(2, &detector_weights()));
    for (at, _) in DETECTOR.match_indices(|letter: char| letter.is_ascii_digit()) {
        for number in ["0", "-1", "2147483647", "4294967295", "99999999999999999999"] {
            let cfg = format!("{}{number}{}", &DETECTOR[..at], &DETECTOR[at + 1..]);
            refused_or_runs(folder.path(), read(&folder, cfg.as_bytes(), &weights));
        }
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_damaged_cfg_is_refused_or_runs(
        cfg in corrupted(DETECTOR.into(), prop_oneof![b'0'..=b'9', prop::sample::select(&b"-,=[]#\n\xff"[..])]),
        cut in prop::option::weighted(0.2, any::<Index>()),
    ) {
        let (folder, cfg) = (TempDir::new().unwrap(), &cfg[..cut.map_or(cfg.len(), |cut| cut.index(cfg.len()))]);
        refused_or_runs(folder.path(), read(&folder, cfg, &weights_file(2, &detector_weights())));
    }

    #[test]
    fn damaged_weights_are_refused_or_run(weights in corrupted(weights_file(2, &detector_weights()), any::<u8>())) {
        let folder = TempDir::new().unwrap();
        refused_or_runs(folder.path(), read(&folder, DETECTOR.as_bytes(), &weights));
    }
}
