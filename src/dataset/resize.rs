//! Brings a picture to a model's size, in each of the ways that models are trained with.

use image::imageops::{self, FilterType};
use image::{Rgb, RgbImage};

use super::Resize;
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
pub fn resized(picture: RgbImage, image: [usize; 3], resize: Resize) -> Result<(Vec<u8>, Frame), String> {
    let (target, own) = ([image[2] as f64, image[1] as f64], [picture.width(), picture.height()].map(f64::from));
    let factor = f64::min(target[0] / own[0], target[1] / own[1]);
    let inner = match resize {
        Resize::Stretch | Resize::Opencv => target,
        Resize::Letterbox => own.map(|length| (length * factor).round()),
        Resize::Yolox => own.map(|length| (length * factor).floor()),
        // Python's `round` takes a half to the even side.
        Resize::Ultralytics => own.map(|length| (length * factor).round_ties_even()),
        Resize::Crop => {
            let tight = usize::from(target[1] / own[1] > target[0] / own[0]);
            let length = (target[tight] * 256.0 / 224.0).round();
            [0, 1].map(|axis| (length * own[axis] / own[tight]).floor())
        }
    }
    .map(|length| length.max(1.0));
    if inner[0] * inner[1] > limits::IMAGE_PIXELS as f64 {
        return Err(format!(
            "the image is so narrow that it would grow beyond the limit of {} pixels",
            limits::IMAGE_PIXELS
        ));
    }
    let corner = [0, 1].map(|axis| match (resize, (target[axis] - inner[axis]) / 2.0) {
        (Resize::Yolox, _) => 0.0,
        (Resize::Crop, margin) => margin.round_ties_even(),
        (_, margin) => margin.floor(),
    });
    let [width, height] = inner.map(|length| length as u32);
    let picture = match resize {
        _ if inner == own => picture,
        Resize::Stretch | Resize::Letterbox | Resize::Crop => {
            imageops::resize(&picture, width, height, FilterType::Triangle)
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

/// Mixes the four pixels around each new pixel's centre, as OpenCV's `INTER_LINEAR` does. The `image` crate has no
/// such filter: all of its own widen when they shrink.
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

/// ITU-R BT.601 weights, as in Pillow and OpenCV.
fn grey(&Rgb([red, green, blue]): &Rgb<u8>) -> u8 {
    ((299 * u32::from(red) + 587 * u32::from(green) + 114 * u32::from(blue) + 500) / 1000) as u8
}
