//! Tests of plans that need no engine.

use crate::engine::samples::networks::{Case, Maker, places, roomy_case};
use crate::engine::samples::wider::encoder;
use crate::fault::Place;
use crate::model::Task;
use crate::model::builder::Slide;
use crate::model::op::{Fold, Op};
use crate::model::tensor::TensorId;
use crate::plan::{Action, Graph, Metric, Plan, Route, Shortcuts};

fn graph_of(case: &Case) -> Graph {
    Graph::new(case.network.clone())
}

#[test]
fn a_window_grows_with_each_layer_and_saves_most_of_the_work() {
    let graph = graph_of(&roomy_case(14));
    let route = |windows| {
        Route::new(&graph, Place::Value(graph.network.input), &Shortcuts { windows, ..Shortcuts::all(0) }, false)
    };
    let (plan, whole) = (route(true).plan, route(false).plan);
    let layers = plan.steps.iter().filter(|step| step.cropped.is_some());
    let sizes: Vec<[usize; 2]> = layers.map(|step| plan.temp(step.output).crop.as_ref().unwrap().size).collect();
    assert_eq!(sizes, [[2, 1], [4, 3], [6, 5], [4, 3]]);
    assert!(2 * plan.work(&graph) < whole.work(&graph));
}

/// The plan of a sweep over the weights of three layers, of which the second has this stride.
fn sweep_of_three_layers(stride: usize) -> (Graph, Plan) {
    let mut maker = Maker::new(0, &[1, 2, 8, 8]);
    let first = maker.conv(maker.builder.input(), 2, 1, [1, 1], Slide::default()).unwrap();
    let second = maker.conv(first, 2, 1, [1, 1], Slide::square(stride, 0)).unwrap();
    let pooled = maker.builder.global_pool(second, Fold::MEAN).unwrap();
    let flat = maker.builder.flatten(pooled).unwrap();
    let scores = maker.dense(flat, 3).unwrap();
    let case = maker.finish(&[scores], 1, Task::Classification);
    let stored: Vec<Place> =
        places(&case.network).iter().map(|it| it.0).filter(|it| matches!(it, Place::Stored(_))).collect();
    (graph_of(&case), Plan::of_masks(&graph_of(&case), &stored, &Shortcuts::all(0)))
}

fn nan_metrics(stride: usize) -> Vec<usize> {
    let (_, plan) = sweep_of_three_layers(stride);
    plan.filters.iter().map(|filter| if let Metric::Nan { enough, .. } = filter.metric { enough } else { 0 }).collect()
}

#[test]
fn one_nan_settles_a_trial_only_where_no_layer_can_step_over_it() {
    assert_eq!(nan_metrics(1)[0], 1);
    assert_eq!(nan_metrics(2)[0], 2 * 8 * 8, "every element must be NaN");
}

#[test]
fn a_nan_in_a_kernel_settles_a_copy_only_if_it_is_sure_to_become_every_output() {
    let flooding = |stride| {
        let (graph, plan) = sweep_of_three_layers(stride);
        let layers = graph.network.nodes.iter().filter(|node| matches!(node.op, Op::Linear(_)));
        Vec::from_iter(layers.map(|node| plan.is_flooded_by(&graph, node.views().next().unwrap().tensor)))
    };
    assert_eq!(flooding(1), [true, true, false], "a NaN in the last layer reaches one score");
    assert_eq!(flooding(2), [false, true, false]);
}

#[test]
fn a_mask_on_the_output_leaves_nothing_sure() {
    let graph = graph_of(&roomy_case(14));
    let mut all: Vec<Place> = places(&graph.network).iter().map(|it| it.0).collect();
    all.sort();
    let plan = Plan::of_masks(&graph, &all, &Shortcuts::all(0));
    assert!(plan.filters.is_empty());
    assert!((0..graph.network.tensors.len()).all(|tensor| !plan.is_flooded_by(&graph, TensorId(tensor))));
}

#[test]
fn a_feature_stays_in_one_channel_from_one_dense_layer_on_tokens_to_the_next() {
    let case = encoder(0).unwrap();
    let graph = graph_of(&case);
    let gathers = |graph: &crate::model::network::Network| {
        graph.nodes.iter().filter(|node| matches!(node.op, Op::Gather { .. })).count()
    };
    // The remaining gathers transpose the input and its copy, take the first token, and give the output.
    assert_eq!((gathers(&case.network), gathers(&graph.network)), (7, 4));
    let stored = places(&case.network).into_iter().map(|it| it.0).filter(|it| matches!(it, Place::Stored(_)));
    let routes = Vec::from_iter(stored.map(|place| Route::new(&graph, place, &Shortcuts::all(0), false)));
    assert!(routes.iter().all(|route| route.injection.is_some()));
    assert!(routes[0].plan.steps.iter().any(|step| matches!(step.action, Action::Update { .. })));
}
