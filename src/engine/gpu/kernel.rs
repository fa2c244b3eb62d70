//! Work for a device, as plain data.

use std::sync::Arc;

use super::params::Params;
use super::shader::Shader;

/// The number of workgroups in one row of a dispatch. Longer dispatches fold into rows, since a dimension holds at most
/// 65,535.
pub const GRID_WIDTH: u32 = 32_768;
/// The number of elements, of four words each, in one row of a texture: a power of two, so that kernels need not
/// divide.
pub const TEXTURE_WIDTH: u32 = 1024;

/// The most loop iterations that one invocation may make. Mesa 22 silently ends a shader's loops after 65,535 in all.
pub const LOOP_BUDGET: usize = 60_000;

/// The size of a *team*, the invocations of a layer's kernel that use the same weights: one vector of a CPU, or a
/// quarter of a GPU's warp.
pub const TEAM: usize = 8;

/// A compute shader, with its compile-time constants.
///
/// Its entry point is `main`, with `@workgroup_size(WORKGROUP)`. Its bindings are all in group 0: the parameters as a
/// uniform at 0, then the buffers that it reads, then those that it writes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub name: &'static str,
    /// The shader's path within the folder `shaders`.
    pub file: &'static str,
    /// The compile-time constants. Each is declared as a `const` of type `u32`, and also serves the shader's
    /// directives.
    pub constants: Vec<(&'static str, u32)>,
    pub workgroup: u32,
}

impl Kernel {
    pub fn new(name: &'static str, file: &'static str, workgroup: u32) -> Self {
        Self { name, file, constants: Vec::new(), workgroup }
    }

    pub fn with(mut self, name: &'static str, value: u32) -> Self {
        self.constants.push((name, value));
        self
    }

    pub fn shader(&self) -> Shader {
        let common = [("WORKGROUP", self.workgroup), ("GRID_WIDTH", GRID_WIDTH), ("TEXTURE_WIDTH", TEXTURE_WIDTH)];
        Shader::new(self.file, [&common, &self.constants[..]].concat())
    }
}

/// One run of a kernel. `B` names a buffer: a plan uses names, and code that holds the buffers uses them directly.
#[derive(Clone, Debug)]
pub struct Dispatch<B> {
    pub kernel: Arc<Kernel>,
    pub params: Params,
    pub reads: Vec<B>,
    pub writes: Vec<B>,
    /// At least this many invocations run. The kernel must ignore any beyond them.
    pub invocations: usize,
}

impl<B> Dispatch<B> {
    /// Converts the dispatch to one with its buffers named another way.
    pub fn bind<C>(self, mut resolve: impl FnMut(B) -> C) -> Dispatch<C> {
        Dispatch {
            kernel: self.kernel,
            params: self.params,
            reads: self.reads.into_iter().map(&mut resolve).collect(),
            writes: self.writes.into_iter().map(&mut resolve).collect(),
            invocations: self.invocations,
        }
    }

    pub fn borrowed(&self) -> Dispatch<&B> {
        let (reads, writes) = (self.reads.iter().collect(), self.writes.iter().collect());
        Dispatch {
            kernel: self.kernel.clone(),
            params: self.params.clone(),
            reads,
            writes,
            invocations: self.invocations,
        }
    }

    /// The number of workgroups in each dimension.
    pub fn grid(&self) -> [u32; 2] {
        let groups = self.invocations.div_ceil(self.kernel.workgroup as usize) as u32;
        [groups.min(GRID_WIDTH), groups.div_ceil(GRID_WIDTH)]
    }
}
