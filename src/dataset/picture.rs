//! Decodes one PNG or JPEG file.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};

use crate::limits;

/// The most pixels that one byte of an image file can hold. Deflate packs at most 1,032 bytes into one, and each may
/// hold eight one-bit pixels. JPEG packs less.
pub const MOST_PIXELS_PER_BYTE: u64 = 1032 * 8;

/// The picture, rotated as its EXIF data says, in 8-bit RGB. Alpha is dropped, as Pillow and OpenCV drop it.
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

/// Whether an end marker follows the first scan. The decoder fills in a truncated JPEG file without an error.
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
