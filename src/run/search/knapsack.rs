//! The best plan for each number of extra bits: the multiple-choice knapsack problem, by dynamic programming.

/// Up to this many tensors, costs are told apart to a thousandth. With more, they are told apart to 0.4%.
const FEW_TENSORS: usize = 32;

/// A choice for each of the tensors so far.
#[derive(Clone, Copy)]
struct State {
    cost: u64,
    loss: f64,
    /// The state of the tensors before the last, and the last tensor's choice.
    before: u32,
    choice: u32,
}

/// The plans that no cheaper plan equals in loss, from the cheapest up.
pub struct Frontier {
    /// Each tensor's position and its states, in the order in which the tensors were added.
    steps: Vec<(usize, Vec<State>)>,
}

impl Frontier {
    /// Each of `tensors` has the cost and the loss of each of its choices. Of equal choices the first is taken.
    pub fn new(tensors: &[Vec<(u64, f64)>]) -> Self {
        // Of the states whose costs agree in their leading digits, only the one with the least loss is kept.
        let dropped_digits = f64::MANTISSA_DIGITS - if tensors.len() <= FEW_TENSORS { 11 } else { 9 };
        let slot = |cost: u64| ((((cost + 1) as f64).to_bits() - 1_f64.to_bits()) >> dropped_digits) as usize;
        // Small tensors come first, while their costs still show in those digits.
        let mut order = Vec::from_iter(0..tensors.len());
        order.sort_by_key(|&at| tensors[at].iter().map(|(cost, _)| *cost).max());
        let (mut steps, start) =
            (Vec::<(usize, Vec<State>)>::new(), [State { cost: 0, loss: 0.0, before: 0, choice: 0 }]);
        for at in order {
            let states = steps.last().map_or(&start[..], |(_, states)| states);
            let mut slots: Vec<Option<State>> = Vec::new();
            for (choice, &(cost, loss)) in (0..).zip(&tensors[at]) {
                for (before, state) in (0..).zip(states) {
                    let next = State { cost: state.cost + cost, loss: state.loss + loss, before, choice };
                    let slot = slot(next.cost);
                    slots.resize(slots.len().max(slot + 1), None);
                    if slots[slot].is_none_or(|kept| (next.loss, next.cost) < (kept.loss, kept.cost)) {
                        slots[slot] = Some(next);
                    }
                }
            }
            let mut kept: Vec<State> = slots.into_iter().flatten().collect();
            kept.dedup_by(|dearer, cheaper| dearer.loss >= cheaper.loss);
            steps.push((at, kept));
        }
        Self { steps }
    }

    pub fn len(&self) -> usize {
        self.steps.last().map_or(1, |(_, states)| states.len())
    }

    /// The positions of the cheapest plan, and of about `steps` more whose costs are evenly spaced on a log scale.
    pub fn landmarks(&self, steps: usize) -> Vec<usize> {
        let Some((_, states @ [_, least, .., most])) = self.steps.last().map(|(at, states)| (at, &states[..])) else {
            return (0..self.len()).collect();
        };
        let cost =
            |step: usize| least.cost as f64 * (most.cost as f64 / least.cost as f64).powf(step as f64 / steps as f64);
        let position = |step: usize| states.partition_point(|state| (state.cost as f64) < cost(step).round());
        let mut positions =
            Vec::from_iter([0].into_iter().chain((0..=steps).map(|step| position(step).min(states.len() - 1))));
        positions.dedup();
        positions
    }

    /// Each tensor's choice in the plan at `position`.
    pub fn plan(&self, mut position: usize) -> Vec<usize> {
        let mut choices = vec![0; self.steps.len()];
        for (tensor, states) in self.steps.iter().rev() {
            (choices[*tensor], position) = (states[position].choice as usize, states[position].before as usize);
        }
        choices
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fault::permutation::Dice;

    #[test]
    fn every_plan_is_matched_by_one_of_the_frontier_at_nearly_its_cost() {
        for seed in 0..20 {
            let dice = Dice::new(seed, "knapsack");
            let choice = |at: u64| (at % 4 * (1 + dice.roll(2 * at, 5000)), dice.roll(2 * at + 1, 1000) as f64);
            let tensors = Vec::from_iter((0..4).map(|tensor| Vec::from_iter((4 * tensor..4 * tensor + 4).map(choice))));
            let sum = |plan: Vec<usize>| {
                tensors.iter().zip(plan).fold((0, 0.0), |sum, (own, at)| (sum.0 + own[at].0, sum.1 + own[at].1))
            };
            let frontier = Frontier::new(&tensors);
            let best = Vec::from_iter((0..frontier.len()).map(|at| sum(frontier.plan(at))));
            assert!(best.is_sorted_by(|a, b| a.0 < b.0 && a.1 > b.1));
            for (cost, loss) in (0..256).map(|plan| sum((0..4).map(|at| plan >> (2 * at) & 3).collect())) {
                assert!(best.iter().any(|it| it.0 as f64 <= 1.005 * cost as f64 && it.1 <= loss), "seed {seed}");
            }
        }
    }
}
