//! `corrupt` on Darknet files. The tests in `python/tests` and `tests/tflite` load the other formats in their libraries.

use std::fs;

use crate::support::{Run, shell};

const CFG: &str = "[net]\nheight=2\nwidth=2\nchannels=1\n[convolutional]\nfilters=2\nsize=1\nactivation=leaky\n\
                   [connected]\noutput=3\nactivation=linear\n";

#[test]
fn faulty_darknet_weights_give_the_answers_of_a_replay_and_differ_in_those_words_alone() {
    let folder = tempfile::tempdir().unwrap();
    let floats = (0..31).map(|at| (at as f32 * 1.7).sin().to_bits());
    let weights = Vec::from_iter([0, 2, 0, 0, 0].into_iter().chain(floats).flat_map(u32::to_le_bytes));
    for (name, bytes) in [("net.cfg", CFG.as_bytes()), ("net.weights", &weights), ("x.csv", b"1,2,3,4\n0,-1,5,2\n")] {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let run = |line: &str| shell(&format!("bitstorm {line}"), folder.path());
    let faults = "--replay 0.weight:1:31:flip+1.weight:5::zero";
    run(&format!("corrupt --model net.cfg {faults} --out faulty.cfg")).exits(0);
    run(&format!("corrupt --model net.cfg {faults} --out alone.weights")).exits(0);
    run(&format!("corrupt --model net.cfg {faults} --out net.weights --overwrite")).exits(1);

    let answers = |flags: &str| run(&format!("predict --data x.csv --task values --device cpu {flags}")).exits(0).out;
    assert_eq!(answers("--model faulty.cfg"), answers(&format!("--model net.cfg {faults}")));
    assert_ne!(answers("--model faulty.cfg"), answers("--model net.cfg"));
    let [golden, faulty, alone] =
        ["net", "faulty", "alone"].map(|name| fs::read(folder.path().join(name).with_extension("weights")).unwrap());
    assert!(golden == weights && faulty == alone);
    assert_eq!(golden.chunks(4).zip(faulty.chunks(4)).filter(|(was, now)| was != now).count(), 2);
}
