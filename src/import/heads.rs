//! The output layouts of the ONNX detectors that `--head` names.

use serde::{Deserialize, Serialize};

use crate::error::Built;
use crate::model::head::{Anchor, Head};
use crate::model::network::Network;
use crate::model::readout::Suppression;

/// A family of detectors that lay out their boxes alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::EnumMessage, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum HeadKind {
    /// One output of 1 x boxes x (5 + classes)
    Yolox,
    /// One output of 1 x boxes x (5 + classes), in pixels, as YOLOv5 and YOLOv7 give
    Yolov5,
    /// One output of 1 x (4 + classes) x boxes, in pixels, as YOLOv8 and YOLO11 give
    Yolov8,
}

impl HeadKind {
    /// The thresholds for non-maximum suppression in each detector's own prediction code. All of them give a box only
    /// its best class.
    pub(super) fn suppression(self) -> Suppression {
        let (threshold, overlap, across_classes) = match self {
            // From YOLOX's demo/ONNXRuntime/onnx_inference.py, and its `multiclass_nms`, which is class-agnostic by
            // default.
            Self::Yolox => (0.3, 0.45, true),
            // From YOLOv5's detect.py.
            Self::Yolov5 => (0.25, 0.45, false),
            // From the `predict` mode of Ultralytics, with cfg/default.yaml.
            Self::Yolov8 => (0.25, 0.7, false),
        };
        Suppression { threshold: Suppression::above(threshold), overlap, best_class_only: true, across_classes }
    }

    pub(super) fn head(self, network: &Network) -> Built<Head> {
        let image = match network.value(network.input).shape[..] {
            [1, 1..=4, height, width] | [1, height, width, 1..=4] => [width, height],
            ref shape => return Err(format!("--head needs a model that takes an image, and this takes {shape:?}")),
        };
        let shapes: Vec<&[usize]> = network.outputs.iter().map(|&output| &network.value(output).shape[..]).collect();
        let head = match (self, &shapes[..]) {
            (Self::Yolox, &[&[1, boxes, fields]]) if fields > 5 => yolox(network, image, boxes, fields),
            // Older exports give the three grids too, after the decoded boxes.
            (Self::Yolov5, &[&[1, boxes, fields], ..])
                if fields > 5
                    && shapes[1..].iter().all(|shape| shape.len() == 5)
                    && (2..=4)
                        .any(|anchors| boxes.is_multiple_of(anchors) && grids(image, boxes / anchors).is_some()) =>
            {
                let anchors = (0..boxes).map(|at| in_pixels(at * fields, image)).collect();
                Some(Head { classes: fields - 5, field_stride: 1, has_objectness: true, anchors, ..Head::default() })
            }
            (Self::Yolov8, &[&[1, fields, boxes]])
                if fields > 4 && (grids(image, boxes).is_some() || boxes > fields) =>
            {
                let anchors = (0..boxes).map(|at| in_pixels(at, image)).collect();
                Some(Head { classes: fields - 4, field_stride: boxes, anchors, ..Head::default() })
            }
            _ => None,
        };
        head.ok_or_else(|| {
            format!(
                "its outputs of shapes {shapes:?} do not fit that --head: yolox is one output of [1, boxes, 5 + \
                 classes] with a box for each cell of its grids, yolov5 the same with two to four for each cell, and \
                 yolov8 one of [1, 4 + classes, boxes]"
            )
        })
    }
}

fn yolox(network: &Network, image: [usize; 2], boxes: usize, fields: usize) -> Option<Head> {
    // Exported with `decode_in_inference`, the graph gives pixels, and a box's width is an exponential.
    let decoded = network.is_exponential(network.outputs[0], 2);
    let mut anchors = Vec::new();
    for stride in grids(image, boxes)? {
        let [columns, rows] = image.map(|length| length.div_ceil(stride));
        let step = image.map(|length| stride as f32 / length as f32);
        for cell in 0..rows * columns {
            let at = anchors.len() * fields;
            let origin = [(cell % columns) as f32 * step[0], (cell / columns) as f32 * step[1]];
            let in_grid = Anchor { at: at as u32, origin, step, size: step };
            anchors.push(if decoded { in_pixels(at, image) } else { in_grid });
        }
    }
    let (classes, log_sizes) = (fields - 5, !decoded);
    Some(Head { classes, field_stride: 1, has_objectness: true, log_sizes, anchors, ..Head::default() })
}

/// The strides, each twice the last, whose grids over `image` have `boxes` cells in all.
fn grids(image: [usize; 2], boxes: usize) -> Option<Vec<usize>> {
    let cells = |stride: &usize| image[0].div_ceil(*stride) * image[1].div_ceil(*stride);
    let usual = [&[8, 16, 32][..], &[8, 16, 32, 64], &[4, 8, 16, 32], &[16, 32]];
    usual.into_iter().find(|strides| strides.iter().map(cells).sum::<usize>() == boxes).map(<[_]>::to_vec)
}

fn in_pixels(at: usize, image: [usize; 2]) -> Anchor {
    let pixel = image.map(|length| 1.0 / length as f32);
    Anchor { at: at as u32, origin: [0.0; 2], step: pixel, size: pixel }
}
