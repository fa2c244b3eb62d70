//! The predicted effects of some faults on one lane group of inputs, and the verdicts that follow from them.

use super::super::tensor::{LANES, Octet};
use super::sums::{add_products, squares};

/// A change is predicted Unsafe, whatever the gradient says, if its norm is above this many times that of its tensor.
const TOO_LARGE: f32 = 3.0;

/// Which lanes an effect applies to.
pub type Lanes = [bool; LANES];

/// For each fault, how far it moves each probe, and its *size*: its squared change over the squared norm of the tensor
/// that it changes. A fault that is sure to be Unsafe has an infinite size.
pub struct Effects {
    probes: usize,
    /// The size and then the movements of one fault after another.
    all: Vec<Octet>,
    movements: Vec<Octet>,
}

/// A tensor that a change may be in, as its effect is worked out.
#[derive(Clone, Copy)]
pub struct Changed<'a> {
    pub golden: &'a [Octet],
    pub golden_squares: Octet,
    pub gradients: &'a [Octet],
    /// If given, each element is judged by bounds of its own, and neither by the probes nor by its size.
    pub reciprocal_bounds: Option<&'a [Octet]>,
}

impl Effects {
    pub fn new(probes: usize) -> Self {
        Self { probes, all: Vec::new(), movements: vec![Octet::default(); probes] }
    }

    /// Adds a fault that has no effect yet, and gives its number.
    pub fn push(&mut self) -> usize {
        let number = self.all.len() / (1 + self.probes);
        self.all.resize(self.all.len() + 1 + self.probes, Octet::default());
        number
    }

    fn of(&mut self, fault: usize) -> &mut [Octet] {
        &mut self.all[fault * (1 + self.probes)..][..1 + self.probes]
    }

    /// Adds `factor` times the `slopes` of the probes to the effect of `fault`.
    pub fn add_linear(&mut self, fault: usize, factor: f32, slopes: &[Octet], lanes: Lanes) {
        for (total, slope) in self.of(fault)[1..].iter_mut().zip(slopes) {
            add(total, slope.zip(*slope, |slope, _| factor * slope), lanes);
        }
    }

    /// Records that `fault` is sure to be Unsafe in `lanes`.
    pub fn mark_unsafe(&mut self, fault: usize, lanes: Lanes) {
        add(&mut self.of(fault)[0], Octet::splat(f32::INFINITY), lanes);
    }

    /// Adds the effect of a `change` in the elements of `tensor` from `first` on.
    pub fn add_change(&mut self, fault: usize, tensor: &Changed<'_>, first: usize, change: &[Octet], lanes: Lanes) {
        if let Some(bounds) = tensor.reciprocal_bounds {
            let mut size = Octet::default();
            for (change, sides) in change.iter().zip(bounds[2 * first..].as_chunks::<2>().0) {
                for side in sides {
                    let is_out = |change: f32, side: f32| change * side > 1.0 || !change.is_finite();
                    size = size.zip(change.zip(*side, |change, side| f32::from(is_out(change, side))), f32::max);
                }
            }
            return self.mark_unsafe(fault, std::array::from_fn(|lane| lanes[lane] && size.0[lane] > 0.0));
        }
        let mut movements = std::mem::take(&mut self.movements);
        movements.fill(Octet::default());
        add_products(change, &tensor.gradients[first * self.probes..], &mut movements);
        let size = squares(change).zip(tensor.golden_squares, |own, whole| own / whole.max(f32::MIN_POSITIVE));
        self.of(fault)
            .iter_mut()
            .zip([&size].into_iter().chain(&movements))
            .for_each(|(total, own)| add(total, *own, lanes));
        self.movements = movements;
    }

    /// For each fault, the number of the first `inputs` lanes in which it is predicted Unsafe. `probes` has the bounds
    /// and the vote of each probe.
    pub fn unsafe_lanes(&self, probes: &[[Octet; 3]], inputs: usize) -> impl Iterator<Item = u32> {
        self.all.chunks(1 + self.probes).map(move |effect| {
            let mut votes = effect[0].zip(effect[0], |size, _| if size <= TOO_LARGE * TOO_LARGE { 0.0 } else { 1.0 });
            for (movement, [low, high, vote]) in effect[1..].iter().zip(probes) {
                for lane in 0..LANES {
                    let is_within = (movement.0[lane] >= low.0[lane]) & (movement.0[lane] <= high.0[lane]);
                    votes.0[lane] += if is_within { 0.0 } else { vote.0[lane] };
                }
            }
            // Votes that add up to 1 may fall short of it by their rounding.
            votes.0[..inputs].iter().filter(|&&votes| votes > 0.9999).count() as u32
        })
    }
}

fn add(total: &mut Octet, more: Octet, lanes: Lanes) {
    for ((total, more), applies) in total.0.iter_mut().zip(more.0).zip(lanes) {
        *total += if applies { more } else { 0.0 };
    }
}
