//! Causal attention, as three calls: the scores, their softmax, and the sums of the values.

use super::call::Extent;
use super::lowering::Lowering;
use super::operand::Held;
use super::params::AttentionParams;
use super::{Call, Size};
use crate::model::op::Attention;
use crate::plan::Step;

impl Lowering<'_> {
    pub fn attention(&mut self, step: &Step, attention: &Attention) {
        let [queries, keys, values, cached_keys, cached_values] = [0, 1, 2, 3, 4].map(|it| self.operand(step, it));
        let Attention { heads, kv_heads, width, positions, scale, window } = *attention;
        let (output, scores) = (self.output(step.output), heads * positions * positions);
        let shares = self.scratch(Size::per_quad(4 * scores));
        let call = |name, file, invocations: usize, [own, cached]: [Held; 2]| {
            let kernel = self.kernel_spanning(name, file, false, 1).with("UNARY", 0).with("BINARY", 0);
            let [heads, sharing, width, positions, window] =
                [heads, heads / kv_heads, width, positions, window].map(|count| count as u32);
            let [queries, own, cached] = [queries, own, cached].map(|held| held.source());
            let params = AttentionParams { queries, own, cached, heads, sharing, width, positions, window, scale };
            Call::new(kernel, Extent::PerQuad(invocations)).params(params)
        };
        let calls = [
            call("attention scores", "network/attention_scores.wgsl", scores, [keys, cached_keys])
                .buffers([queries.slot, keys.slot, cached_keys.slot], [shares])
                .costing(scores * width / 2, scores),
            call("attention softmax", "network/attention_softmax.wgsl", heads * positions, [Held::UNUSED; 2])
                .buffers([], [shares])
                .costing(0, 2 * scores),
            call("attention mix", "network/attention_mix.wgsl", output.elements, [values, cached_values])
                .buffers([shares, values.slot, cached_values.slot], [output.slot])
                .costing(scores * width / 2, output.elements),
        ];
        self.calls.extend(calls);
    }
}
