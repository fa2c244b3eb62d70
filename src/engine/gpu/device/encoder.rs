//! Records commands, with consecutive dispatches in one pass. wgpu puts the barriers between them.

pub struct Encoder {
    pass: Option<wgpu::ComputePass<'static>>,
    commands: wgpu::CommandEncoder,
}

impl Encoder {
    pub fn new(device: &wgpu::Device) -> Self {
        Self { pass: None, commands: device.create_command_encoder(&Default::default()) }
    }

    /// The open compute pass, or a new one.
    pub fn pass(&mut self) -> &mut wgpu::ComputePass<'static> {
        self.pass.get_or_insert_with(|| self.commands.begin_compute_pass(&Default::default()).forget_lifetime())
    }

    /// Ends the open compute pass, which is needed before a copy.
    pub fn between_passes(&mut self) -> &mut wgpu::CommandEncoder {
        self.pass = None;
        &mut self.commands
    }

    pub fn finish(mut self) -> wgpu::CommandBuffer {
        self.pass = None;
        self.commands.finish()
    }
}
