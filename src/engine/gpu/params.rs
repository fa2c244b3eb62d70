//! The parameters of kernels: Rust structs with the same fields as `Params` in the shader.

use bytemuck::Pod;

/// Declares `#[repr(C)]` Pod structs that a test compares with the shader. Padding has a name that starts with `_`.
macro_rules! params {
    ($($(#[$doc:meta])* $visible:vis struct $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
        $visible struct $name { $(pub $field: $type),* }

        impl $crate::engine::gpu::params::Layout for $name {
            fn describe(path: &str, offset: usize, scalars: &mut Vec<$crate::engine::gpu::params::Scalar>) {
                $(<$type as $crate::engine::gpu::params::Layout>::describe(
                    &format!("{path}.{}", stringify!($field)), offset + std::mem::offset_of!(Self, $field), scalars
                );)*
            }
        }
    )*};
}
pub(super) use params;

/// One word of a struct: its path, as in `.input.strides.0`, its offset in bytes, and its type.
pub type Scalar = (String, usize, &'static str);

/// A type that has the same layout as a type in WGSL.
pub trait Layout: Pod {
    /// Lists the words of a value at `offset`.
    fn describe(path: &str, offset: usize, scalars: &mut Vec<Scalar>) {
        scalars.push((path.into(), offset, std::any::type_name::<Self>()));
    }
}

impl Layout for u32 {}
impl Layout for f32 {}

impl<T: Layout, const N: usize> Layout for [T; N]
where
    Self: Pod,
{
    fn describe(path: &str, offset: usize, scalars: &mut Vec<Scalar>) {
        (0..N).for_each(|at| T::describe(&format!("{path}.{at}"), offset + at * size_of::<T>(), scalars));
    }
}

type Describe = fn(&str, usize, &mut Vec<Scalar>);

/// The fields of some structs, one struct after another.
#[derive(Clone, Debug, Default)]
pub struct Params {
    pub words: Vec<u32>,
    /// Each struct's size in bytes, and its layout.
    layouts: Vec<(usize, Describe)>,
}

impl Params {
    pub fn of<T: Layout>(fields: T) -> Self {
        Self { words: bytemuck::cast_slice(&[fields]).to_vec(), layouts: vec![(size_of::<T>(), T::describe)] }
    }

    pub fn followed_by(mut self, rest: &Self) -> Self {
        self.words.extend(&rest.words);
        self.layouts.extend(&rest.layouts);
        self
    }

    /// Every word but the padding.
    #[cfg(test)]
    pub fn scalars(&self) -> Vec<Scalar> {
        let (mut scalars, mut offset) = (Vec::new(), 0);
        for (size, describe) in &self.layouts {
            describe("", offset, &mut scalars);
            offset += size;
        }
        scalars.retain(|(path, ..)| !path.contains("._"));
        scalars
    }
}
