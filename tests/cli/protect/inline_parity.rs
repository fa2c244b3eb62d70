//! `inline-parity`, which keeps each word's parity in its own lowest bit.

use std::process::Command;

use super::{column, listed, number, on_forest, run};
use crate::support::{Run, bitstorm, rows, test_data};

#[test]
fn a_word_that_fails_its_parity_is_read_as_zero_and_raises_the_alarm() {
    let flags = "--format int4 --protect inline-parity --protect-tensors fc3.weight --verify 1000";
    let every_bit = |index: usize| (0..4).map(move |bit| format!("fc3.weight,{index},{bit},flip\n"));
    let (summary, faults) =
        listed(run(flags), &format!("tensor,index,bit,fault\n{}", String::from_iter((0..40).flat_map(every_bit))));
    assert!(summary["extra_bits"] == 0 && summary["answers_changed"].is_number());
    assert_eq!(column(&faults, "detected"), [4; 160]);
    // Whichever bit flips, the word becomes 0. So a word that is 0 already is Masked.
    let (masked, faults) = (column(&faults, "masked"), rows(&faults));
    assert!(masked.chunks(4).all(|word| word == [word[0]; 4]) && masked.contains(&0));
    assert!(faults.iter().filter(|row| number(&row["golden_value"]) == 0.0).all(|row| row["masked"] == 4));

    // Every golden word has an even number of ones, so the levels 1 and 2 no longer occur, and 3 does.
    let step = faults
        .iter()
        .map(|row| (number(&row["faulty_value"]) - number(&row["golden_value"])).abs())
        .fold(1.0, f64::min);
    let levels = Vec::from_iter(faults.iter().map(|row| (number(&row["golden_value"]) / step).round() as i8 & 0xf));
    assert!(levels.iter().all(|level| level.count_ones() % 2 == 0) && levels.contains(&3), "{levels:?}");
}

#[test]
fn a_sign_and_an_exponent_do_no_more_than_the_lowest_bit_and_two_flips_get_past() {
    let list = "tensor,index,bit,fault,burst\nfc3.bias,7,0,flip,1\nfc3.bias,7,30,flip,1\nfc3.bias,7,29,flip,2\n";
    let [bare, inline] = ["none", "inline-parity"].map(|scheme| listed(run(&format!("--protect {scheme}")), list).1);
    assert!(column(&bare, "unsafe")[1] > 0);
    assert_eq!(column(&inline, "unsafe"), [0, 0, column(&bare, "unsafe")[2]]);
    assert_eq!(column(&inline, "detected"), [4, 4, 0]);
}

#[test]
fn what_two_copies_outvote_is_zeroed_too() {
    let flags =
        "--tensors fc3.bias --bits 30 --fault flip --exhaustive --these-inputs --ser 1e-6/bit/hour --scrub-every 1000h";
    let piled_up =
        |scheme: &str| number(&run(&format!("{flags} --protect {scheme}")).json()["fit"]["piled_up"]["estimate"]);
    assert!(piled_up("tmr:30") > 0.0 && piled_up("tmr:30+inline-parity") == 0.0);
}

#[test]
fn a_replaced_word_is_caught_if_it_has_an_odd_number_of_ones() {
    let list = "tensor,index,bit,fault\nfc3.bias,7,,word:0x70000000\nfc3.bias,7,,word:0x78000000\n";
    let faults = listed(run("--protect inline-parity"), list).1;
    assert!(column(&faults, "detected") == [4, 0] && column(&faults, "unsafe")[0] == 0);
    assert!(column(&faults, "unsafe")[1] > 0);
}

#[test]
fn indices_are_refused() {
    on_forest("run", "--protect inline-parity --target child-index").is_refused(2, &["inline-parity", "holds indices"]);
    on_forest("run", "--protect inline-parity --target threshold --count 100").exits(0);
}

fn on_digits_in(model: &str, flags: &str) -> Command {
    let mut command = bitstorm(["run", "--data", "models/digits-images.idx.gz", "--limit", "8", "--fault", "flip"]);
    command.args(["--protect", "inline-parity", "--model"]).arg(test_data(&format!("data/quantised/{model}.onnx")));
    command.args(flags.split_whitespace());
    command
}

#[test]
#[ignore = "needs BITSTORM_TEST_DATA"]
fn a_quantised_model_takes_it_everywhere_but_in_its_scales() {
    for model in ["digits-qdq", "digits-qoperator"] {
        on_digits_in(model, "--target stored").is_refused(2, &["scales or zero points"]);
        let total = &on_digits_in(model, "--count 300 --verify 300").json()["total"];
        assert!(total["detected"] == total["trials"] && number(&total["safe"]) > 0.0);
    }
}
