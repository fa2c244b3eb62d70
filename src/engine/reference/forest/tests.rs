//! The fault rules, on trees small enough to work out by hand.

use super::*;
use crate::engine::LostWalks;
use crate::fault::ber::{Exposure, Pass, Redraw};
use crate::fault::{Fault, FaultKind};
use crate::model::forest::{Draft, DraftNode, DraftTree, Link, Missing, Test};
use crate::model::tensor::TensorId;
use crate::number::Format;

const CHILDREN: TensorId = TensorId(3);

/// Two trees over three features and three classes. The first has five nodes, so three bits of child index, and sends
/// the input `[0, 1, 9]` from node 0 to node 1 to leaf 3. The second is one leaf.
fn forest(link: Link) -> Forest {
    let split = |feature, threshold, children| DraftNode::Split {
        feature,
        test: Test::AtMost,
        threshold,
        missing: Missing::Goes { left: false },
        children,
    };
    let leaf = |values: [f32; 3]| DraftNode::Leaf(values.to_vec());
    let first = vec![
        split(1, 1.5, [1, 2]),
        split(2, 9.5, [3, 4]),
        leaf([0.0, 0.0, 0.5]),
        leaf([0.0, 0.5, 0.0]),
        leaf([0.25, 0.0, 0.25]),
    ];
    let draft = Draft {
        trees: [first, vec![leaf([0.125, 0.125, 0.25])]].map(|nodes| DraftTree { nodes, root: 0, sum: 0 }).to_vec(),
        features: 3,
        intake: Default::default(),
        classes: Some(vec![String::new(); 3]),
        leaf_width: 3,
        start: vec![0.0; 3],
        scale: 1.0,
        link,
    };
    draft.finish().unwrap()
}

fn infer(forest: &Forest, corruption: &Corruption, features: [f32; 3]) -> (Vec<f32>, LostWalks, u64) {
    let copy = FaultyCopy::new(forest, corruption);
    let mut inference = copy.inference(0, &features);
    (inference.scores(), inference.lost_walks, inference.flips)
}

fn flipped(forest: &Forest, tensor: TensorId, index: u32, bit: u8) -> (Vec<f32>, LostWalks) {
    let fault = Corruption::Fault(Place::Stored(tensor), Fault { index, bit, kind: FaultKind::Flip });
    let (scores, lost_walks, _) = infer(forest, &fault, [0.0, 1.0, 9.0]);
    (scores, lost_walks)
}

#[test]
fn a_threshold_that_becomes_nan_sends_the_input_right() {
    assert_eq!(infer(&forest(Link::Identity), &Corruption::None, [0.0, 1.0, 9.0]).0, [0.125, 0.625, 0.25]);
    assert_eq!(flipped(&forest(Link::Identity), Forest::THRESHOLDS, 0, 30).0, [0.125, 0.125, 0.75]);
}

#[test]
fn a_feature_index_out_of_range_reads_feature_zero() {
    let fault = Fault { index: 0, bit: 1, kind: FaultKind::Flip };
    let fault = Corruption::Fault(Place::Stored(Forest::FEATURE_INDICES), fault);
    assert_eq!(infer(&forest(Link::Identity), &fault, [2.0, 1.0, 1.0]).0, [0.125, 0.125, 0.75]);
    assert_eq!(infer(&forest(Link::Identity), &fault, [1.0, 2.0, 2.0]).0, [0.125, 0.625, 0.25]);
}

#[test]
fn a_tree_that_reaches_no_leaf_votes_for_the_first_class_unless_it_is_boosted() {
    let (out_of_range, endless) =
        (LostWalks { out_of_range: 1, endless: 0 }, LostWalks { out_of_range: 0, endless: 1 });
    assert_eq!(flipped(&forest(Link::Identity), CHILDREN, 0, 2), (vec![0.625, 0.125, 0.25], out_of_range));
    assert_eq!(flipped(&forest(Link::Identity), CHILDREN, 0, 0), (vec![0.625, 0.125, 0.25], endless));
    assert_eq!(flipped(&forest(Link::Softmax), CHILDREN, 0, 2), (vec![0.125, 0.125, 0.25], out_of_range));
    assert_eq!(flipped(&forest(Link::Identity), CHILDREN, 2, 0), (vec![0.125, 0.125, 0.75], LostWalks::default()));
}

#[test]
fn a_majority_counts_each_leafs_top_class() {
    let mut voting = forest(Link::Identity);
    voting.count_votes().unwrap();
    assert_eq!(infer(&voting, &Corruption::None, [0.0, 1.0, 10.0]).0, [0.5, 0.0, 0.5]);
    assert_eq!(flipped(&voting, CHILDREN, 0, 2).0, [0.5, 0.0, 0.5]);
    assert!(forest(Link::Softmax).count_votes().is_err());
}

#[test]
fn integer_formats_round_down_and_expose_their_own_bits() {
    let mut forest = forest(Link::Identity);
    assert_eq!(forest.store_thresholds(Format::Uint { width: 3 }).unwrap(), 1);
    assert_eq!(forest.tensor(Forest::THRESHOLDS).words.to_vec(), [1, 7]);
    assert!(forest.store_features(Format::Uint { width: 4 }, &[f32::NAN]).is_err());
    assert_eq!(forest.store_features(Format::Uint { width: 4 }, &[-1.0, 15.5, 16.0]).unwrap(), 2);
    assert_eq!(infer(&forest, &Corruption::None, [0.0, 1.9, 7.9]).0, [0.125, 0.625, 0.25]);

    let place = Place::Value(Forest::FEATURE_VALUES);
    let exposures = vec![Exposure { place, elements: 3, bits: 0xf, redraw: Redraw::Read }];
    let inverted = Corruption::Pass(Pass::flipping(exposures, 1.0, 0, 0));
    assert_eq!(infer(&forest, &inverted, [0.0, 14.0, 7.0]), (vec![0.375, 0.125, 0.5], LostWalks::default(), 8));
}
