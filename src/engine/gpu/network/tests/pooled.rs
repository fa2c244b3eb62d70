//! Tests of layers that are fused with the max pool after them.

use super::Case;
use super::agreement::{assert_case_agrees, passes, run_everywhere};
use super::plans::{kernel_names, plan_for};
use super::random::{Maker, places};
use crate::engine::gpu::Profile;
use crate::engine::{Engine, Request};
use crate::fault::ber::Redraw;
use crate::fault::{Corruption, Place};
use crate::model::builder::Slide;
use crate::model::op::{Fold, Unary};
use crate::outcome::Task;

const SQUARE: Slide = Slide { stride: [2, 2], dilation: [1, 1], pad: [0; 4], ceil: false };

/// A convolution, and then twice a convolution, perhaps a clip, and a pool: first as an update, then in full.
fn pooling(clip: Option<Unary>, fold: Fold, size: [usize; 2], slide: Slide, inner_output: bool) -> Case {
    let mut maker = Maker::new(7, &[1, 2, 11, 9]);
    let mut x = maker.conv(maker.builder.input(), 3, 1, [1, 2], Slide::default()).unwrap();
    let mut inner = Vec::new();
    for (outputs, groups) in [(36, 1), (6, 2)] {
        x = maker.conv(x, outputs, groups, [2, 2], Slide::square(1, 1)).unwrap();
        inner.extend(inner_output.then_some(x));
        x = clip.map_or(x, |clip| maker.builder.unary(clip, x).unwrap());
        x = maker.builder.pool(x, fold, size, slide).unwrap();
    }
    maker.finish(&[vec![x], inner].concat(), 5, Task::Values)
}

fn pools_left(case: &Case) -> usize {
    let plan = plan_for(&case.network, places(&case.network)[0].0, &Profile::TEXTURES);
    kernel_names(&plan).matches("pool").count()
}

#[test]
fn a_pool_inside_its_layer_agrees_with_the_reference_and_changes_no_count() {
    let ragged = Slide { stride: [3, 2], dilation: [1, 2], pad: [1, 1, 0, 1], ceil: true };
    let cases = [
        pooling(Some(Unary::RELU), Fold::Max, [2, 2], SQUARE, false),
        pooling(Some(Unary::Clip { low: -0.5, high: 1.0 }), Fold::Max, [3, 2], ragged, false),
        pooling(None, Fold::Max, [3, 2], ragged, false),
    ];
    for (case, profile) in cases.iter().zip([Profile::TEXTURES, Profile::SOFTWARE, Profile::TEXTURES]) {
        assert_eq!(pools_left(case), 0);
        assert_case_agrees(case, 1, &[profile]);
        let (mut inside, mut apart) = (case.gpu(profile), case.gpu(Profile { pool_in_layers: false, ..profile }));
        assert_eq!(run_everywhere(&mut inside, case, 1), run_everywhere(&mut apart, case, 1));

        // Masks on a layer's output must keep its pool apart, and masks on its weights alone need not.
        for values_too in [true, false] {
            let mut copies = passes(case, Redraw::Repeat, Redraw::Repeat);
            for copy in &mut copies {
                let Corruption::Pass(pass) = copy else { unreachable!() };
                pass.exposures.retain(|exposure| values_too || matches!(exposure.place, Place::Stored(_)));
            }
            assert_eq!(
                inside.run(Request::copies(&copies), &()).unwrap().by_copy(),
                apart.run(Request::copies(&copies), &()).unwrap().by_copy()
            );
        }
    }
}

#[test]
fn other_pools_stay_apart() {
    let (relu, leaky) = (Some(Unary::RELU), Some(Unary::LeakyRelu { slope: 0.1 }));
    assert_eq!(pools_left(&pooling(relu, Fold::MEAN, [2, 2], SQUARE, false)), 2);
    assert_eq!(pools_left(&pooling(relu, Fold::Max, [3, 3], SQUARE, false)), 2, "its windows overlap");
    assert_eq!(pools_left(&pooling(leaky, Fold::Max, [2, 2], SQUARE, false)), 2);
    assert_eq!(pools_left(&pooling(relu, Fold::Max, [2, 2], SQUARE, true)), 2, "the layer's output is needed");
}
