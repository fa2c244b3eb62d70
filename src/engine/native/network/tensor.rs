//! Tensors of eight trials side by side, and the memory that each thread reuses for them.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

/// The number of trials in a lane group.
pub const LANES: usize = 8;

/// One element of each trial of a lane group.
#[repr(C, align(32))]
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Octet(pub [f32; LANES]);

impl Octet {
    #[inline(always)]
    pub fn splat(value: f32) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    pub fn zip(mut self, other: Self, function: impl Fn(f32, f32) -> f32) -> Self {
        for lane in 0..LANES {
            self.0[lane] = function(self.0[lane], other.0[lane]);
        }
        self
    }
}

/// The number of channels whose weights or sums a wide layer keeps side by side.
pub const STRIP: usize = 64;

/// A number for each channel of a strip. A row starts a cache line, so no load of a vector straddles two.
#[repr(C, align(64))]
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Row(pub [f32; STRIP]);

/// One trial's elements.
pub fn lane_of(lane_group: &[Octet], lane: usize) -> impl Iterator<Item = f32> {
    lane_group.iter().map(move |octet| octet.0[lane])
}

/// `value`, or zero if it is subnormal. Many processors take a hundred times as long over a subnormal number, and a
/// flip in a zero makes one.
#[inline(always)]
pub fn flushed(value: f32) -> f32 {
    if value.abs() < f32::MIN_POSITIVE { 0.0_f32.copysign(value) } else { value }
}

/// A vector of zeros. Linux is asked to hold a large one in huge pages, since a layer reads from many planes at a time.
pub fn zeroed<T: bytemuck::Pod>(length: usize) -> Vec<T> {
    let mut memory = Vec::<T>::with_capacity(length);
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let start = memory.as_mut_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE_PAGE);
        let bytes = (length * size_of::<T>()).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if bytes > 0 {
            // SAFETY: the range lies within the vector's memory, and the advice changes none of its contents.
            unsafe { libc::madvise(start.add(skipped).cast(), bytes, libc::MADV_HUGEPAGE) };
        }
    }
    memory.resize(length, T::zeroed());
    memory
}

thread_local! {
    /// This thread's spare buffers. The last one is the likeliest to be in the cache.
    static SPARE: RefCell<Vec<Vec<Octet>>> = const { RefCell::new(Vec::new()) };
}

/// Lane groups of one size, one after another.
pub struct Tensor {
    memory: Vec<Octet>,
    length: usize,
    /// The number of elements in one lane group.
    pub elements: usize,
}

impl Tensor {
    /// A tensor that is not cleared: its contents are whatever the memory held last.
    pub fn new(lane_groups: usize, elements: usize) -> Self {
        let length = lane_groups * elements;
        let memory = SPARE.with_borrow_mut(|spare| {
            let fitting = spare.iter().rposition(|memory| (length..=4 * length.max(256)).contains(&memory.len()));
            // Dropping a spare buffer for each new one keeps a thread's memory to what one batch needs.
            let taken = fitting.or((spare.len() > 12).then_some(0)).map(|position| spare.remove(position));
            taken.filter(|_| fitting.is_some())
        });
        Self { memory: memory.unwrap_or_else(|| zeroed(length)), length, elements }
    }

    /// Memory that is not cleared, with room for `count` items wherever their alignment puts the first.
    pub fn holding<T>(count: usize) -> Self {
        Self::new(1, (count * size_of::<T>() + align_of::<T>()).div_ceil(size_of::<Octet>()))
    }

    /// The items that [`Self::holding`] made room for.
    pub fn cast<T: bytemuck::Pod>(&mut self, count: usize) -> &mut [T] {
        &mut bytemuck::pod_align_to_mut(self).1[..count]
    }

    pub fn lane_group(&self, lane_group: usize) -> &[Octet] {
        &self[lane_group * self.elements..][..self.elements]
    }

    /// Each lane group as a vector of its own. A lone lane group keeps its memory, so a large tensor is never held
    /// twice.
    pub fn into_lane_groups(mut self) -> Vec<Vec<Octet>> {
        if self.length > self.elements || self.memory.len() > self.length {
            return self.chunks(self.elements).map(<[Octet]>::to_vec).collect();
        }
        vec![std::mem::take(&mut self.memory)]
    }

    pub fn lane_groups_mut(&mut self) -> impl Iterator<Item = &mut [Octet]> {
        let elements = self.elements.max(1);
        self.chunks_mut(elements)
    }
}

impl Deref for Tensor {
    type Target = [Octet];

    fn deref(&self) -> &[Octet] {
        &self.memory[..self.length]
    }
}

impl DerefMut for Tensor {
    fn deref_mut(&mut self) -> &mut [Octet] {
        &mut self.memory[..self.length]
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        if !self.memory.is_empty() {
            SPARE.with_borrow_mut(|spare| spare.push(std::mem::take(&mut self.memory)));
        }
    }
}
