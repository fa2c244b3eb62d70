//! A campaign of single faults, from its settings to its result files.

mod accumulator;
mod advice;
mod ahead;
mod baseline;
mod by_bit;
mod campaign;
mod cells;
mod decoder_parts;
mod decoding;
mod draw_order;
mod estimates;
mod fit;
mod gate;
mod groups;
mod host_rate;
mod longest_scrub;
mod other_inputs;
mod prefix;
mod record;
mod rounds;
mod search;
mod steering;
#[cfg(test)]
mod stopping_study;
mod test_inputs;
#[cfg(test)]
mod tests;
mod timing;
pub mod unprotected;
mod work;
mod worst_mask;
mod worst_texts;

pub use campaign::{merge, run, run_alone, with_defaults};
pub use host_rate::{host_faults_per_second, on_stand_in};
