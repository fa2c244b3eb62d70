//! What each kind of section says, apart from its place in the network.

use super::cfg::Section;
use crate::model::Built;
use crate::model::builder::Slide;
use crate::model::op::Unary;
use crate::text::excerpt;

pub enum Layer {
    Convolutional {
        filters: usize,
        size: usize,
        groups: usize,
        slide: Slide,
        norm: bool,
        activation: Activation,
    },
    Connected {
        outputs: usize,
        norm: bool,
        activation: Activation,
    },
    MaxPool {
        size: usize,
        slide: Slide,
    },
    AvgPool,
    /// Joins part `part` of `parts` of each layer's channels.
    Route {
        layers: Vec<i32>,
        parts: usize,
        part: usize,
    },
    Shortcut {
        from: i32,
        activation: Activation,
    },
    Upsample {
        factor: usize,
        scale: f32,
    },
    /// `anchors` are sizes in pixels.
    Yolo {
        classes: usize,
        anchors: Vec<[f32; 2]>,
        scale_x_y: f32,
    },
    Softmax,
    /// A section that does nothing at inference.
    Idle,
}

#[derive(Clone, Copy)]
pub enum Activation {
    Linear,
    Plain(Unary),
    Swish,
    Mish,
}

impl Layer {
    /// Reads `section`, with Darknet's defaults for what it leaves out.
    pub fn parse(section: &mut Section) -> Built<Self> {
        let layer = match section.kind.as_str() {
            "convolutional" | "conv" => convolutional(section)?,
            "connected" | "conn" => Self::Connected {
                outputs: section.required("output")?,
                norm: section.count("batch_normalize", 0)? != 0,
                activation: activation(section, "logistic")?,
            },
            "maxpool" | "max" => {
                let stride = section.count("stride", 1)?;
                let size = section.count("size", stride)?;
                let total = section.count("padding", size.saturating_sub(1))?;
                let pad = [total / 2, total / 2, total.div_ceil(2), total.div_ceil(2)];
                Self::MaxPool { size, slide: Slide { stride: strides(section, stride)?, pad, ..Slide::default() } }
            }
            "avgpool" | "avg" => Self::AvgPool,
            "route" => Self::Route {
                layers: section.list("layers")?.ok_or("layers is missing")?,
                parts: section.count("groups", 1)?,
                part: section.count("group_id", 0)?,
            },
            "shortcut" => match section.list("from")?.as_deref() {
                Some(&[from]) => Self::Shortcut { from, activation: activation(section, "linear")? },
                _ => return Err("from must name one layer".into()),
            },
            "upsample" => Self::Upsample { factor: section.count("stride", 2)?, scale: section.number("scale", 1.0)? },
            "yolo" => yolo(section)?,
            "softmax" | "soft" => Self::Softmax,
            "dropout" | "cost" => return Ok(Self::Idle),
            _ => return Err("this kind of layer is not supported (see docs/models.md)".into()),
        };
        section.finish()?;
        Ok(layer)
    }
}

fn convolutional(section: &mut Section) -> Built<Layer> {
    let (size, stride) = (section.count("size", 1)?, section.count("stride", 1)?);
    let padding = section.count("padding", 0)?;
    let pad = if section.count("pad", 0)? != 0 { size / 2 } else { padding };
    Ok(Layer::Convolutional {
        filters: section.required("filters")?,
        size,
        groups: section.count("groups", 1)?,
        slide: Slide { stride: strides(section, stride)?, ..Slide::square(stride, pad) },
        norm: section.count("batch_normalize", 0)? != 0,
        activation: activation(section, "logistic")?,
    })
}

fn strides(section: &mut Section, stride: usize) -> Built<[usize; 2]> {
    Ok([section.count("stride_y", stride)?, section.count("stride_x", stride)?])
}

fn activation(section: &mut Section, default: &str) -> Built<Activation> {
    Ok(match section.text("activation")?.as_deref().unwrap_or(default) {
        "linear" => Activation::Linear,
        "relu" => Activation::Plain(Unary::RELU),
        "relu6" => Activation::Plain(Unary::Clip { low: 0.0, high: 6.0 }),
        "leaky" => Activation::Plain(Unary::LeakyRelu { slope: 0.1 }),
        "logistic" => Activation::Plain(Unary::Sigmoid),
        "tanh" => Activation::Plain(Unary::Tanh),
        "swish" => Activation::Swish,
        "mish" => Activation::Mish,
        other => {
            let choices = "linear, relu, relu6, leaky, logistic, tanh, swish and mish";
            return Err(format!("the activation {} is not supported, only {choices}", excerpt(other)));
        }
    })
}

fn yolo(section: &mut Section) -> Built<Layer> {
    let sizes: Vec<f32> = section.list("anchors")?.ok_or("anchors is missing")?;
    let (all, []) = sizes.as_chunks::<2>() else { return Err("anchors must be pairs of a width and a height".into()) };
    let count = section.count("num", 1)?.min(all.len() + 1);
    let mask: Vec<usize> = section.list("mask")?.unwrap_or_else(|| (0..count).collect());
    let anchors: Option<_> = mask.iter().map(|&anchor| all.get(anchor).copied()).collect();
    Ok(Layer::Yolo {
        classes: section.count("classes", 20)?,
        anchors: anchors.ok_or_else(|| format!("mask or num asks for more than the {} anchors", all.len()))?,
        scale_x_y: section.number("scale_x_y", 1.0)?,
    })
}
