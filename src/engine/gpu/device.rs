//! An open device: buffers, pipelines and submissions. Only this file and `adapter.rs` talk to wgpu.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use wgpu::BufferUsages;

use super::adapter::{Adapter, AdapterInfo};
use super::kernel::{Dispatch, Kernel};
use super::self_test;
use crate::error::{Error, Result};

/// The room for one dispatch's parameters, in words. No adapter asks for a coarser alignment than these 256 bytes.
const PARAMS_WORDS: usize = 64;

/// A device that has passed its self-test.
pub struct Device {
    info: AdapterInfo,
    device: wgpu::Device,
    queue: wgpu::Queue,
    pipelines: Mutex<HashMap<Arc<Kernel>, Pipeline>>,
    /// Why the device can no longer be used.
    lost: Arc<Mutex<Option<String>>>,
    teams_can_share: bool,
    /// The largest buffer that there is room for.
    room: usize,
}

/// An array of 32-bit words on the device. Clones share it.
#[derive(Clone, Debug)]
pub struct Buffer(wgpu::Buffer);

/// Submitted work.
#[must_use]
pub struct Pending {
    index: Option<wgpu::SubmissionIndex>,
    staging: Vec<(wgpu::Buffer, usize)>,
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

#[derive(Clone)]
struct Pipeline {
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
}

impl Buffer {
    /// The capacity, which may be a little above what was asked for.
    pub fn words(&self) -> usize {
        self.0.size() as usize / 4
    }
}

impl Device {
    /// Opens `adapter`, and refuses it if it would give wrong counts.
    pub fn open(adapter: &Adapter) -> Result<Self> {
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.inner.features() & (wgpu::Features::SUBGROUP | wgpu::Features::SHADER_INT64),
            required_limits: adapter.inner.limits(),
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.inner.request_device(&descriptor))
            .map_err(|error| Error::Device(format!("{} cannot be opened: {error}", adapter.info.name)))?;
        let lost = Arc::new(Mutex::new(None));
        let (on_loss, on_error) = (lost.clone(), lost.clone());
        device.set_device_lost_callback(move |reason, text| *lock(&on_loss) = Some(format!("{reason:?} {text}")));
        device.on_uncaptured_error(Arc::new(move |error| *lock(&on_error) = Some(error.to_string())));
        let (info, pipelines) = (adapter.info.clone(), Mutex::default());
        let mut opened = Self { info, device, queue, pipelines, lost, teams_can_share: false, room: usize::MAX };
        self_test::run(&opened)?;
        opened.teams_can_share = self_test::teams_can_share(&opened)?;
        Ok(opened)
    }

    pub fn info(&self) -> &AdapterInfo {
        &self.info
    }

    /// Whether [`TEAM`](super::TEAM) consecutive invocations can shuffle values among themselves.
    pub fn teams_can_share(&self) -> bool {
        self.teams_can_share
    }

    pub fn has_64_bit_words(&self) -> bool {
        self.device.features().contains(wgpu::Features::SHADER_INT64)
    }

    /// The most words that one buffer can hold.
    pub fn binding_words(&self) -> usize {
        // Kernels index with 32 bits, and drivers turn an index into a signed 32-bit byte offset.
        self.info.binding_bytes.min(1 << 30) as usize / 4
    }

    /// A buffer of `words` zeros.
    pub fn buffer(&self, words: usize) -> Result<Buffer> {
        if words > self.room {
            return Err(Error::OutOfDeviceMemory);
        }
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        self.guarded(|| Buffer(self.allocate(words, usage)))
    }

    /// A buffer that holds `data`.
    pub fn upload<T: bytemuck::Pod>(&self, data: &[T]) -> Result<Buffer> {
        let buffer = self.buffer(size_of_val(data) / 4)?;
        self.write(&buffer, data)?;
        Ok(buffer)
    }

    /// Overwrites the start of `buffer`, after the work already submitted and before any submitted later.
    pub fn write<T: bytemuck::Pod>(&self, buffer: &Buffer, data: &[T]) -> Result<()> {
        self.guarded(|| self.queue.write_buffer(&buffer.0, 0, bytemuck::cast_slice(data)))
    }

    /// Starts `dispatches` in order, and then fetches so many words from the start of each buffer in `fetch`.
    pub fn submit(&self, dispatches: &[Dispatch<&Buffer>], fetch: &[(&Buffer, usize)]) -> Result<Pending> {
        let pipelines = dispatches.iter().map(|dispatch| self.pipeline(dispatch)).collect::<Result<Vec<_>>>()?;
        let mut words = vec![0; dispatches.len() * PARAMS_WORDS];
        for (room, dispatch) in words.chunks_mut(PARAMS_WORDS).zip(dispatches) {
            room[..dispatch.params.len()].copy_from_slice(&dispatch.params);
        }
        self.guarded(|| {
            let params = self.allocate(words.len(), BufferUsages::UNIFORM | BufferUsages::COPY_DST);
            self.queue.write_buffer(&params, 0, bytemuck::cast_slice(&words));
            let mut encoder = self.device.create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for (position, (dispatch, pipeline)) in dispatches.iter().zip(&pipelines).enumerate() {
                let [columns, rows] = dispatch.grid();
                if columns > 0 {
                    pass.set_pipeline(&pipeline.pipeline);
                    pass.set_bind_group(0, &self.bind_group(dispatch, &pipeline.layout, &params, position), &[]);
                    pass.dispatch_workgroups(columns, rows, 1);
                }
            }
            drop(pass);
            let (sender, mapped) = mpsc::channel();
            let mut staging = Vec::new();
            for &(buffer, words) in fetch {
                let copy = self.allocate(words, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
                encoder.copy_buffer_to_buffer(&buffer.0, 0, &copy, 0, words as u64 * 4);
                let sender = sender.clone();
                encoder.map_buffer_on_submit(&copy, wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
                staging.push((copy, words));
            }
            Pending { index: self.queue.submit([encoder.finish()]), staging, mapped }
        })
    }

    /// Waits for submitted work, and returns the words that it fetched.
    pub fn wait(&self, pending: Pending) -> Result<Vec<Vec<u32>>> {
        let wait = wgpu::PollType::Wait { submission_index: pending.index, timeout: None };
        self.guarded(|| self.device.poll(wait))?.map_err(|error| self.loss(error))?;
        for _ in &pending.staging {
            pending.mapped.recv().map_err(|error| self.loss(error))?.map_err(|error| self.loss(error))?;
        }
        let read = |(buffer, words): &(wgpu::Buffer, usize)| {
            let bytes = buffer.get_mapped_range(..).map_err(|error| self.loss(error))?;
            Ok(bytemuck::pod_collect_to_vec(&bytes[..words * 4]))
        };
        pending.staging.iter().map(read).collect()
    }

    /// Submits and waits.
    pub fn run(&self, dispatches: &[Dispatch<&Buffer>], fetch: &[(&Buffer, usize)]) -> Result<Vec<Vec<u32>>> {
        self.wait(self.submit(dispatches, fetch)?)
    }

    /// Makes every allocation of more than `words` fail.
    #[cfg(test)]
    pub fn with_room(self, words: usize) -> Self {
        Self { room: words, ..self }
    }

    /// Loses the device, as a driver's reset would.
    #[cfg(test)]
    pub fn destroy(&self) {
        self.device.destroy();
    }

    fn allocate(&self, words: usize, usage: BufferUsages) -> wgpu::Buffer {
        // A binding must hold at least one element of the widest array that a kernel declares.
        let size = words.max(16).next_multiple_of(4) as u64 * 4;
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    fn bind_group(
        &self,
        dispatch: &Dispatch<&Buffer>,
        layout: &wgpu::BindGroupLayout,
        params: &wgpu::Buffer,
        position: usize,
    ) -> wgpu::BindGroup {
        let bytes = PARAMS_WORDS as u64 * 4;
        let params =
            wgpu::BufferBinding { buffer: params, offset: position as u64 * bytes, size: NonZeroU64::new(bytes) };
        let arrays = dispatch.reads.iter().chain(&dispatch.writes).map(|buffer| buffer.0.as_entire_binding());
        let entries: Vec<_> = (0..)
            .zip([wgpu::BindingResource::Buffer(params)].into_iter().chain(arrays))
            .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
            .collect();
        self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
    }

    fn pipeline(&self, dispatch: &Dispatch<&Buffer>) -> Result<Pipeline> {
        if let Some(pipeline) = lock(&self.pipelines).get(&dispatch.kernel) {
            return Ok(pipeline.clone());
        }
        let pipeline = self.guarded(|| self.compile(&dispatch.kernel, dispatch.reads.len(), dispatch.writes.len()))?;
        lock(&self.pipelines).insert(dispatch.kernel.clone(), pipeline.clone());
        Ok(pipeline)
    }

    fn compile(&self, kernel: &Kernel, reads: usize, writes: usize) -> Pipeline {
        let label = Some(kernel.name);
        let entry = |binding: usize| {
            let ty = match binding {
                0 => wgpu::BufferBindingType::Uniform,
                _ => wgpu::BufferBindingType::Storage { read_only: binding <= reads },
            };
            wgpu::BindGroupLayoutEntry {
                binding: binding as u32,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
                count: None,
            }
        };
        let entries: Vec<_> = (0..=reads + writes).map(entry).collect();
        let layout =
            self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
        let layouts = wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
        let source = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(kernel.source().into()) };
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..wgpu::ShaderRuntimeChecks::checked() };
        // SAFETY: bounds are still checked. What is left out is a counter in every loop that guards against loops
        // without end and stops their unrolling; each loop in our shaders counts up to a bound.
        let module = unsafe { self.device.create_shader_module_trusted(source, checks) };
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&self.device.create_pipeline_layout(&layouts)),
            module: &module,
            entry_point: Some("main"),
            compilation_options: Default::default(),
            cache: None,
        });
        Pipeline { pipeline, layout }
    }

    /// Runs wgpu calls and turns each way in which they fail into an error. A lost device bypasses error scopes and
    /// can panic, and running out of memory panics outside a scope.
    fn guarded<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        let invalid = self.device.push_error_scope(wgpu::ErrorFilter::Validation);
        let memory = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let result = catch_unwind(AssertUnwindSafe(calls));
        let (memory, invalid) = (pollster::block_on(memory.pop()), pollster::block_on(invalid.pop()));
        if invalid.is_some() {
            // Calls on a lost device fail as invalid, and only a poll tells that it was lost.
            let _ = catch_unwind(AssertUnwindSafe(|| self.device.poll(wgpu::PollType::wait_indefinitely())));
        }
        if let Some(reason) = lock(&self.lost).as_ref() {
            return Err(self.loss(reason));
        }
        match (memory, invalid) {
            (Some(_), _) => Err(Error::OutOfDeviceMemory),
            (_, Some(error)) => Err(Error::Device(format!("{} refused its work: {error}", self.info.name))),
            _ => result.map_err(|_| self.loss("the driver failed")),
        }
    }

    fn loss(&self, reason: impl std::fmt::Display) -> Error {
        Error::Device(format!("the device {} was lost: {}", self.info.name, reason.to_string().trim()))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
