//! The order in which a view holds the elements of a stored tensor.

use std::sync::Arc;

use super::shape;

/// The stored index of each of a view's elements. It is independent of the view's shape, so a reshape leaves it alone.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// Nested loops from the index `first`, the outermost loop first. Transposes, slices and broadcasts are all this.
    Strided { first: u32, loops: Vec<Loop> },
    /// One stored index for each element, for an order that strides cannot express.
    Table(Arc<[u32]>),
}

/// One loop of a strided order. It runs at least twice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Loop {
    length: u32,
    stride: u32,
}

impl Order {
    /// The order of `indices`: strided if they follow strides, and else a table.
    pub fn of_indices(indices: Vec<u32>) -> Self {
        let guess = Self::guess_strides(&indices).filter(|guess| {
            let (mut expected, mut fits) = (indices.iter(), true);
            guess.for_each(|index| fits &= expected.next() == Some(&(index as u32)));
            fits
        });
        guess.unwrap_or_else(|| Self::Table(indices.into()))
    }

    /// Guesses nested loops that produce `indices`, from the first steps along each axis. The caller checks the guess.
    fn guess_strides(indices: &[u32]) -> Option<Self> {
        let (&first, mut loops, mut inner) = (indices.first()?, Vec::new(), 1);
        while inner < indices.len() {
            let stride = indices[inner].checked_sub(first)?;
            let on_course =
                |&(&index, turn): &(&u32, u64)| u64::from(index) == u64::from(first) + turn * u64::from(stride);
            let length = indices.iter().step_by(inner).zip(0..).take_while(on_course).count();
            loops.insert(0, Loop { length: length as u32, stride });
            inner *= length;
        }
        (inner == indices.len()).then_some(Self::Strided { first, loops })
    }

    /// The order in which axis `i` is axis `axes[i]` of a stored tensor of `shape`, which has elements.
    pub fn transposed(shape: &[usize], axes: &[usize]) -> Self {
        Self::along(0, shape, &shape::strides(shape), axes)
    }

    /// Like [`Self::transposed`], for a view that has this order and `shape`. It is `None` unless the order has a loop
    /// for each axis that is longer than 1.
    pub fn transposed_again(&self, shape: &[usize], axes: &[usize]) -> Option<Self> {
        let Self::Strided { first, loops } = self else { return None };
        let mut loops = loops.iter();
        let stride = |&length: &usize| match length {
            1 => Some(0),
            _ => loops.next().filter(|it| it.length as usize == length).map(|it| it.stride as usize),
        };
        Some(Self::along(*first, shape, &shape.iter().map(stride).collect::<Option<Vec<_>>>()?, axes))
    }

    /// The order that runs from the index `first` along `axes` of a `shape` with these `strides`.
    fn along(first: u32, shape: &[usize], strides: &[usize], axes: &[usize]) -> Self {
        let mut loops = Vec::<Loop>::new();
        for &axis in axes.iter().filter(|&&axis| shape[axis] > 1) {
            let (length, stride) = (shape[axis] as u32, strides[axis] as u32);
            match loops.last_mut() {
                Some(outer) if outer.stride == length * stride => {
                    *outer = Loop { length: outer.length * length, stride }
                }
                _ => loops.push(Loop { length, stride }),
            }
        }
        Self::Strided { first, loops }
    }

    /// Whether this is all of a tensor of `elements` elements, in the stored order.
    pub fn is_stored_order(&self, elements: usize) -> bool {
        match self {
            Self::Strided { first: 0, loops } if loops.is_empty() => elements == 1,
            Self::Strided { first: 0, loops } => loops[..] == [Loop { length: elements as u32, stride: 1 }],
            Self::Strided { .. } => false,
            Self::Table(indices) => indices.is_empty() && elements == 0,
        }
    }

    /// The stored index of the first element and the strides of a row and of a column, if those express the order of a
    /// matrix with this many `columns`.
    pub fn matrix_strides(&self, columns: usize) -> Option<[usize; 3]> {
        let Self::Strided { first, loops } = self else { return None };
        let [down, across] = loops[..] else { return None };
        (across.length as usize == columns).then_some([*first, down.stride, across.stride].map(|it| it as usize))
    }

    /// The number of entries in the order's table of indices. A strided order has none.
    pub fn table_entries(&self) -> usize {
        if let Self::Table(indices) = self { indices.len() } else { 0 }
    }

    /// The stored index of the view's element at `position`.
    pub fn index(&self, position: usize) -> usize {
        match self {
            Self::Table(indices) => indices[position] as usize,
            Self::Strided { first, loops } => {
                let (mut index, mut rest) = (*first, position as u32);
                for Loop { length, stride } in loops.iter().rev() {
                    (index, rest) = (index + rest % length * stride, rest / length);
                }
                index as usize
            }
        }
    }

    /// Hands `visit` the stored index of each of the view's elements in turn.
    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        match self {
            Self::Table(indices) => indices.iter().for_each(|&index| visit(index as usize)),
            Self::Strided { first, loops } => run_loops(*first as usize, loops, &mut visit),
        }
    }

    /// The inverse map, from a stored tensor of `elements` elements to the view. It is `None` if the view holds an
    /// element twice.
    pub fn inverse(&self, elements: usize) -> Option<Positions> {
        if let Self::Strided { first, loops } = self
            && let Some(loops) = by_falling_stride(loops)
        {
            return Some(Positions::Strided { first: *first, loops });
        }
        let (mut positions, mut next, mut repeats) = (vec![NOT_HELD; elements], 0, false);
        self.for_each(|index| {
            repeats |= std::mem::replace(&mut positions[index], next) != NOT_HELD;
            next += 1;
        });
        (!repeats).then_some(Positions::Table(positions))
    }
}

fn run_loops(first: usize, loops: &[Loop], visit: &mut impl FnMut(usize)) {
    let Some((outer, inner)) = loops.split_first() else { return visit(first) };
    let starts = (0..outer.length as usize).map(|turn| first + turn * outer.stride as usize);
    if inner.is_empty() { starts.for_each(visit) } else { starts.for_each(|start| run_loops(start, inner, visit)) }
}

/// The loops from the longest stride to the shortest, each with the distance between its iterations in the view. It is
/// `None` if the loops overlap in the stored tensor, since an index can then not be divided back into a position.
fn by_falling_stride(loops: &[Loop]) -> Option<Vec<(Loop, u32)>> {
    let lengths = Vec::from_iter(loops.iter().map(|it| it.length as usize));
    let mut sorted =
        Vec::from_iter(loops.iter().copied().zip(shape::strides(&lengths).into_iter().map(|it| it as u32)));
    sorted.sort_by_key(|(it, _)| std::cmp::Reverse(it.stride));
    let reach = |reach: u32, (it, _): &(Loop, u32)| (it.stride > reach).then(|| reach + (it.length - 1) * it.stride);
    sorted.iter().rev().try_fold(0, reach).map(|_| sorted)
}

/// The entry, in a table of positions, of a stored element that the view leaves out.
const NOT_HELD: u32 = u32::MAX;

/// Where each stored element lies in a view that holds none of them twice.
#[derive(Debug)]
pub enum Positions {
    /// The view has the stored order.
    Same,
    Strided {
        first: u32,
        loops: Vec<(Loop, u32)>,
    },
    Table(Vec<u32>),
}

impl Positions {
    /// The position of the stored element `index`. `None` if the view leaves it out.
    #[inline]
    pub fn of(&self, index: u32) -> Option<u32> {
        match self {
            Self::Same => Some(index),
            Self::Table(positions) => Some(positions[index as usize]).filter(|&position| position != NOT_HELD),
            Self::Strided { first, loops } => {
                let (mut rest, mut position) = (index.checked_sub(*first)?, 0);
                for &(Loop { length, stride }, apart) in loops {
                    let turn = if stride == 1 { rest } else { rest / stride };
                    if turn >= length {
                        return None;
                    }
                    (rest, position) = (rest - turn * stride, position + turn * apart);
                }
                (rest == 0).then_some(position)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::layout::Layout;

    /// Asserts that every method of `order` agrees with its expected `indices` in a tensor of 60 elements.
    fn assert_says(order: &Order, indices: &[u32]) {
        let mut visited = Vec::new();
        order.for_each(|index| visited.push(index as u32));
        assert_eq!(visited, indices);
        assert_eq!(Vec::from_iter((0..indices.len()).map(|at| order.index(at) as u32)), indices);
        assert_eq!(order.is_stored_order(60), indices.iter().copied().eq(0..60));
        let repeats = (0..indices.len()).any(|at| indices[..at].contains(&indices[at]));
        assert_eq!(order.inverse(60).is_none(), repeats, "{indices:?}");
        for (positions, index) in order.inverse(60).iter().flat_map(|it| (0..60).map(move |index| (it, index))) {
            assert_eq!(positions.of(index), indices.iter().position(|&held| held == index).map(|at| at as u32));
        }
    }

    #[test]
    fn transposes_slices_and_broadcasts_need_no_table() {
        let shape = [3, 1, 4, 5];
        for axes in [[0, 1, 2, 3], [1, 0, 2, 3], [3, 2, 1, 0], [2, 3, 0, 1], [0, 3, 1, 2], [2, 0, 3, 1]] {
            let indices = Layout::transpose(&shape, &axes).unwrap().sources;
            assert_says(&Order::transposed(&shape, &axes), &indices);
            assert_eq!(Order::of_indices(indices), Order::transposed(&shape, &axes));
        }
        let slices = [(0, &[1][..]), (2, &[1, 2]), (3, &[0, 3]), (3, &[4])]
            .map(|(axis, kept)| Layout::slice(&shape, axis, kept));
        for layout in slices.into_iter().chain([Layout::broadcast(&shape, &[2, 4, 5])]).map(Result::unwrap) {
            let order = Order::of_indices(layout.sources.clone());
            assert_eq!(order.table_entries(), 0);
            assert_says(&order, &layout.sources);
        }
    }

    #[test]
    fn any_other_order_is_kept_exactly() {
        let interleaved = [0, 2, 4, 3, 5, 7];
        let overlapping = [0, 1, 2, 2, 3, 4];
        for indices in [&[][..], &[7], &[2, 1, 0], &[0, 1, 3], &[0, 1, 5, 7], &[4, 9, 4], &interleaved, &overlapping] {
            assert_says(&Order::of_indices(indices.to_vec()), indices);
        }
    }
}
