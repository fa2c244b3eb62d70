//! The processor's vector registers, as holders of one or two octets.

use fearless_simd::prelude::*;
use fearless_simd::{Simd, f32x8, f32x16};

use super::tensor::Octet;

/// Whether a register holds two octets, as with AVX-512.
#[inline(always)]
pub fn has_full_vectors<S: Simd>(_: S) -> bool {
    S::f32s::LEN >= 16
}

/// A register of one octet, or of two with AVX-512.
pub trait Vector<S: Simd>: SimdFloat<S, Element = f32> {
    const OCTETS: usize;

    /// Loads a register from two octets. In a register of one octet, `first` and `last` are the same.
    fn join(simd: S, first: &Octet, last: &Octet) -> Self;
    fn octet(self, which: usize) -> Octet;

    /// Loads a register from the octets from `first` on.
    #[inline(always)]
    fn of_neighbours(simd: S, octets: &[Octet], first: usize) -> Self {
        Self::from_slice(simd, bytemuck::cast_slice(&octets[first..first + Self::OCTETS]))
    }

    #[inline(always)]
    fn to_neighbours(self, octets: &mut [Octet], first: usize) {
        self.store_slice(bytemuck::cast_slice_mut(&mut octets[first..first + Self::OCTETS]));
    }
}

impl<S: Simd> Vector<S> for f32x8<S> {
    const OCTETS: usize = 1;

    #[inline(always)]
    fn join(simd: S, first: &Octet, _last: &Octet) -> Self {
        Self::load_array(simd, first.0)
    }

    #[inline(always)]
    fn octet(self, _which: usize) -> Octet {
        Octet(self.into())
    }
}

impl<S: Simd> Vector<S> for f32x16<S> {
    const OCTETS: usize = 2;

    #[inline(always)]
    fn join(simd: S, first: &Octet, last: &Octet) -> Self {
        f32x8::load_array(simd, first.0).combine(f32x8::load_array(simd, last.0))
    }

    #[inline(always)]
    fn octet(self, which: usize) -> Octet {
        let (first, last) = self.split();
        Octet(if which == 0 { first } else { last }.into())
    }
}
