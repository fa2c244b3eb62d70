//! Where the columns of a wide layer's task find their inputs.

use std::ops::Range;

use super::super::tensor::Octet;
use crate::model::op::Linear;

/// The position of a tap that falls on padding. It lies beyond the end of any tensor.
const PADDING: usize = usize::MAX / 2;

/// One lane group of a layer's input.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub elements: &'a [Octet],
    /// The number of lanes that hold trials. The output's other lanes get no meaningful value.
    pub trials: usize,
}

pub struct Windows<'a> {
    /// For each column, the planes of its lane group that the task's group reads.
    inputs: Vec<&'a [Octet]>,
    /// For each column and then each tap, the position that the tap reads within a plane.
    positions: Vec<usize>,
    taps: usize,
    plane: usize,
    /// The products of the current block.
    products: Vec<Product>,
}

#[derive(Clone, Copy)]
pub struct Product {
    /// Where the product's input channel starts.
    plane: u32,
    tap: u32,
}

/// The inputs of one column.
#[derive(Clone, Copy)]
pub struct ColumnInputs<'a> {
    elements: &'a [Octet],
    positions: &'a [usize],
}

impl<'a> Windows<'a> {
    pub fn new(linear: &Linear, inputs: &[Input<'a>], columns: Range<usize>, group: usize) -> Self {
        let window = &linear.window;
        let (area, plane) = (window.output_area(), window.input_area());
        let along = |axis: usize, at: usize| {
            let padded = (0..window.size[axis]).map(move |tap| at * window.stride[axis] + tap * window.dilation[axis]);
            padded.map(move |at| at.checked_sub(window.pad[axis]).filter(|&at| at < window.input[axis]))
        };
        let mut positions = Vec::with_capacity(columns.len() * window.taps());
        for pixel in columns.clone().map(|column| column % area) {
            let (down, across) = (pixel / window.output[1], pixel % window.output[1]);
            for row in along(0, down) {
                let position = |column| row.zip(column).map_or(PADDING, |(row, column)| row * window.input[1] + column);
                positions.extend(along(1, across).map(position));
            }
        }
        let first = group * (linear.inputs / linear.groups) * plane;
        let inputs = columns.map(|column| &inputs[column / area].elements[first..]).collect();
        Self { inputs, positions, taps: window.taps(), plane, products: Vec::new() }
    }

    /// Makes `block` the current block.
    pub fn move_to(&mut self, block: Range<usize>) {
        let (mut plane, mut tap) = (block.start / self.taps * self.plane, block.start % self.taps);
        self.products.clear();
        for _ in block {
            self.products.push(Product { plane: plane as u32, tap: tap as u32 });
            (plane, tap) = if tap + 1 == self.taps { (plane + self.plane, 0) } else { (plane, tap + 1) };
        }
    }

    /// The inputs of `column` from its first on, and how far apart they lie, if each is in a plane of its own. The
    /// processor does not foresee reads from so many planes at a time.
    #[inline(always)]
    pub fn planes_of(&self, column: usize) -> Option<(&[Octet], usize)> {
        Some((self.inputs[column].get(self.positions[column]..).filter(|_| self.taps == 1)?, self.plane))
    }

    pub fn products(&self) -> &[Product] {
        &self.products
    }

    pub fn columns(&self) -> impl Iterator<Item = ColumnInputs<'_>> {
        let columns = self.inputs.iter().zip(self.positions.chunks_exact(self.taps));
        columns.map(|(elements, positions)| ColumnInputs { elements, positions })
    }
}

impl<'a> ColumnInputs<'a> {
    #[inline(always)]
    pub fn of(self, product: Product) -> &'a Octet {
        self.elements.get(product.plane as usize + self.positions[product.tap as usize]).unwrap_or(&Octet([0.0; 8]))
    }
}
