//! Brings a picture to a model's size, in each of the ways that models are trained with.

use image::imageops::{self, FilterType};
use image::{Rgb, RgbImage};

use super::{DataOptions, Interpolation, Resize};
use crate::limits;

/// Where a picture lies in the model's input, in fractions of that input's width and height.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame {
    origin: [f32; 2],
    size: [f32; 2],
}

impl Frame {
    pub const WHOLE: Self = Self { origin: [0.0; 2], size: [1.0; 2] };

    /// Turns a box's `[x, y, w, h]` from fractions of the model's input into fractions of the original picture.
    pub fn to_original(self, [x, y, w, h]: [f32; 4]) -> [f32; 4] {
        let Self { origin, size } = self;
        [(x - origin[0]) / size[0], (y - origin[1]) / size[1], w / size[0], h / size[1]]
    }
}

/// The picture's bytes at the size of `image` (channels, rows, columns), channels last.
pub fn resized(picture: RgbImage, image: [usize; 3], options: &DataOptions) -> Result<(Vec<u8>, Frame), String> {
    let resize = options.resize.unwrap_or(Resize::Stretch);
    let (target, own) = ([image[2] as f64, image[1] as f64], [picture.width(), picture.height()].map(f64::from));
    let factor = f64::min(target[0] / own[0], target[1] / own[1]);
    let inner = match resize {
        Resize::Stretch | Resize::Opencv => target,
        Resize::Letterbox => own.map(|length| (length * factor).round()),
        Resize::Yolox => own.map(|length| (length * factor).floor()),
        // Ultralytics uses Python's `round`, which rounds halves to even.
        Resize::Ultralytics => own.map(|length| (length * factor).round_ties_even()),
        Resize::Crop | Resize::Transformers => before_crop(own, target, &options.crop_from)?,
    }
    .map(|length| length.max(1.0));
    if inner[0] * inner[1] > limits::IMAGE_PIXELS as f64 {
        return Err(format!("resizing would make the image grow beyond the limit of {} pixels", limits::IMAGE_PIXELS));
    }
    let corner = [0, 1].map(|axis| match (resize, (target[axis] - inner[axis]) / 2.0) {
        (Resize::Yolox, _) => 0.0,
        (Resize::Crop, margin) => margin.round_ties_even(),
        (Resize::Transformers, margin) => margin.ceil(),
        (_, margin) => margin.floor(),
    });
    let [width, height] = inner.map(|length| length as u32);
    let picture = match resize {
        _ if inner == own => picture,
        Resize::Stretch | Resize::Letterbox | Resize::Crop | Resize::Transformers => {
            as_pillow(&picture, width, height, options.interpolation.unwrap_or(Interpolation::Bilinear))
        }
        Resize::Opencv | Resize::Yolox | Resize::Ultralytics => without_antialiasing(&picture, width, height),
    };
    let shade = if resize == Resize::Letterbox { 128 } else { 114 };
    let mut canvas = RgbImage::from_pixel(image[2] as u32, image[1] as u32, Rgb([shade; 3]));
    imageops::replace(&mut canvas, &picture, corner[0] as i64, corner[1] as i64);
    let fractions = |pixels: [f64; 2]| [0, 1].map(|axis| pixels[axis] as f32 / target[axis] as f32);
    let frame = Frame { origin: fractions(corner), size: fractions(inner) };
    Ok((if image[0] == 1 { canvas.pixels().map(grey).collect() } else { canvas.into_raw() }, frame))
}

/// The width and height to which a picture of the size `own` is brought, before `target` is cut from its centre.
fn before_crop(own: [f64; 2], target: [f64; 2], crop_from: &[usize]) -> Result<[f64; 2], String> {
    let with_side = |side: usize, length: f64| own.map(|other| (length * other / own[side]).floor());
    let tight = usize::from(target[1] / own[1] > target[0] / own[0]);
    let size = match *crop_from {
        [] => return Ok(with_side(tight, (target[tight] * 256.0 / 224.0).round())),
        [shorter] => with_side(usize::from(own[1] < own[0]), shorter as f64),
        [rows, columns, ..] => [columns as f64, rows as f64],
    };
    if size[0] < target[0] || size[1] < target[1] {
        return Err(format!(
            "--crop-from makes the image {} x {} pixels, which is too small for the model's {} x {}",
            size[0], size[1], target[0], target[1]
        ));
    }
    Ok(size)
}

fn as_pillow(picture: &RgbImage, width: u32, height: u32, interpolation: Interpolation) -> RgbImage {
    // Pillow resizes the rows first and clips them to 8 bits, which matters for the filters that overshoot.
    let in_two_passes =
        |filter| imageops::resize(&imageops::resize(picture, width, picture.height(), filter), width, height, filter);
    match interpolation {
        Interpolation::Nearest => imageops::resize(picture, width, height, FilterType::Nearest),
        Interpolation::Bilinear => imageops::resize(picture, width, height, FilterType::Triangle),
        Interpolation::Bicubic => in_two_passes(FilterType::CatmullRom),
        Interpolation::Lanczos => in_two_passes(FilterType::Lanczos3),
    }
}

/// Mixes the four pixels around each new pixel's centre, as OpenCV's `INTER_LINEAR` does. The `image` crate has no such
/// filter: all of its filters antialias when they shrink an image.
fn without_antialiasing(picture: &RgbImage, width: u32, height: u32) -> RgbImage {
    let neighbours = |at: u32, new: u32, old: u32| {
        let centre = ((f64::from(at) + 0.5) * f64::from(old) / f64::from(new) - 0.5).max(0.0);
        [(centre as u32, 1.0 - centre.fract()), ((centre as u32 + 1).min(old - 1), centre.fract())]
    };
    RgbImage::from_fn(width, height, |x, y| {
        let (columns, rows) = (neighbours(x, width, picture.width()), neighbours(y, height, picture.height()));
        Rgb([0, 1, 2].map(|channel| {
            let along =
                |y: u32| columns.iter().map(|&(x, share)| share * f64::from(picture[(x, y)][channel])).sum::<f64>();
            rows.iter().map(|&(y, share)| share * along(y)).sum::<f64>().round() as u8
        }))
    })
}

/// A pixel's grey level, with the ITU-R BT.601 weights that Pillow and OpenCV use.
fn grey(&Rgb([red, green, blue]): &Rgb<u8>) -> u8 {
    ((299 * u32::from(red) + 587 * u32::from(green) + 114 * u32::from(blue) + 500) / 1000) as u8
}
