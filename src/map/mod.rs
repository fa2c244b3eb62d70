//! `bitstorm map`: predicts the effect of every bit from a backward pass, and checks that with real injections.

mod arrays;
mod check;
mod job;
mod part;
mod predictions;
mod totals;

pub use job::map;
