//! Static analysis of bit flips in machine code, after Benso, Di Carlo, Di Natale and Prinetto (ITC 2002).
//!
//! `program` and `symbols` read the file, and `layout` finds its instructions through an `adapter`. `step` runs one
//! flipped or misaligned instruction, `paths` follows such instructions to an event, and `survey` does so for every
//! bit.

mod adapter;
mod layout;
mod paths;
mod program;
mod section;
mod step;
mod survey;
mod symbols;

pub use survey::{Request, analyse};
