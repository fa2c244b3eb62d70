//! Decodes one PNG or JPEG file, and brings a picture to a model's size.

use std::io::Cursor;

use image::imageops::{self, FilterType};
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgb, RgbImage};

use super::Resize;
use crate::limits;

/// Deflate packs at most 1,032 bytes into one, each of eight one-bit pixels. JPEG packs less.
const MOST_PIXELS_PER_BYTE: u64 = 1032 * 8;
const LETTERBOX_GREY: u8 = 128;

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

/// The picture, turned as its EXIF data says, in 8-bit RGB. Alpha is dropped, as Pillow and OpenCV drop it.
pub fn decode(file: &[u8]) -> Result<RgbImage, String> {
    let damaged = |error| format!("the image is truncated or damaged ({error})");
    let format = match image::guess_format(file) {
        Ok(ImageFormat::Jpeg) if !jpeg_is_whole(file) => return Err("the JPEG image is truncated or damaged".into()),
        Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg)) => format,
        _ => return Err("this is not a PNG or JPEG image".into()),
    };
    let mut decoder = ImageReader::with_format(Cursor::new(file), format).into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    let pixels = u64::from(width) * u64::from(height);
    if pixels == 0 || pixels > file.len() as u64 * MOST_PIXELS_PER_BYTE {
        return Err(format!("the header claims {width} x {height} pixels, which the file cannot hold"));
    }
    if pixels > limits::IMAGE_PIXELS {
        return Err(format!("{width} x {height} pixels are more than the limit of {}", limits::IMAGE_PIXELS));
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut picture = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    picture.apply_orientation(orientation);
    Ok(picture.into_rgb8())
}

/// Whether an end marker follows the first scan. The decoder fills in a truncated JPEG file without a word.
fn jpeg_is_whole(file: &[u8]) -> bool {
    let mut rest = &file[2..];
    loop {
        let skip = match *rest {
            [0xff, 0xda, ..] => return rest.windows(2).any(|pair| pair == [0xff, 0xd9]),
            [0xff, 0xc0..=0xfe, high, low, ..] => 2 + usize::from(u16::from_be_bytes([high, low])),
            _ => 1,
        };
        match rest.get(skip..) {
            Some(next) => rest = next,
            None => return false,
        }
    }
}

/// The picture's bytes at the size of `image` (channels, rows, columns), channels last.
pub fn resized(picture: RgbImage, image: [usize; 3], resize: Resize) -> (Vec<u8>, Frame) {
    let (width, height) = (image[2] as u32, image[1] as u32);
    let inner = match resize {
        Resize::Stretch => (width, height),
        Resize::Letterbox => {
            let factor = f64::min(width as f64 / picture.width() as f64, height as f64 / picture.height() as f64);
            let scaled = |size: u32| ((f64::from(size) * factor).round() as u32).max(1);
            (scaled(picture.width()), scaled(picture.height()))
        }
    };
    let picture = match picture.dimensions() == inner {
        true => picture,
        false => imageops::resize(&picture, inner.0, inner.1, FilterType::Triangle),
    };
    let (left, top) = ((width - inner.0) / 2, (height - inner.1) / 2);
    let mut canvas = RgbImage::from_pixel(width, height, Rgb([LETTERBOX_GREY; 3]));
    imageops::replace(&mut canvas, &picture, left.into(), top.into());
    let fractions = |x: u32, y: u32| [x as f32 / width as f32, y as f32 / height as f32];
    let frame = Frame { origin: fractions(left, top), size: fractions(inner.0, inner.1) };
    (if image[0] == 1 { canvas.pixels().map(grey).collect() } else { canvas.into_raw() }, frame)
}

/// ITU-R BT.601 weights, as in Pillow and OpenCV.
fn grey(&Rgb([red, green, blue]): &Rgb<u8>) -> u8 {
    ((299 * u32::from(red) + 587 * u32::from(green) + 114 * u32::from(blue) + 500) / 1000) as u8
}
