//! Compares the gradient of every operation with finite differences, and the engines' backward passes with each other.

use std::sync::Arc;

use super::probes::Probes;
use super::{BackwardPass, Wanted};
use crate::dataset::Dataset;
use crate::engine::samples::networks::{self, Case, KINDS, Maker};
use crate::engine::samples::{detector, judges, wider};
use crate::engine::{Engine, gpu, native, reference};
use crate::error::{Built, Result};
use crate::model::builder::Slide;
use crate::model::guard::Guard;
use crate::model::network::{Network, ValueId};
use crate::model::op::{Attention, Binary, Digits, FixedFunction, FixedPair, Op, Pick, Requantise, Unary};
use crate::number::{Codec, Format, Multiplier};
use crate::outcome::{Rule, Task, judge};
use crate::plan::Graph;

type Evaluator = fn(Network, Dataset) -> Result<Vec<Vec<f32>>>;

const REFERENCE: Evaluator =
    |network, rows| Ok(reference::NetworkEngine::new(network.into(), rows.into(), Rule::PLAIN, &())?.golden_outputs());
const NATIVE: Evaluator = |network, rows| {
    let pool = native::thread_pool(Some(2))?;
    Ok(native::NetworkEngine::new(pool, network.into(), rows.into(), Rule::PLAIN, &())?.golden_outputs())
};
const ADAPTER: Evaluator = |network, rows| {
    let (device, profile) = (gpu::test_device(), gpu::Profile::SOFTWARE);
    Ok(gpu::NetworkEngine::new(device, profile, network.into(), rows.into(), Rule::PLAIN, &())?.golden_outputs())
};

fn probe(outputs: usize) -> Vec<(u32, f32)> {
    (0..)
        .zip(Maker::new(7, &[1, 1]).numbers(outputs, 0.2, 1.0))
        .map(|(at, it)| (at, [it, -it][at as usize % 2]))
        .collect()
}

/// The gradient of [`probe`] with respect to the input, from a backward pass in segments of this many elements.
fn gradient(network: &Network, input: &[f32], evaluate: Evaluator, segment: usize) -> Vec<f32> {
    let graph = Graph::new(Arc::new(network.clone()));
    let (wanted, weights) = ([Wanted::gradient(graph.network.input)], probe(network.output_elements()));
    let (pass, mut found) = (BackwardPass::in_segments(&graph, &wanted, segment).unwrap(), vec![0.0; input.len()]);
    pass.fetch(&wanted, &[(input, &weights)], &evaluate, |_, _, gradient| found.copy_from_slice(gradient)).unwrap();
    found
}

fn largest(values: &[f32]) -> f32 {
    crate::number::largest_magnitude(values)
}

/// Asserts that the gradient on `input` is within the share `within` of its largest element of the central differences
/// over `step`, wherever the network has no kink. All engines must give that gradient.
#[track_caller]
fn assert_matches_differences(name: &str, network: &Network, input: &[f32], [step, within]: [f32; 2]) {
    let (width, weights) = (input.len(), probe(network.output_elements()));
    let moved = |row: usize| {
        (0..width).map(move |at| input[at] + if at == row / 3 { step * (row % 3) as f32 - step } else { 0.0 })
    };
    let rows = Dataset {
        width,
        values: (0..3 * width).flat_map(moved).collect(),
        positions: (0..3 * width).collect(),
        labels: None,
    };
    let sum = |outputs: &Vec<f32>| weights.iter().zip(outputs).map(|(&(_, it), &output)| f64::from(it * output)).sum();
    let sums: Vec<f64> = REFERENCE(network.clone(), rows).unwrap().iter().map(sum).collect();
    let found = gradient(network, input, REFERENCE, usize::MAX);
    let (allowed, mut smooth) = (within * largest(&found), 0);
    assert!(allowed > 0.0, "{name} has no gradient");
    for (at, (sums, found)) in sums.chunks(3).zip(&found).enumerate() {
        let [left, right] = [sums[1] - sums[0], sums[2] - sums[1]].map(|rise| rise as f32 / step);
        if (left - right).abs() <= 2.0 * allowed {
            smooth += 1;
            assert!(
                (found - (left + right) / 2.0).abs() <= allowed,
                "{name}, element {at}: {found}, not {left} or {right}"
            );
        }
    }
    assert!(4 * smooth >= 3 * width, "{name} is smooth at only {smooth} of {width} elements");
    for evaluate in [NATIVE, ADAPTER] {
        let errors = gradient(network, input, evaluate, usize::MAX).into_iter().zip(&found).map(|(a, b)| a - b);
        assert!(largest(&Vec::from_iter(errors)) <= 1e-4 * largest(&found), "{name}");
    }
}

/// Checks the network that `build` makes on an input of `shape`, with values in `range`.
#[track_caller]
fn check(
    name: &str,
    shape: &[usize],
    range: [f32; 2],
    fineness: [f32; 2],
    build: impl FnOnce(&mut Maker, ValueId) -> Built<ValueId>,
) {
    let mut maker = Maker::new(3, shape);
    let (x, input) = (maker.builder.input(), maker.numbers(shape.iter().product(), range[0], range[1]));
    let y = build(&mut maker, x).unwrap();
    assert_matches_differences(name, &maker.builder.finish(&[y]).unwrap(), &input, fineness);
}

const FINE: [f32; 2] = [2e-3, 5e-3];

/// The two halves of the input `x`, which is one row.
fn halves(maker: &mut Maker, x: ValueId) -> Built<[ValueId; 2]> {
    let half = maker.builder.shape(x)[1] / 2;
    Ok([maker.builder.slice(x, 1, 0..half)?, maker.builder.slice(x, 1, half..2 * half)?])
}

#[test]
fn each_block_of_a_convolutional_network_has_the_gradient_of_its_differences() {
    for kind in 0..KINDS {
        check(&format!("block {kind}"), &[1, 4, 5, 6], [-1.5, 1.5], FINE, |maker, x| maker.block(kind, x));
    }
}

#[test]
fn layers_of_every_geometry_have_the_gradient_of_their_differences() {
    let slides = [
        (1, [1, 1], Slide::square(2, 0)),
        (2, [3, 2], Slide { dilation: [2, 1], ..Slide::square(1, 1) }),
        (1, [2, 2], Slide::square(1, 3)),
        (4, [3, 3], Slide::square(2, 1)),
        (1, [2, 3], Slide { stride: [3, 2], ..Slide::square(1, 1) }),
    ];
    for (groups, size, slide) in slides {
        check(&format!("{slide:?}"), &[1, 4, 6, 5], [-1.0, 1.0], FINE, |maker, x| {
            maker.conv(x, 4, groups, size, slide)
        });
    }
    check("transposed", &[1, 2, 3, 4], [-1.0, 1.0], FINE, |maker, x| {
        let kernel = maker.kernel(&[2, 3, 3, 3], 9);
        maker.builder.conv_transpose(x, &kernel, None, 1, Slide::square(2, 1), [5, 7])
    });
    check("attention", &[1, 5, 6], [-1.0, 1.0], FINE, |maker, x| {
        let [queries, keys, values] = [4, 4, 3].map(|width| maker.dense(x, width));
        let keys = maker.builder.transpose(keys?, &[0, 2, 1])?;
        let scores = maker.builder.product(queries?, keys)?;
        let shares = maker.builder.softmax(scores, &[2])?;
        maker.builder.product(shares, values?)
    });
    check("causal attention", &[1, 24, 1, 4], [-1.0, 1.0], FINE, |maker, x| {
        let parts =
            [0..8, 8..12, 12..16, 16..20, 20..24].map(|features| maker.builder.slice(x, 1, features).map(Into::into));
        let attention = Attention { heads: 4, kv_heads: 2, width: 2, positions: 4, scale: 0.9, window: 3 };
        maker.builder.apply(Op::Attention(attention), parts.into_iter().collect::<Built<_>>()?)
    });
    let Case { network, dataset, .. } = wider::encoder(0).unwrap();
    assert_matches_differences("encoder", &network, dataset.input(0), FINE);
}

#[test]
fn each_function_has_the_gradient_of_its_differences() {
    let guard = |clips| Unary::Guard(Guard { low: -1.0, high: 2.0, clips, alarms: true });
    let hard_sigmoid = Unary::HardSigmoid { alpha: 0.2, beta: 0.5 };
    let (clip, leaky) = (Unary::Clip { low: -1.0, high: 2.0 }, Unary::LeakyRelu { slope: 0.1 });
    let smooth = [Unary::Sigmoid, Unary::Tanh, Unary::Exp, Unary::Erf, Unary::Sin, Unary::Cos, Unary::Atan];
    for function in
        [Unary::RELU, clip, leaky, hard_sigmoid, Unary::HardSwish, guard(true), guard(false)].into_iter().chain(smooth)
    {
        check(&format!("{function:?}"), &[1, 24], [-4.0, 4.0], FINE, |maker, x| maker.builder.unary(function, x));
    }
    for function in [Unary::Log, Unary::Sqrt] {
        check(&format!("{function:?}"), &[1, 24], [0.3, 4.0], FINE, |maker, x| maker.builder.unary(function, x));
    }
    for function in [Binary::Add, Binary::Sub, Binary::Mul, Binary::Div, Binary::PRelu, Binary::Max, Binary::Remainder]
    {
        check(&format!("{function:?}"), &[1, 12], [-2.0, 2.0], FINE, |maker, x| {
            let [a, b] = halves(maker, x)?;
            let (a, b) = (maker.builder.reshape(a, &[6, 1])?, maker.builder.unary(Unary::Exp, b)?);
            maker.builder.binary(function, a, b)
        });
    }
    check("a mask", &[1, 24], [-2.0, 2.0], FINE, |maker, x| {
        let [a, b] = halves(maker, x)?;
        let is_less = maker.builder.binary(Binary::Less, a, b)?;
        maker.builder.binary(Binary::Keep, a, is_less)
    });
    check("a pick", &[1, 18], [0.0, 4.0], FINE, |maker, x| {
        let (rows, positions) = (maker.builder.slice(x, 1, 0..12)?, maker.builder.slice(x, 1, 12..18)?);
        maker
            .builder
            .apply(Op::Pick(Pick { batches: 1, rows: 3, length: 4, picks: 6 }), vec![rows.into(), positions.into()])
    });
}

/// The differences are over many levels, so they show the slope that rounding leaves on average.
#[test]
fn rounding_passes_the_gradient_through_until_it_saturates() {
    let (shape, coarse) = ([1, 24], [40.0, 0.05]);
    let quantise = Unary::Quantise { step: 0.5, low: -1000.0, high: 1500.0 };
    for function in [Unary::Floor, Unary::Round, quantise] {
        check(&format!("{function:?}"), &shape, [-1000.0, 1000.0], coarse, |maker, x| maker.builder.unary(function, x));
    }
    for format in [Format::F16, Format::Fixed { width: 12, fraction: 2 }] {
        let store = Op::Store(Codec::plain(format));
        check(&format!("{format:?}"), &shape, [-1000.0, 1000.0], coarse, |maker, x| {
            maker.builder.apply(store, vec![x.into()])
        });
    }
    check("a quotient", &shape, [-900.0, 900.0], coarse, |maker, x| {
        maker.builder.with_scalar(Binary::Quotient, x, 0.7)
    });
    check("an int32 bias", &shape, [-900.0, 900.0], coarse, |maker, x| {
        maker.builder.with_scalar(Binary::AddInt32, x, 5.0)
    });
    check("a table", &shape, [-900.0, 900.0], coarse, |maker, x| {
        let (table, levels) =
            (maker.builder.table([-1000, 1000], |level| (level * level) as f32), maker.builder.unary(Unary::Round, x)?);
        maker.builder.looked_up(levels, &table)
    });
    for digits in [Digits::WHOLE, Digits { count: 2, bits: 1 }] {
        check(&format!("{digits:?}"), &[1, 2, 4, 3], [-900.0, 900.0], coarse, |maker, x| {
            let multipliers =
                maker.builder.constant(&[2, 2], &[1.7, 0.9].map(|it| Multiplier::new(it).to_floats()).concat());
            let requantise = Requantise { channels: 2, digits, is_int64: false, zero_point: 0, bounds: [-2000, 1000] };
            let levels = maker.builder.unary(Unary::Round, x)?;
            maker.builder.requantise(requantise, levels, &multipliers, &[])
        });
    }
}

#[test]
fn fixed_point_functions_have_the_gradient_of_what_they_approximate() {
    let (shape, range, coarse) = ([1, 12], [500.0, 1000.0], [16.0, 0.05]);
    let pair = |function, shift, factor| FixedPair {
        multipliers: [0.5, 0.31, factor].map(Multiplier::new),
        ..FixedPair::plain(function, shift, [-1 << 22, 1 << 22])
    };
    let functions = [
        pair(FixedFunction::Sum, 15, 0.01),
        pair(FixedFunction::Difference, 15, 0.01),
        pair(FixedFunction::SquaredDifference, 4, 0.01),
        pair(FixedFunction::Product, 0, 0.3),
        pair(FixedFunction::Share, 22, 0.0),
        pair(FixedFunction::OverRoot, 16, 0.0),
    ];
    for pair in functions {
        check(&format!("{:?}", pair.function), &shape, range, coarse, |maker, x| {
            let levels = maker.builder.unary(Unary::Round, x)?;
            let ([mut a, mut b], builder) = (halves(maker, levels)?, &mut maker.builder);
            if matches!(pair.function, FixedFunction::Share | FixedFunction::OverRoot) {
                b = builder.binary(Binary::Fixed(FixedPair::plain(FixedFunction::Join, 0, [0, 0])), b, b)?;
            }
            if pair.function == FixedFunction::Share {
                let words = builder.table([0, 1023], |level| FixedPair::word(level << 20));
                a = builder.looked_up(a, &words)?;
            }
            builder.binary(Binary::Fixed(pair), a, b)
        });
    }
}

#[test]
fn recomputing_the_forward_pass_in_segments_changes_no_gradient() {
    for Case { network, dataset, .. } in [networks::case(14), networks::case(15), wider::encoder(0).unwrap()] {
        let [whole, cut] = [usize::MAX, 300].map(|segment| gradient(&network, dataset.input(0), REFERENCE, segment));
        assert!(largest(&whole) > 0.0);
        assert_eq!(whole, cut);
    }
}

/// The bounds of one output at a time are where the task's own judge changes its verdict.
#[test]
fn an_output_that_moves_alone_is_unsafe_just_beyond_its_bounds() {
    // A detector's bounds leave out how a crowd of boxes suppress each other, so here no box suppresses another.
    let mut detector = detector::detector(0, 0.0);
    Arc::make_mut(&mut detector.network).readout.suppression.overlap = 1.0;
    let mut cases = vec![networks::case(1), networks::case(4), detector];
    cases.extend([judges::tokens(0), judges::multi_label(0), judges::allowances(0)].map(Result::unwrap));
    for Case { network, dataset, rule } in cases {
        let (input, golden) = (dataset.input(0), &REFERENCE((*network).clone(), dataset.first(1)).unwrap()[0]);
        let (answer, mut verdicts) = (judge::prediction(&network, &rule, golden.clone()), [0, 0]);
        let bounds = Probes::new(&network, &rule, golden, input, 8).reciprocal_bounds.concat();
        for ((output, reciprocal), share) in bounds.into_iter().flat_map(|bound| [(bound, 0.8), (bound, 1.25)]) {
            let (mut moved, is_bounded) = (golden.clone(), reciprocal != 0.0);
            moved[output as usize] += if is_bounded { share / reciprocal } else { 0.0 };
            let is_unsafe = judge::network(&network, &rule, &answer, &moved, input, None).0.r#unsafe == 1;
            verdicts[usize::from(is_unsafe == (is_bounded && share > 1.0))] += usize::from(is_bounded);
        }
        let [wrong, right] = verdicts;
        // A detector's bounds are not all exact: those on a box's place and size are linear.
        let allowed = if rule.task == Task::Detection { right / 100 } else { 0 };
        assert!(right > 0 && wrong <= allowed, "{rule:?}: {verdicts:?}");
    }
}
