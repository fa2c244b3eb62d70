//! The bit masks that represent every kind of fault, and the tensors that they apply to.

use crate::model::network::ValueId;
use crate::model::systolic::Register;
use crate::model::tensor::TensorId;

/// Identifies a tensor, stored or computed, that faults can hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    /// One of the model's stored tensors.
    Stored(TensorId),
    /// A network's input or an activation. A forest's feature values are value 0.
    Value(ValueId),
    /// A register of the cells of a network's systolic array.
    Array(ArrayPlace),
}

/// One register of every cell of a systolic array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ArrayPlace {
    pub register: Register,
    /// For transient faults, the position among the array's layers of the one that they strike. Permanent faults strike
    /// every layer.
    pub layer: Option<usize>,
}

impl Place {
    pub fn in_array(self) -> Option<ArrayPlace> {
        if let Self::Array(place) = self { Some(place) } else { None }
    }
}

impl ArrayPlace {
    /// Whether the faults strike the array's layer with this position.
    pub fn strikes(self, layer: usize) -> bool {
        self.layer.is_none_or(|own| own == layer)
    }
}

/// A change to a stored word: `(word & and | or) ^ xor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mask {
    pub and: u32,
    pub or: u32,
    pub xor: u32,
}

impl Mask {
    pub const NONE: Self = Self { and: u32::MAX, or: 0, xor: 0 };

    pub fn flips(xor: u32) -> Self {
        Self { xor, ..Self::NONE }
    }

    /// This change followed by `next`.
    pub fn then(self, next: Self) -> Self {
        let [of_zeros, of_ones] = [0, u32::MAX].map(|word| next.apply(self.apply(word)));
        Self { and: of_zeros ^ of_ones, or: 0, xor: of_zeros }
    }

    /// How many bits are flipped or stuck.
    pub fn faulty_bits(self) -> u32 {
        (!self.and | self.or | self.xor).count_ones()
    }

    pub fn apply(self, word: u32) -> u32 {
        (word & self.and | self.or) ^ self.xor
    }
}
