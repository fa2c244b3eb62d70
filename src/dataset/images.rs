//! Folders of images, and the fitting of pictures to a model.

use std::fs;
use std::path::{Path, PathBuf};

use image::RgbImage;

use super::fit::{Arrangement, Fit};
use super::resize::{self, Frame};
use super::{ChannelLayout, DataOptions, InputSpec};
use crate::error::{Error, Result};
use crate::limits;

const READ: [&str; 4] = ["png", "jpg", "jpeg", "jfif"];
const NOT_READ: [&str; 10] = ["bmp", "gif", "tif", "tiff", "webp", "heic", "avif", "ppm", "pgm", "jp2"];

/// Whether `name` ends as an image file's does, of a kind that is read or not.
pub fn has_image_ending(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, ending)| READ.iter().chain(&NOT_READ).any(|known| known.eq_ignore_ascii_case(ending)))
}

/// The images in `folder` and its subfolders, relative to it, in name order. Hidden files are left out.
pub fn list(folder: &Path, warnings: &mut Vec<String>) -> Result<Vec<PathBuf>> {
    let (mut images, mut others, mut pending) = (Vec::new(), Vec::new(), vec![PathBuf::new()]);
    while let Some(inner) = pending.pop() {
        let path = folder.join(&inner);
        if inner.components().count() > limits::NESTING {
            return Err(Error::file(
                path,
                format!("folders lie more than {} deep; is a link looping?", limits::NESTING),
            ));
        }
        for entry in fs::read_dir(&path).map_err(|error| Error::file(&path, error))? {
            let entry = entry.map_err(|error| Error::file(&path, error))?;
            let name = inner.join(entry.file_name());
            let extension = name.extension().unwrap_or_default().to_string_lossy().to_lowercase();
            if entry.file_name().to_string_lossy().starts_with('.') || entry.file_name() == "__MACOSX" {
                continue;
            } else if READ.contains(&extension.as_str()) {
                images.push(name);
            } else if NOT_READ.contains(&extension.as_str()) {
                others.push(name);
            } else if entry.path().is_dir() {
                pending.push(name);
            }
        }
    }
    if images.is_empty() {
        return Err(Error::file(folder, "the folder holds no PNG or JPEG images"));
    }
    if let Some(first) = others.iter().min() {
        warnings.push(format!(
            "{} images are left out, such as {}: only PNG and JPEG are read",
            others.len(),
            first.display()
        ));
    }
    images.sort();
    Ok(images)
}

/// Each image's first subfolder, which is its label. `None` unless every image lies in a subfolder.
pub fn class_folders(images: &[PathBuf]) -> Option<Vec<String>> {
    images.iter().map(|image| Some(image.parent()?.iter().next()?.to_string_lossy().into_owned())).collect()
}

/// Turns pictures into a model's inputs.
pub struct PictureFit<'a> {
    /// The channels, rows and columns of the image that the model takes.
    image: [usize; 3],
    /// Whether pictures must already have the right size. A model that takes vectors does not say what to resize them
    /// to.
    exact: bool,
    options: &'a DataOptions,
    fit: Fit,
}

impl<'a> PictureFit<'a> {
    /// `first` gives the width and height of the first picture, which matter only for a model that takes vectors.
    pub fn new(first: impl FnOnce() -> Result<(u32, u32)>, spec: &InputSpec, options: &'a DataOptions) -> Result<Self> {
        let fail = |cause| Error::file(&options.data, cause);
        let own_layout = if spec.channels_last { ChannelLayout::Nhwc } else { ChannelLayout::Nchw };
        let (image, layout) = match spec.image() {
            Some(image @ [1 | 3, ..]) => (image, own_layout),
            Some([channels, ..]) => {
                return Err(fail(format!("the model takes {channels} channels, and images give 1 or 3")));
            }
            None => {
                let (columns, rows) = first().map(|(width, height)| (width as usize, height as usize))?;
                match options.layout {
                    _ if rows * columns == spec.width() => ([1, rows, columns], own_layout),
                    Some(layout) if 3 * rows * columns == spec.width() => ([3, rows, columns], layout),
                    None if 3 * rows * columns == spec.width() => {
                        return Err(fail(
                            "the model takes vectors; give --layout to say how colours are ordered in them".into(),
                        ));
                    }
                    _ => {
                        let cause = format!(
                            "an image of {columns} x {rows} pixels does not fit a model that takes {:?}",
                            spec.shape
                        );
                        return Err(fail(cause));
                    }
                }
            }
        };
        let fit = Fit::new(&Arrangement::image(image, image[0], ChannelLayout::Nhwc, layout), true, spec, options)
            .map_err(fail)?;
        Ok(Self { image, exact: spec.image().is_none(), options, fit })
    }

    pub fn apply(&self, picture: RgbImage, output: &mut [f32]) -> Result<Frame, String> {
        let ([_, rows, columns], (width, height)) = (self.image, picture.dimensions());
        if self.exact && (width as usize, height as usize) != (columns, rows) {
            return Err(format!("the image has {width} x {height} pixels, but the first has {columns} x {rows}"));
        }
        let (bytes, frame) = resize::resized(picture, self.image, self.options)?;
        self.fit.apply(&bytes, output);
        Ok(frame)
    }
}
