mod arrays;
mod categories;
mod columns;
mod damaged;
mod labels;
mod networks;
mod pictures;
mod tables;

use std::io::{Cursor, Write};

use image::{DynamicImage, ImageFormat};

use super::load::LoadedData;
use super::*;
use crate::error::Result;
use crate::model::forest::Intake;

fn network(shape: &[usize]) -> InputSpec {
    InputSpec { shape: shape.to_vec(), classes: 3, ..InputSpec::default() }
}

fn forest(features: usize) -> InputSpec {
    InputSpec { is_forest: true, ..network(&[features]) }
}

/// The input spec of a forest whose features have these names.
fn named(names: &[&str]) -> InputSpec {
    let intake = Intake { names: names.iter().map(|&name| name.into()).collect(), ..Intake::default() };
    InputSpec { intake, ..forest(names.len()) }
}

fn options() -> DataOptions {
    DataOptions { data: "data".into(), scale: Some(1.0), ..DataOptions::default() }
}

fn load_bytes(data: &[u8], labels: Option<&[u8]>, options: &DataOptions, spec: &InputSpec) -> Result<LoadedData> {
    load(options, InMemory { data: Some(data), labels }, spec)
}

fn values(file: &[u8], options: &DataOptions, spec: &InputSpec) -> Vec<f32> {
    load_bytes(file, None, options, spec).unwrap().dataset.values
}

#[track_caller]
fn assert_refused(result: Result<LoadedData>, cause: &str) {
    let message = result.expect_err(cause).to_string();
    assert!(message.contains(cause), "{message}");
}

#[track_caller]
fn assert_warns(loaded: &LoadedData, words: &str) {
    assert!(loaded.warnings.iter().any(|warning| warning.contains(words)), "{:?}", loaded.warnings);
}

fn read(text: &str, spec: &InputSpec) -> Result<LoadedData> {
    load_bytes(text.as_bytes(), None, &options(), spec)
}

fn npy(descr: &str, fortran_order: bool, shape: &[usize], bytes: &[u8]) -> Vec<u8> {
    let shape: String = shape.iter().map(|size| format!("{size}, ")).collect();
    let order = if fortran_order { "True" } else { "False" };
    let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), bytes].concat()
}

/// An 8-bit array that counts up from 0.
fn counting(shape: &[usize]) -> Vec<u8> {
    npy("|u1", false, shape, &(0..shape.iter().product::<usize>()).map(|index| index as u8).collect::<Vec<_>>())
}

fn idx(shape: &[u32], bytes: &[u8]) -> Vec<u8> {
    let sizes = shape.iter().flat_map(|size| size.to_be_bytes());
    [0, 0, 8, shape.len() as u8].into_iter().chain(sizes).chain(bytes.iter().copied()).collect()
}

fn gzip(file: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(file).unwrap();
    encoder.finish().unwrap()
}

fn npz(arrays: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, array) in arrays {
        zip.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(array).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn encoded(picture: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    picture.into().write_to(&mut file, format).unwrap();
    file.into_inner()
}
