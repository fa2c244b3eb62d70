//! Runs consecutive elementwise steps together, a tile at a time, so that what they pass to each other stays in the
//! first-level cache and is never written out.

use std::collections::HashMap;
use std::ops::Range;

use super::batch::{Batch, Setting};
use super::elementwise::{self, Broadcast, Elements};
use super::stored::Values;
use super::tensor::{Octet, Tensor};
use super::{functions, requantise};
use crate::model::op::{Binary, Op};
use crate::plan::{Action, Source, Step, TempId, norm_entry};

/// The elements of a tile, which take 8 KiB.
const TILE: usize = 256;
/// Each fused step may need a tile of its own, so their number is limited.
const MOST_STEPS: usize = 32;

/// One of the fused steps.
struct Link<'a> {
    step: &'a Step,
    op: &'a Op,
    /// The buffer that the step changes in place.
    buffer: usize,
    /// The operand that is first copied into the buffer, unless the buffer holds it already.
    start: Option<Operand>,
    /// A binary step's other operand.
    other: Option<Operand>,
    /// The values of each of the step's stored operands.
    stored: Vec<Values<'a>>,
}

struct Operand {
    position: usize,
    /// The buffer that holds the operand, if one does.
    buffer: Option<usize>,
    broadcast: Broadcast,
}

/// A buffer's memory, as one thread has it.
struct Buffer<'a> {
    elements: &'a mut [Octet],
    /// Whether the memory is the thread's piece of a whole tensor. Otherwise it is one tile, which every tile reuses.
    is_whole: bool,
}

/// The elements of one lane group that are worked on together.
#[derive(Clone, Copy)]
struct Tile {
    lane_group: usize,
    /// The position of the first element within the lane group, and within the thread's piece.
    first: usize,
    in_piece: usize,
    length: usize,
}

impl Buffer<'_> {
    fn tile(&mut self, tile: Tile) -> &mut [Octet] {
        &mut self.elements[if self.is_whole { tile.in_piece } else { 0 }..][..tile.length]
    }
}

impl<'a> Batch<'a> {
    /// How many of the steps at `positions`, from the first on, can be fused. It is zero if the first is not elementwise.
    pub fn fusible(&self, positions: Range<usize>) -> usize {
        let Setting { plan, graph, .. } = self.setting;
        let size = |step: &Step| (plan.held(step.output), plan.temp(step.output).one_channel);
        let is_elementwise = |step: &Step| match (step.action, step.op(&graph.network)) {
            (Action::Run { .. }, Some(op @ (Op::Norm(_) | Op::Unary(_) | Op::Store(_) | Op::Binary(_)))) => {
                op.range_check().is_none()
            }
            (Action::Run { .. }, Some(Op::Requantise(op))) => requantise::is_elementwise(op),
            _ => false,
        };
        let steps = &plan.steps[positions];
        steps.iter().take(MOST_STEPS).take_while(|step| is_elementwise(step) && size(step) == size(&steps[0])).count()
    }

    /// Runs the steps at `positions`, and keeps those of their temporaries that later steps need.
    pub fn run_fused(&mut self, positions: Range<usize>) {
        let Setting { plan, last_reads, .. } = self.setting;
        let (elements, lane_groups) = (plan.held(plan.steps[positions.start].output), self.lane_groups.len());
        let (links, mut buffers) = self.links(positions.clone());
        for (temp, whole) in &mut buffers {
            if whole.is_none() && last_reads[temp.0] >= positions.end {
                *whole = Some(Tensor::new(lane_groups, elements));
            }
        }

        let total = lane_groups * elements;
        let threads = self.threads.for_work(4 * total * links.len());
        let length = threads.piece(total);
        let mut wholes = Vec::from_iter(buffers.iter_mut().map(|(_, whole)| Some(whole.as_mut()?.chunks_mut(length))));
        let pieces = (0..total).step_by(length).map(|first| {
            (first..total.min(first + length), Vec::from_iter(wholes.iter_mut().map(|it| it.as_mut()?.next())))
        });
        threads.each(pieces, |(piece, wholes)| self.run_piece(&links, elements, piece, wholes));

        let needed = buffers.into_iter().filter(|(temp, _)| last_reads[temp.0] >= positions.end);
        self.temps.extend(needed.filter_map(|(temp, whole)| Some((temp, whole?))));
    }

    /// Gives each step a buffer: that of an operand which no later step reads, or a new one. For each buffer it also
    /// gives the temporary that is left in it, and the tensor if it was taken over from an earlier step.
    fn links(&mut self, positions: Range<usize>) -> (Vec<Link<'a>>, Vec<(TempId, Option<Tensor>)>) {
        let Setting { plan, graph, .. } = self.setting;
        let (mut buffers, mut homes, mut choices) = (Vec::new(), HashMap::new(), Vec::new());
        for position in positions.clone() {
            let step = &plan.steps[position];
            let operands = if matches!(step.op(&graph.network), Some(Op::Binary(_))) { 2 } else { 1 };
            let spent = (0..operands).find_map(|operand| Some((operand, self.spent(step, operand, position)?)));
            let buffer = spent.and_then(|(_, temp)| homes.get(&temp).copied()).unwrap_or_else(|| {
                buffers.push((step.output, spent.and_then(|(_, temp)| self.temps.remove(&temp))));
                homes.extend(spent.map(|(_, temp)| (temp, buffers.len() - 1)));
                buffers.len() - 1
            });
            buffers[buffer].0 = step.output;
            homes.insert(step.output, buffer);
            choices.push((buffer, spent.map(|(operand, _)| operand), operands));
        }
        let link = |(step, (buffer, spent, operands)): (&'a Step, (usize, Option<usize>, usize))| {
            let operand = |position: usize| Operand {
                position,
                buffer: if let Source::Temp(temp) = step.reads[position].source {
                    homes.get(&temp).copied()
                } else {
                    None
                },
                broadcast: Broadcast::new(&step.reads[position].shape, &plan.temp(step.output).shape),
            };
            Link {
                step,
                op: step.op(&graph.network).expect("an elementwise step has an operation"),
                buffer,
                start: spent.is_none().then(|| operand(0)),
                other: (operands == 2).then(|| operand(1 - spent.unwrap_or(0))),
                stored: (0..step.reads.len()).map(|operand| self.stored(step, operand)).collect(),
            }
        };
        (plan.steps[positions].iter().zip(choices).map(link).collect(), buffers)
    }

    /// Runs `links` on one thread's `piece` of all lane groups, each of which has this many `elements`.
    fn run_piece(&self, links: &[Link<'_>], elements: usize, piece: Range<usize>, wholes: Vec<Option<&mut [Octet]>>) {
        let mut scratch = Tensor::new(wholes.len() + 1, TILE.min(elements));
        let mut tiles = scratch.lane_groups_mut();
        let expanded = tiles.next().expect("the scratch has a tile more than there are buffers");
        let buffer =
            |(whole, tile): (Option<_>, _)| Buffer { is_whole: whole.is_some(), elements: whole.unwrap_or(tile) };
        let mut buffers = Vec::from_iter(wholes.into_iter().zip(tiles).map(buffer));
        let mut at = piece.start;
        while at < piece.end {
            let length = TILE.min(elements - at % elements).min(piece.end - at);
            let tile = Tile { lane_group: at / elements, first: at % elements, in_piece: at - piece.start, length };
            links.iter().for_each(|link| self.run_link(link, tile, &mut buffers, &mut expanded[..length]));
            at += length;
        }
    }

    fn run_link(&self, link: &Link<'_>, tile: Tile, buffers: &mut [Buffer<'_>], expanded: &mut [Octet]) {
        let Link { step, buffer, stored, .. } = link;
        let first = self.first(step.output, tile.lane_group) + tile.first;
        let hit = self.hit(step, tile.lane_group);
        let part = |operand: &Operand| self.part(step, operand.position, &stored[operand.position], tile.lane_group);
        match &link.start {
            Some(Operand { buffer: Some(from), .. }) => {
                let (to, from) = two_tiles(buffers, [*buffer, *from], tile);
                to.copy_from_slice(from);
            }
            Some(operand) => operand.broadcast.expand(part(operand), first, buffers[*buffer].tile(tile)),
            None => {}
        }
        let (to, from): (_, &[Octet]) = match &link.other {
            Some(Operand { buffer: Some(from), .. }) => two_tiles(buffers, [*buffer, *from], tile),
            Some(operand) => {
                let part = part(operand);
                let from = match part.elements {
                    Elements::Computed(from) if operand.broadcast.repeats_nothing() => &from[first - part.first..],
                    _ => {
                        operand.broadcast.expand(part, first, expanded);
                        expanded
                    }
                };
                (buffers[*buffer].tile(tile), from)
            }
            None => (buffers[*buffer].tile(tile), &[]),
        };
        match link.op {
            Op::Norm(norm) => elementwise::normalise(to, first, step.reads[0].shape[2..].iter().product(), |run| {
                let parameters = || [1, 2, 3, 4].map(|operand| stored[operand][run % stored[operand].len()]);
                hit.copied().unwrap_or_else(|| norm_entry(norm, parameters()))
            }),
            Op::Requantise(op) => {
                requantise::in_place(op, to, [first, step.reads[0].elements() / op.channels], hit, &stored[1..]);
            }
            Op::Unary(function) => functions::unary(*function, to),
            Op::Store(codec) => elementwise::store(codec, to, first),
            Op::Binary(function) => {
                if let (Binary::AddInt32, Some([_, change, ..])) = (function, hit) {
                    functions::add(*change, to);
                }
                functions::binary(*function, to, from, link.other.as_ref().is_some_and(|other| other.position == 0));
            }
            op => unreachable!("{op:?} is not elementwise"),
        }
    }
}

/// A tile of one buffer to change, and the same tile of another buffer to read.
fn two_tiles<'b>(buffers: &'b mut [Buffer<'_>], which: [usize; 2], tile: Tile) -> (&'b mut [Octet], &'b [Octet]) {
    let [to, from] = buffers.get_disjoint_mut(which).expect("no step changes a buffer that it also reads");
    (to.tile(tile), from.tile(tile))
}
