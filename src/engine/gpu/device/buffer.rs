//! Memory on a device.

/// An array of 32-bit words on the device. Clones share it.
#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    pub(super) raw: wgpu::Buffer,
    pub(super) words: usize,
}

impl Buffer {
    /// The capacity, which may be a little above what was asked for.
    pub fn words(&self) -> usize {
        self.words
    }

    /// A handle to the same buffer, limited to its first `words` words. That saves copying the rest into a texture.
    pub fn first(&self, words: usize) -> Self {
        Self { raw: self.raw.clone(), words: words.max(1).next_multiple_of(4).min(self.words) }
    }
}
