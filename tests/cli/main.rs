//! Tests of the command line. They run the real binary, and are one crate so that it is linked once.

mod code;
mod devices;
mod observe;
mod support;
