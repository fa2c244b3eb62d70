//! What makes a network a language model: how a text becomes one of its inputs.
//!
//! An input is a prompt followed by its golden continuation, so one pass gives the scores of every step. Each computed
//! tensor has the positions as its last axis, or the steps once those have been picked. Positions beyond the end of a
//! text are *padding*, which the network sets to zero after every tensor that a fault can hit.

use std::ops::Range;

/// The sizes of a language model's inputs, and where its texts end.
#[derive(Clone, Debug, PartialEq)]
pub struct Decoder {
    /// The most tokens that are fed in: the longest prompt and all new tokens but the last.
    pub positions: usize,
    /// The most tokens that are written, and so the number of steps that have scores.
    pub new_tokens: usize,
    /// The tokens after which nothing more is written.
    pub end_tokens: Vec<u32>,
}

/// The parts of a language model's input, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputPart {
    Tokens,
    /// The number of each position.
    Positions,
    /// 1 at each position that the text reaches, and 0 in the padding.
    Reached,
    /// For each step, the position whose scores choose its token. Steps after the end of the text repeat the last one,
    /// so they change no verdict.
    Steps,
}

impl InputPart {
    pub const ALL: [Self; 4] = [Self::Tokens, Self::Positions, Self::Reached, Self::Steps];
}

impl Decoder {
    /// Where `part` lies among the values of an input.
    pub fn range(&self, part: InputPart) -> Range<usize> {
        let start = part as usize * self.positions;
        start..start + if part == InputPart::Steps { self.new_tokens } else { self.positions }
    }

    pub fn input_width(&self) -> usize {
        self.range(InputPart::Steps).end
    }

    /// The input for a `prompt` and the tokens that were `written` after it. The last written token is never fed in.
    pub fn input(&self, prompt: &[u32], written: &[u32]) -> Vec<f32> {
        let fed = [prompt, &written[..written.len().saturating_sub(1)]].concat();
        let value = |part: InputPart, at: usize| match part {
            InputPart::Tokens => *fed.get(at).unwrap_or(&fed[0]) as f32,
            InputPart::Positions => (if at < fed.len() { at } else { 0 }) as f32,
            InputPart::Reached => f32::from(at < fed.len()),
            InputPart::Steps => (prompt.len() + at).min(fed.len()) as f32 - 1.0,
        };
        let of_part = |part| (0..self.range(part).len()).map(move |at| value(part, at));
        InputPart::ALL.into_iter().flat_map(of_part).collect()
    }

    /// The number of positions that the text in `input` reaches.
    pub fn length(&self, input: &[f32]) -> usize {
        input[self.range(InputPart::Reached)].partition_point(|&reached| reached != 0.0)
    }

    /// Whether nothing more is written once `written` follows a prompt of `prompt_length` tokens.
    pub fn is_finished(&self, prompt_length: usize, written: &[u32]) -> bool {
        written.len() == self.new_tokens
            || prompt_length + written.len() > self.positions
            || written.last().is_some_and(|token| self.end_tokens.contains(token))
    }
}
