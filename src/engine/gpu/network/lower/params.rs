//! The `Params` of each shader in `shaders/network`, which explains the fields. All start with a [`SizesParams`], and
//! the call puts that in front once the batch's size is known.

use crate::engine::gpu::params::params;
use crate::model::op::{FixedPair, Window};

params! {
    pub struct BatchParams { copies: u32, quads: u32, inputs: u32, zero: u32 }
    pub struct SizesParams { batch: BatchParams }
    pub struct SourceParams { strides: [u32; 4], low: f32, high: f32, _padding: [u32; 2] }
    pub struct CodecParams { width: u32, fraction: u32, _padding: [u32; 2] }
    pub struct WindowParams {
        input: [u32; 2], output: [u32; 2], size: [u32; 2], stride: [u32; 2], dilation: [u32; 2], pad: [u32; 2],
    }

    pub struct FillParams { per_quad: u32, per_input_quad: u32, word: u32 }
    pub struct ExpandParams { channel_elements: u32, elements: u32, low: f32, high: f32 }
    pub struct PlaceParams { input: SourceParams, count: u32, elements: u32, run: u32, stride: u32, offset: u32 }
    pub struct ReplicateParams { count: u32 }
    pub struct PatchParams { codec: CodecParams }
    pub struct StoreParams { input: SourceParams, codec: CodecParams, count: u32 }
    pub struct InjectParams { window: WindowParams, input_elements: u32, output_elements: u32 }
    pub struct ChangeParams { faulty: SourceParams, count: u32, elements: u32 }
    pub struct FilterParams { count: u32, first: u32, end: u32 }
    pub struct PartParams { size: [u32; 2], count: u32, channel_planes: u32, corners: [u32; 2], _padding: [u32; 2] }
    pub struct OverlayParams {
        output: PartParams, dirty: PartParams, plane: [u32; 2], elements: u32, fill: f32,
        low: f32, high: f32, carried: u32, struck_columns: u32,
    }
    pub struct LinearParams {
        input: SourceParams, weight_strides: [u32; 4], window: WindowParams,
        pool: WindowParams, pool_low: f32, pool_high: f32,
        first_row: u32, end_row: u32, products: u32, bias_row: u32,
        block_size: u32, first_block: u32, blocks: u32, group_blocks: u32, group_outputs: u32,
        group_input: u32, elements: u32, output_elements: u32, _padding: [u32; 2],
    }
    pub struct EndingFields {
        b: SourceParams, norm_strides: [u32; 4], b_steps: [u32; 2], norm_step: u32,
        unary_first: f32, unary_second: f32, unary_third: f32,
    }
    pub struct EndingParams { ending: EndingFields }
    pub struct FoldParams {
        input: SourceParams, weight_strides: [u32; 4], window: WindowParams,
        counted_before: [u32; 2], counted_after: [u32; 2], count: u32, first_tap: u32, end_tap: u32,
    }
    pub struct PointwiseParams {
        a: SourceParams, b: SourceParams, norm_strides: [u32; 4], count: u32, fill: f32,
        norm_channels: u32, norm_run: u32, unary_first: f32, unary_second: f32, unary_third: f32,
        guard_low: f32, guard_high: f32, _padding: [u32; 3], pair: FixedPairParams,
    }
    pub struct FixedPairParams { first: [u32; 2], second: [u32; 2], last: [u32; 2], bounds: [u32; 2], shift: u32 }
    pub struct RequantiseParams {
        sums: SourceParams, scaling_strides: [u32; 4], count: u32, area: u32, digit_bits: u32, zero_point: u32,
        bounds: [u32; 2],
    }
    pub struct ProductParams {
        a: SourceParams, b: SourceParams, matrices: u32, rows: u32, depth: u32, columns: u32, first: u32, end: u32,
    }
    pub struct AttentionParams {
        queries: SourceParams, own: SourceParams, cached: SourceParams,
        heads: u32, sharing: u32, width: u32, positions: u32, window: u32, scale: f32,
    }
    pub struct PickParams { input: SourceParams, positions: SourceParams, count: u32, rows: u32, row_length: u32, picks: u32 }
    pub struct LookupParams {
        ids: SourceParams, table_strides: [u32; 4], count: u32, width: u32, rows: u32, first_row: u32, held: u32,
    }

    pub struct MomentsParams { faulty: SourceParams, elements: u32 }
    pub struct JudgeScoresParams { scores: SourceParams, elements: u32, first: u32, end: u32, safe_within: f32 }
    pub struct JudgeRowsParams {
        scores: SourceParams, rows: u32, classes: u32, row_stride: u32, class_stride: u32,
        first: u32, end: u32, safe_within: f32,
    }
    pub struct JudgeValuesParams { outputs: SourceParams, elements: u32, safe_within: f32 }
    pub struct JudgePixelsParams {
        scores: SourceParams, pixels: u32, classes: u32, pixel_stride: u32, class_stride: u32, tolerated: u32,
    }
    pub struct BoxesParams {
        outputs: SourceParams, boxes: u32, classes: u32, rounds: u32, round: u32,
        threshold: f32, overlap: f32, safe_within: f32, all_boxes: u32, best_class_only: u32, across_classes: u32,
    }
}

impl From<Window> for WindowParams {
    fn from(Window { input, output, size, stride, dilation, pad }: Window) -> Self {
        let [input, output, size, stride, dilation, pad] =
            [input, output, size, stride, dilation, pad].map(|pair| pair.map(|length| length as u32));
        Self { input, output, size, stride, dilation, pad }
    }
}

impl From<FixedPair> for FixedPairParams {
    fn from(pair: FixedPair) -> Self {
        let [first, second, last] = pair.multipliers.map(|it| [it.significand as u32, it.shift as u32]);
        Self { first, second, last, bounds: pair.bounds.map(|bound| bound as u32), shift: pair.shift as u32 }
    }
}
