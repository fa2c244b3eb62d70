//! Work for a device, as plain data.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::sync::Arc;

/// The workgroups in one row of a dispatch. Longer ones fold into rows, since a dimension holds at most 65,535.
pub const GRID_WIDTH: u32 = 32_768;
/// The elements, of four words each, in one row of a texture: a power of two, so that kernels need not divide.
pub const TEXTURE_WIDTH: u32 = 1024;

/// A compute shader, with its compile-time constants.
///
/// Its entry point is `main`, with `@workgroup_size(WORKGROUP)`. Its bindings are all in group 0: the parameters as a
/// uniform at 0, then the buffers that it reads, then those that it writes. `shaders/prelude.wgsl` comes first.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub name: &'static str,
    /// Joined in order.
    pub pieces: Vec<Cow<'static, str>>,
    /// Each is declared as a `const` of type `u32`.
    pub constants: Vec<(&'static str, u32)>,
    pub workgroup: u32,
    /// Whether each array marked `// or a texture` comes as one. Mesa 22 reads a buffer word by word in a loop over its
    /// lanes, but a texture four words at a time, with vector instructions.
    pub textures: bool,
}

impl Kernel {
    pub fn new(name: &'static str, pieces: &[&'static str], workgroup: u32) -> Self {
        let pieces = pieces.iter().map(|&piece| piece.into()).collect();
        Self { name, pieces, constants: Vec::new(), workgroup, textures: false }
    }

    pub fn with(mut self, name: &'static str, value: u32) -> Self {
        self.constants.push((name, value));
        self
    }

    /// The whole WGSL text.
    pub fn source(&self) -> String {
        let mut source = String::new();
        for (name, value) in [("WORKGROUP", self.workgroup), ("GRID_WIDTH", GRID_WIDTH)].iter().chain(&self.constants) {
            let _ = writeln!(source, "const {name} = {value}u;");
        }
        source.push_str(include_str!("../../../shaders/prelude.wgsl"));
        for piece in &self.pieces {
            self.unroll(&piece.lines().collect::<Vec<_>>(), &mut source);
        }
        source
    }

    /// The bindings that take a texture in place of their buffer.
    pub fn texture_bindings(&self) -> Vec<usize> {
        let marked = self.pieces.iter().flat_map(|piece| piece.lines()).filter_map(MarkedArray::parse);
        marked.filter(|_| self.textures).map(|array| array.binding).collect()
    }

    /// Copies `lines`, writing out each turn of every loop that is marked like this, with one of our constants as bound:
    ///
    /// ```text
    /// for (var c = 0u; c < CHANNELS; c++) { // unrolled
    /// ```
    ///
    /// An array stays in registers only if every index is constant, and Mesa does not unroll loops of this size.
    fn unroll(&self, mut lines: &[&str], source: &mut String) {
        while let [line, rest @ ..] = lines {
            lines = rest;
            let Some((indent, head)) = line.strip_suffix("{ // unrolled").and_then(|head| head.split_once("for (var "))
            else {
                let declaration = MarkedArray::parse(line).map(|array| array.declare(self.textures));
                let _ = writeln!(source, "{}", declaration.as_deref().unwrap_or(line));
                continue;
            };
            let words: Vec<&str> = head.split([' ', ';']).collect();
            let (counter, bound) = (words[0], words[6]);
            let turns = self.constants.iter().find(|(name, _)| *name == bound).expect("the bound is a constant").1;
            let end = rest.iter().position(|line| line.strip_prefix(indent) == Some("}")).expect("the loop ends");
            for turn in 0..turns {
                let _ = writeln!(source, "{{ const {counter} = {turn}u;");
                self.unroll(&rest[..end], source);
                source.push_str("}\n");
            }
            lines = &rest[end + 1..];
        }
    }
}

/// A read-only array of `Quad`, `vec4u`, `u32` or `f32` that is declared like this:
///
/// ```text
/// @group(0) @binding(2) var<storage, read> input: array<Quad>; // or a texture
/// ```
struct MarkedArray<'a> {
    binding: usize,
    name: &'a str,
    element: &'a str,
}

impl<'a> MarkedArray<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let declared = line.strip_prefix("@group(0) @binding(")?.strip_suffix(">; // or a texture")?;
        let (binding, rest) = declared.split_once(") var<storage, read> ")?;
        let (name, element) = rest.split_once(": array<")?;
        Some(Self { binding: binding.parse().ok()?, name, element })
    }

    /// Its declaration, and the function `NAME_at` that reads it.
    fn declare(&self, texture: bool) -> String {
        let Self { binding, name, element } = *self;
        let (value, unpack) = if element == "Quad" { ("vec4f", "unpack") } else { (element, element) };
        let (variable, read) = if texture {
            let (texel, word) =
                if matches!(element, "u32" | "f32") { ("index / 4", "[index % 4]") } else { ("index", "") };
            let load = format!("textureLoad({name}, vec2({texel} % {TEXTURE_WIDTH}, {texel} / {TEXTURE_WIDTH}), 0)");
            (format!("var {name}: texture_2d<u32>"), format!("bitcast<{value}>({load}{word})"))
        } else {
            (format!("var<storage, read> {name}: array<{element}>"), format!("{unpack}({name}[index])"))
        };
        format!("@group(0) @binding({binding}) {variable};\nfn {name}_at(index: u32) -> {value} {{ return {read}; }}")
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.name, self.constants)
    }
}

/// One run of a kernel. `B` names a buffer: a plan uses names, and code that holds the buffers uses them directly.
#[derive(Clone, Debug)]
pub struct Dispatch<B> {
    pub kernel: Arc<Kernel>,
    /// The words of the kernel's `Params`.
    pub params: Vec<u32>,
    pub reads: Vec<B>,
    pub writes: Vec<B>,
    /// At least this many invocations run. The kernel must ignore any beyond them.
    pub invocations: usize,
}

impl<B> Dispatch<B> {
    /// The same dispatch with its buffers named another way.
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
