//! Turns each copy's masks into patches for `patch.wgsl`.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::arrays::Array;
use super::tiling::Tiling;
use crate::engine::gpu::Profile;
use crate::fault::ber::Redraw;
use crate::fault::{Corruption, Mask, Place};
use crate::model::network::{Network, ValueId};
use crate::model::op::Op;
use crate::model::tensor::{TensorId, View};
use crate::plan::Graph;
use crate::plan::invert;

/// What a list of patches is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Array(Array),
    Value(ValueId),
}

/// Each is (word, and, or, xor).
pub type Patches = BTreeMap<Target, Vec<[u32; 4]>>;

/// The faulty values of some stored tensors, each with its stored index.
type Changes = HashMap<TensorId, Vec<(u32, f32)>>;

pub struct Patcher<'a> {
    network: &'a Network,
    profile: &'a Profile,
    routes: Vec<Route>,
}

/// How changes reach the arrays of one node.
enum Route {
    /// Word by word, for a layer's weights, which are too many to lay out again for each copy. For the kernel and
    /// perhaps the bias, it has the tensor and, if that is reordered, each stored element's position in the view.
    Weights { node: usize, arrays: Vec<(Array, usize)>, views: Vec<(TensorId, Option<Vec<u32>>)> },
    /// By making the array again and comparing it with the golden one.
    Rebuild { node: usize, array: Array, golden: Vec<u32> },
}

impl<'a> Patcher<'a> {
    pub fn new(graph: &'a Graph, profile: &'a Profile, places: &[Place]) -> Self {
        let network = &*graph.network;
        let mut routes = Vec::new();
        for (node, reader) in network.nodes.iter().enumerate() {
            if !reader.views().any(|view| places.contains(&Place::Stored(view.tensor))) {
                continue;
            }
            let arrays = Array::of_node(network, node, profile);
            let traced = |view: &View| match &view.order {
                Some(order) => Some((view.tensor, Some(invert(order, network.tensor(view.tensor).words.len())?))),
                None => Some((view.tensor, None)),
            };
            match (arrays[0].0, reader.views().map(traced).collect()) {
                (Array::Weights { .. }, Some(views)) => routes.push(Route::Weights { node, arrays, views }),
                _ => routes.extend(arrays.into_iter().map(|(array, _)| Route::Rebuild {
                    node,
                    array,
                    golden: array.build(graph, profile),
                })),
            }
        }
        Self { network, profile, routes }
    }

    /// Adds the patches of the batch's `copy`, and returns the flips that count for these inputs. The inputs must all
    /// meet the same masks in stored tensors.
    pub fn add(&self, corruption: &Corruption, copy: usize, inputs: &Range<usize>, patches: &mut Patches) -> u64 {
        let count = |masks: &[(u32, Mask)]| masks.iter().map(|(_, mask)| u64::from(mask.xor.count_ones())).sum::<u64>();
        let mut flips = 0;
        let mut changes = Changes::new();
        for (place, redraw) in corruption.places() {
            let mut masks = corruption.masks(place, inputs.start);
            if redraw == Redraw::Read || inputs.start == 0 {
                flips += count(&masks);
            }
            match place {
                Place::Stored(id) => {
                    let tensor = self.network.tensor(id);
                    let change = |(index, mask): (u32, Mask)| {
                        (index, tensor.codec.decode(index as usize, mask.apply(tensor.words[index as usize])))
                    };
                    changes.insert(id, masks.into_iter().map(change).collect());
                }
                Place::Value(value) => {
                    let elements = self.network.value(value).elements();
                    let list = patches.entry(Target::Value(value)).or_default();
                    for (offset, input) in inputs.clone().enumerate() {
                        if redraw == Redraw::Read && offset > 0 {
                            masks = corruption.masks(place, input);
                            flips += count(&masks);
                        }
                        let first = (4 * (copy * inputs.len().div_ceil(4) + offset / 4) * elements + offset % 4) as u32;
                        list.extend(
                            masks.iter().map(|(element, mask)| [first + 4 * element, mask.and, mask.or, mask.xor]),
                        );
                    }
                }
            }
        }
        changes.retain(|_, changed| !changed.is_empty());
        for route in &self.routes {
            self.follow(route, &changes, copy, patches);
        }
        flips
    }

    fn follow(&self, route: &Route, changes: &Changes, copy: usize, patches: &mut Patches) {
        let overwrite = |word: usize, bits: u32| [word as u32, 0, bits, 0];
        match route {
            Route::Weights { node, arrays, views } => {
                let Op::Linear(linear) = &self.network.nodes[*node].op else {
                    unreachable!("only layers have weights")
                };
                let (tiling, depth) = (Tiling::new(linear, self.profile), linear.depth());
                for (which, (tensor, positions)) in views.iter().enumerate() {
                    for &(index, value) in changes.get(tensor).into_iter().flatten() {
                        let position = positions.as_ref().map_or(index, |positions| positions[index as usize]);
                        if position == Op::FILL {
                            continue;
                        }
                        let position = position as usize;
                        let (output, row) =
                            if which == 0 { (position / depth, position % depth) } else { (position, depth) };
                        let (part, first) = tiling.locate(output);
                        let (array, words) = arrays[part];
                        let patch = overwrite(copy * words + first + row * tiling.channels, value.to_bits());
                        patches.entry(Target::Array(array)).or_default().push(patch);
                    }
                }
            }
            Route::Rebuild { node, array, golden } => {
                if !self.network.nodes[*node].views().any(|view| changes.contains_key(&view.tensor)) {
                    return;
                }
                let faulty = array.build_from(self.network, self.profile, &|view| {
                    let mut values = self.network.tensor(view.tensor).values();
                    for &(index, value) in changes.get(&view.tensor).into_iter().flatten() {
                        values[index as usize] = value;
                    }
                    view.arrange(values)
                });
                let changed = (0..golden.len()).filter(|&word| faulty[word] != golden[word]);
                let list = patches.entry(Target::Array(*array)).or_default();
                list.extend(changed.map(|word| overwrite(copy * golden.len() + word, faulty[word])));
            }
        }
    }
}
