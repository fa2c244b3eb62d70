//! All that the analysis knows of an instruction set. A new one needs an [`Adapter`], and a line in `program::adapter_for`.

pub mod sparc;
#[cfg(test)]
mod sparc_objdump;
pub mod x86;

/// No instruction of any set is longer.
pub const LONGEST_INSTRUCTION: usize = 15;

/// Memory this near the stack pointer counts as the stack.
const STACK_REACH: u64 = 64 << 10;

pub trait Adapter: Sync {
    /// The instruction set's name in `summary.json`.
    fn isa(&self) -> &'static str;

    /// The size of the smallest page, in bytes: memory is mapped in whole ones.
    fn page(&self) -> u64;

    /// The instruction that starts `bytes`, which lie at `address`. `None` if they end before it does.
    fn decode(&self, bytes: &[u8], address: u64) -> Option<Instruction>;

    /// The length of what starts `bytes`, if assemblers and linkers fill gaps with it.
    fn filler(&self, bytes: &[u8], address: u64) -> Option<usize>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Instruction {
    /// In bytes, and never zero.
    pub len: usize,
    /// Equal for two encodings of the same operation on the same operands.
    pub meaning: u64,
    pub flow: Flow,
    pub accesses: [Option<Access>; 2],
    /// Whether it puts something new in the stack pointer, other than by pushing or popping.
    pub sets_stack_pointer: bool,
    /// Whether it is of an extension that today's processors lack.
    pub obsolete: bool,
}

impl Instruction {
    /// One that touches neither memory nor the stack pointer.
    fn plain(len: usize, meaning: u64, flow: Flow) -> Self {
        Self { len, meaning, flow, accesses: [None; 2], sets_stack_pointer: false, obsolete: false }
    }

    pub fn jump(&self) -> Option<Jump> {
        match self.flow {
            Flow::Jump(jump) => Some(jump),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Next,
    Illegal,
    /// A privileged instruction, a trap or a system call.
    Trap,
    Jump(Jump),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Jump {
    pub target: Target,
    pub conditional: bool,
    /// Whether it leaves a return address.
    pub call: bool,
    /// Whether the next instruction runs before the target does.
    pub delayed: bool,
    /// The bytes after it that are passed over when it is not taken.
    pub annuls: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Direct(u64),
    /// Found at run time. The number is equal for equal ways of finding it.
    Indirect(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access {
    pub address: MemoryAddress,
    pub bytes: u64,
    pub writes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemoryAddress {
    /// A fixed distance from the instruction, and so known wherever the program is loaded.
    Relative(u64),
    Absolute(u64),
    Stack,
    /// Found at run time. The number is equal for equal address expressions.
    Computed(u64),
}
