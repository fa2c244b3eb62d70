//! The three kernels, compiled for one forest and one kind of job: walk the trees, add up the sums, judge the trials.

use std::sync::Arc;

use crate::engine::gpu::kernel::{Kernel, LOOP_BUDGET};
use crate::fault::per_read::Field;
use crate::model::forest::{Forest, Link, Node, STEP_LIMIT, Vote};
use crate::number::{Codec, Format};
use crate::outcome::{Rule, Task};

pub const WORKGROUP: usize = 64;

/// The most sums for one invocation. Sums that share an invocation share the loads of their trees' ends.
const MOST_SUMS_AT_ONCE: usize = 12;
/// The most trees in one dispatch, within the loop limit. A tree costs one iteration and one for each sum, or about
/// four in all where its leaves flip at every read.
pub const TREES_AT_ONCE: usize = LOOP_BUDGET / (MOST_SUMS_AT_ONCE + 1);

/// What the jobs of a batch have in common. The kernels leave out the code for anything else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobKind {
    /// Whether each job has its own list of inputs. Trials are then counted by input as well.
    pub listed: bool,
    /// Whether the jobs are single faults, which are always listed. Otherwise they are faulty copies.
    pub single: bool,
    /// Whether a trial walks only its fault's tree, and takes the other trees' ends from golden.
    pub one_tree: bool,
    /// Whether each [`Field`] flips at every read.
    pub reads: [bool; 5],
    /// Whether the jobs have stored masks of feature values.
    pub value_masks: bool,
    /// Whether the only flips are in the reads of splits, so that a walk which meets none ends as in golden.
    pub follows_golden: bool,
}

/// The kernels with a forest's constants.
pub struct ForestKernels {
    walk: Kernel,
    sum: Kernel,
    judge: Kernel,
    /// How many consecutive sums have the same trees.
    alike_sums: usize,
}

impl ForestKernels {
    pub fn new(forest: &Forest, rule: Rule, textures: bool) -> Self {
        let classifies = rule.task == Task::Classification;
        let kernel = |name, file| {
            Kernel::new(name, file, WORKGROUP as u32)
                .with("TEXTURES", textures.into())
                .with("SUMS", forest.sums() as u32)
                .with("OUTPUTS", forest.outputs() as u32)
                .with("BOUNDS", if classifies { 1 } else { forest.outputs() as u32 })
                .with("LEAF_WIDTH", forest.leaf_width as u32)
                .with("MAJORITY", (forest.vote == Some(Vote::Majority)).into())
        };
        let mut nodes = forest.trees.iter().flat_map(|tree| &tree.nodes);
        let mut walk = kernel("forest walk", "forest/walk.wgsl")
            .with("FEATURES", forest.features as u32)
            .with("STEP_LIMIT", STEP_LIMIT as u32)
            .with("HAS_SETS", nodes.any(|node| matches!(node, Node::Split(split) if split.threshold.is_none())).into())
            .with("HALF_SHARE", (forest.share() / 2.0).to_bits());
        let thresholds = codec_constants(&forest.tensor(Forest::THRESHOLDS).codec);
        walk.constants.extend(["THRESHOLD_KIND", "THRESHOLD_WIDTH", "THRESHOLD_UNIT"].into_iter().zip(thresholds));
        let values = codec_constants(&forest.feature_codec);
        walk.constants.extend(["VALUE_KIND", "VALUE_WIDTH", "VALUE_UNIT"].into_iter().zip(values));
        let sum = kernel("forest sum", "forest/sum.wgsl")
            .with("TREES", forest.trees.len() as u32)
            .with("TREES_AT_ONCE", TREES_AT_ONCE as u32)
            .with("VOTE_OF_LOST_WALK", forest.vote_of_lost_walk().to_bits());
        let link = match forest.link {
            Link::Identity => 0,
            Link::Sigmoid => 1,
            Link::Softmax => 2,
            Link::Exp => 3,
            Link::Sorted => 4,
        };
        let judge = kernel("forest judge", "forest/judge.wgsl")
            .with("LINK", link)
            .with("SCALE", forest.scale.to_bits())
            .with("CLASSIFIES", classifies.into());
        Self { walk, sum, judge, alike_sums: if forest.trees_feed_all_sums() { forest.sums() } else { 1 } }
    }

    /// How many sums one invocation adds up.
    pub fn sums_at_once(&self, kind: JobKind) -> usize {
        let invocations = self.alike_sums.div_ceil(MOST_SUMS_AT_ONCE);
        if kind.reads[Field::Leaf as usize] { 1 } else { self.alike_sums.div_ceil(invocations) }
    }

    /// The kernels that walk, sum and judge. Each gets only the constants that it uses, so that kinds share pipelines.
    pub fn of(&self, kind: JobKind) -> [Arc<Kernel>; 3] {
        let reads = |field: Field| u32::from(kind.reads[field as usize]);
        let [walk, sum, judge] = [&self.walk, &self.sum, &self.judge]
            .map(|kernel| kernel.clone().with("LISTED", kind.listed.into()).with("SINGLE", kind.single.into()));
        let [walk, sum] = [walk, sum].map(|kernel| {
            kernel
                .with("ONE_TREE", kind.one_tree.into())
                .with("READ_LEAF", reads(Field::Leaf))
                .with("FOLLOWS_GOLDEN", kind.follows_golden.into())
        });
        let walk = walk
            .with("READ_THRESHOLD", reads(Field::Threshold))
            .with("READ_INDEX", reads(Field::FeatureIndex))
            .with("READ_VALUE", reads(Field::FeatureValue))
            .with("READ_CHILD", reads(Field::ChildIndex))
            .with("VALUE_MASKS", kind.value_masks.into());
        [walk, sum.with("SUMS_AT_ONCE", self.sums_at_once(kind) as u32), judge].map(Arc::new)
    }
}

/// The kind, width and unit that `decode` in `split.wgsl` takes.
fn codec_constants(codec: &Codec) -> [u32; 3] {
    let kind = match codec.format {
        Format::F32 | Format::Bf16 => 0,
        Format::F16 => 1,
        Format::Fixed { .. } | Format::Int { .. } => 2,
        Format::Uint { .. } => 3,
        other => unreachable!("no forest is stored as {other}"),
    };
    [kind, codec.format.bits().into(), codec.decode(0, 1).to_bits()]
}
