use image::{Rgb, RgbImage};

use super::*;
use crate::damage::damaged_copies;

fn picture(format: ImageFormat) -> Vec<u8> {
    encoded(RgbImage::from_fn(9, 7, |x, y| Rgb([x as u8 * 25, y as u8 * 30, 77])), format)
}

fn binary_files() -> [Vec<u8>; 7] {
    let (idx, labels) = (idx(&[4, 2, 3], &[1; 24]), npy("<i2", false, &[4], &[0, 0, 1, 0, 2, 0, 1, 0]));
    let archive = npz(&[("x", &counting(&[4, 2, 3])), ("y", &labels)]);
    let fortran = npy(">f2", true, &[4, 2, 3], &[0x3c; 48]);
    [gzip(&idx), idx, fortran, archive, labels, picture(ImageFormat::Jpeg), picture(ImageFormat::Png)]
}

#[test]
fn damaged_data_and_labels_give_a_whole_dataset_or_an_error_that_names_the_file() {
    let table = "Title\na;b;c;d;e;f;label\n1,5;2;3;4;5;6;0\n1;\"2\";3;4;5;6;1\n0;0;0;0;0;0;2\n1;1;1;1;1;1;1\n";
    let utf16: Vec<u8> = format!("\u{feff}{table}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let options = DataOptions { labels: Some("data labels".into()), resize: Some(Resize::Letterbox), ..options() };
    for file in binary_files().into_iter().chain([table.into(), utf16, b"cat\ndog\nbee\ncat\n".into()]) {
        for copy in damaged_copies(&file, 600) {
            let as_data = load_bytes(&copy, None, &options, &network(&[1, 2, 3]));
            let as_labels = load_bytes(&counting(&[4, 6]), Some(&copy), &options, &forest(6));
            for result in [as_data, as_labels] {
                match result {
                    Ok(LoadedData { dataset, .. }) => {
                        assert!(dataset.len() > 0 && dataset.values.len() == 6 * dataset.len());
                        assert!(dataset.labels.is_none_or(|labels| labels.len() == dataset.positions.len()));
                    }
                    Err(error) => assert!(error.to_string().starts_with("data"), "{error}"),
                }
            }
        }
    }
}

#[test]
fn no_truncated_binary_file_gives_other_inputs() {
    let spec = network(&[1, 2, 3]);
    for file in binary_files() {
        let whole = load_bytes(&file, None, &options(), &spec).ok().map(|loaded| loaded.dataset);
        for length in 0..file.len() {
            if let Ok(loaded) = load_bytes(&file[..length], None, &options(), &spec) {
                assert_eq!(Some(loaded.dataset), whole, "{length} bytes of {file:?}");
            }
        }
    }
}
