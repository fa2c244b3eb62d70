//! Tests that leaving out the work on unread tokens changes no count.

use std::sync::Arc;

use super::engines;
use crate::engine::Request;
use crate::engine::agreement::disagreement;
use crate::engine::samples::networks::{Case, Maker, faults, places};
use crate::error::Built;
use crate::fault::Place;
use crate::model::network::Network;
use crate::model::op::{Binary, Fold, Op, Unary};
use crate::outcome::Task;

/// One block of a transformer over nine tokens, and a head that reads the tokens `read`.
fn classifier(read: &[usize]) -> Built<Case> {
    let mut maker = Maker::new(3, &[1, 9, 5]);
    let tokens = maker.dense(maker.builder.input(), 8)?;
    let [queries, keys, values] = [(); 3].map(|()| maker.dense(tokens, 8));
    let keys = maker.builder.transpose(keys?, &[0, 2, 1])?;
    let scores = maker.builder.product(queries?, keys)?;
    let shares = maker.builder.softmax(scores, &[2])?;
    let mixed = maker.builder.product(shares, values?)?;
    let sum = maker.builder.binary(Binary::Add, tokens, mixed)?;
    let mean = maker.builder.reduce(sum, Fold::MEAN, &[2], true)?;
    let centred = maker.builder.binary(Binary::Sub, sum, mean)?;
    let hidden = maker.dense(centred, 12)?;
    let hidden = maker.builder.unary(Unary::Erf, hidden)?;
    let update = maker.dense(hidden, 8)?;
    let sum = maker.builder.binary(Binary::Add, sum, update)?;
    let picked = maker.builder.slice(sum, 1, read.iter().copied())?;
    let picked = maker.builder.flatten(picked)?;
    let output = maker.dense(picked, 4)?;
    Ok(maker.finish(&[output], 6, Task::Classification))
}

fn work_of_layers(network: &Network) -> u64 {
    network.nodes.iter().filter(|node| matches!(node.op, Op::Linear(_))).map(|node| network.work(node)).sum()
}

#[test]
fn a_head_that_reads_one_token_gives_the_same_counts_with_half_the_work() {
    for token in [0, 8] {
        let whole = classifier(&[token]).unwrap();
        let trimmed = Case { network: Arc::new(whole.network.without_unread_tokens().unwrap()), ..whole.clone() };
        assert!(work_of_layers(&trimmed.network) < work_of_layers(&whole.network) / 2);
        let ([mut expected, ..], mut found) = (engines(&whole), engines(&trimmed));
        assert_eq!(found[0].golden_outputs(), expected.golden_outputs());
        let stored = places(&whole.network).into_iter().filter(|(place, ..)| matches!(place, Place::Stored(_)));
        for (place, elements, bits) in stored {
            let faults = faults(1, elements, bits);
            let expected = expected.run(Request::faults(place, &faults), &()).unwrap().by_fault();
            for engine in &mut found {
                let counts = engine.run(Request::faults(place, &faults), &()).unwrap().by_fault();
                assert_eq!(disagreement(&counts, &expected), None, "{place:?}");
            }
        }
    }
}

#[test]
fn a_head_that_reads_several_tokens_leaves_every_layer_whole() {
    assert!(classifier(&[0, 3]).unwrap().network.without_unread_tokens().is_none());
}
