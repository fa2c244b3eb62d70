//! Models as plain data, with every shape known.

pub mod head;
pub mod network;
pub mod op;
pub mod tensor;
