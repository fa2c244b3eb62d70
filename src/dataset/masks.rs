//! Masks, the labels of segmentation: a class for each pixel.

use std::io::Cursor;

use super::array::DataArray;
use super::notes::Notes;
use super::{InputSpec, Resize};
use crate::limits;

/// The class that marks a pixel to ignore.
const IGNORED: u32 = 255;

/// The masks of the chosen inputs.
pub type Masks = Vec<LabelMask>;

pub struct LabelMask {
    /// The mask's rows and columns.
    size: [usize; 2],
    classes: Vec<u32>,
}

pub fn of_array(array: &DataArray, size: [usize; 2], positions: &[usize]) -> Result<Masks, String> {
    let area = size[0] * size[1];
    let mask = |&position: &usize| {
        let class = |pixel: usize| match array.number(position * area + pixel) {
            class if class.fract() == 0.0 && (0.0..=u32::MAX.into()).contains(&class) => Ok(class as u32),
            other => {
                Err(format!("mask {position} holds {other}, which is no class number; pixels to ignore are {IGNORED}"))
            }
        };
        Ok(LabelMask { size, classes: (0..area).map(class).collect::<Result<_, String>>()? })
    };
    positions.iter().map(mask).collect()
}

/// A PNG file's grey levels or palette indices. The `image` crate would turn the indices into colours.
pub fn decode(file: &[u8]) -> Result<LabelMask, String> {
    let damaged = |error| format!("a mask must be a whole PNG file ({error})");
    let mut reader = png::Decoder::new(Cursor::new(file)).read_info().map_err(damaged)?;
    let &png::Info { width, height, color_type, bit_depth, .. } = reader.info();
    if !matches!(color_type, png::ColorType::Grayscale | png::ColorType::Indexed) {
        return Err("this mask is in colour; save its class numbers as grey levels or as a palette's indices".into());
    }
    if u64::from(width) * u64::from(height)
        > limits::IMAGE_PIXELS.min(file.len() as u64 * super::picture::MOST_PIXELS_PER_BYTE)
    {
        return Err(format!(
            "{width} x {height} pixels are more than the file can hold, or than the limit of {}",
            limits::IMAGE_PIXELS
        ));
    }
    let mut bytes = vec![0; reader.output_buffer_size().unwrap_or_default()];
    let (line, bits) = (reader.next_frame(&mut bytes).map_err(damaged)?.line_size, bit_depth as usize);
    let class = |row: &[u8], x: usize| match bits {
        16 => u32::from(u16::from_be_bytes([row[2 * x], row[2 * x + 1]])),
        _ => u32::from(row[x * bits / 8]) >> (8 - bits - x * bits % 8) & ((1 << bits) - 1),
    };
    let classes =
        bytes.chunks(line).take(height as usize).flat_map(|row| (0..width as usize).map(move |x| class(row, x)));
    Ok(LabelMask { size: [height as usize, width as usize], classes: classes.collect() })
}

/// All masks, concatenated and resized to the `size` of the model's output. `resize` is what was done to the inputs, if
/// anything.
pub fn fit(
    masks: &[LabelMask],
    size: [usize; 2],
    resize: Option<Resize>,
    spec: &InputSpec,
    notes: &mut Notes,
) -> Result<Vec<u32>, String> {
    let mut all = Vec::with_capacity(masks.len() * size[0] * size[1]);
    for mask in masks {
        if mask.size != size && !matches!(resize, Some(Resize::Stretch | Resize::Opencv)) {
            return Err(format!(
                "a mask has the shape {:?}, but the model's output has {size:?}; masks are resized only with --resize stretch or opencv",
                mask.size
            ));
        }
        // Each pixel takes the class under its centre, as with Pillow's NEAREST.
        let source = |axis: usize, at: usize| (2 * at + 1) * mask.size[axis] / (2 * size[axis]);
        all.extend(
            (0..size[0] * size[1])
                .map(|at| mask.classes[source(0, at / size[1]) * mask.size[1] + source(1, at % size[1])]),
        );
    }
    if let Some(class) =
        all.iter().find(|&&class| spec.classes > 0 && class != IGNORED && class as usize >= spec.classes)
    {
        return Err(format!("a mask holds the class {class}, but the model's are 0 to {}", spec.classes - 1));
    }
    if all.contains(&IGNORED) && all.iter().all(|class| [0, IGNORED].contains(class)) {
        notes.warn("the masks hold only 0 and 255, and pixels of 255 are ignored; if they are a class, make them 1");
    }
    Ok(all)
}
