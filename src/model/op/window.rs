//! The geometry of convolutions and pools.

/// A window that slides over a plane. Each pair is (rows, columns).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub input: [usize; 2],
    pub output: [usize; 2],
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    /// The padding above and to the left. Whatever else a window overhangs is padding too.
    pub pad: [usize; 2],
}

impl Window {
    /// A single tap on a single element, as in a dense layer.
    pub const POINT: Self =
        Self { input: [1, 1], output: [1, 1], size: [1, 1], stride: [1, 1], dilation: [1, 1], pad: [0, 0] };

    /// A single tap on each element of a plane of this `size`.
    pub fn pointwise(size: [usize; 2]) -> Self {
        Self { input: size, output: size, ..Self::POINT }
    }

    /// One whole column of a plane of this `size` at a time, as in a reduction along an axis.
    pub fn down_columns(size: [usize; 2]) -> Self {
        Self { input: size, output: [1, size[1]], size: [size[0], 1], ..Self::POINT }
    }

    pub fn taps(&self) -> usize {
        self.size[0] * self.size[1]
    }

    pub fn input_area(&self) -> usize {
        self.input[0] * self.input[1]
    }

    pub fn output_area(&self) -> usize {
        self.output[0] * self.output[1]
    }
}
