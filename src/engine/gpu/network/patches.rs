//! Turns each copy's masks into patches for `patch.wgsl`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::arrays::Array;
use super::lower::{Program, Slot, Target};
use super::tiling::Tiling;
use crate::engine::executor::Flips;
use crate::engine::gpu::Profile;
use crate::model::network::{Network, ValueId};
use crate::model::op::Op;
use crate::model::order::Positions;
use crate::model::tensor::{TensorId, View};
use crate::plan::Graph;

/// The patches for each target. A patch is (word, and, or, xor).
pub type Patches = BTreeMap<Target, Vec<[u32; 4]>>;

pub struct Patcher<'a> {
    network: &'a Network,
    profile: &'a Profile,
    paths: Vec<Path>,
}

/// How a copy's masks reach one value, or the arrays of one node.
enum Path {
    Value(ValueId),
    /// Masks are applied word by word to a layer's weights, which are too many to lay out again for each copy. For the
    /// kernel and perhaps the bias, it has the tensor and each stored element's position in the view.
    Weights {
        node: usize,
        arrays: Vec<(Array, usize)>,
        views: Vec<(TensorId, Positions)>,
    },
    /// The array is rebuilt with the masks and compared with the golden one.
    Rebuild {
        node: usize,
        array: Array,
        golden: Vec<u32>,
    },
}

impl<'a> Patcher<'a> {
    /// A patcher for the patches that `program` applies.
    pub fn new(graph: &'a Graph, profile: &'a Profile, program: &Program) -> Self {
        let (network, mut paths, mut nodes) = (&*graph.network, Vec::new(), BTreeSet::new());
        for slot in program.calls.iter().flat_map(|call| &call.reads) {
            match *slot {
                Slot::Patches(Target::Value(value)) => paths.push(Path::Value(value)),
                Slot::Patches(Target::Array(array)) => nodes.extend(array.node()),
                _ => {}
            }
        }
        for (node, reader) in nodes.into_iter().map(|node| (node, &network.nodes[node])) {
            let arrays = Array::of_node(network, node, profile);
            let traced = |view: &View| Some((view.tensor, view.positions(network.tensor(view.tensor))?));
            match (arrays[0].0, reader.views().map(traced).collect()) {
                (Array::Weights { .. }, Some(views)) => paths.push(Path::Weights { node, arrays, views }),
                _ => paths.extend(arrays.into_iter().map(|(array, _)| Path::Rebuild {
                    node,
                    array,
                    golden: array.build(graph, profile),
                })),
            }
        }
        Self { network, profile, paths }
    }

    /// Adds the patches of the batch's `copy`. The inputs must all meet the same masks in stored tensors.
    pub fn add(&self, flips: &Flips<'_>, copy: usize, inputs: &Range<usize>, patches: &mut Patches) {
        self.paths.iter().for_each(|path| self.follow(path, flips, copy, inputs, patches));
    }

    fn follow(&self, path: &Path, flips: &Flips<'_>, copy: usize, inputs: &Range<usize>, patches: &mut Patches) {
        let overwrite = |word: usize, bits: u32| [word as u32, 0, bits, 0];
        match path {
            Path::Value(value) => {
                let (elements, list) =
                    (self.network.value(*value).elements(), patches.entry(Target::Value(*value)).or_default());
                for (offset, input) in inputs.clone().enumerate() {
                    let first = (4 * (copy * inputs.len().div_ceil(4) + offset / 4) * elements + offset % 4) as u32;
                    let masks = flips.masks(*value, input);
                    list.extend(masks.iter().map(|(element, mask)| [first + 4 * element, mask.and, mask.or, mask.xor]));
                }
            }
            Path::Weights { node, arrays, views } => {
                let Op::Linear(linear) = &self.network.nodes[*node].op else {
                    unreachable!("only layers have weights")
                };
                let (tiling, depth) = (Tiling::new(linear, self.profile), linear.depth());
                for (which, (tensor, positions)) in views.iter().enumerate() {
                    for &(index, value) in flips.changes(*tensor, inputs.start).iter() {
                        let Some(position) = positions.of(index) else { continue };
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
            Path::Rebuild { node, array, golden } => {
                if !self.network.nodes[*node].views().any(|view| !flips.changes(view.tensor, inputs.start).is_empty()) {
                    return;
                }
                let faulty = array.build_from(self.network, self.profile, &|view| {
                    let mut values = self.network.tensor(view.tensor).values();
                    for &(index, value) in flips.changes(view.tensor, inputs.start).iter() {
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
