//! The engine that runs on a wgpu adapter.
