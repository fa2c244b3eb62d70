use std::fs;
use std::path::Path;

use image::{GrayImage, ImageBuffer, Luma, Rgb, RgbImage, Rgba, RgbaImage};

use super::*;

fn png(picture: impl Into<DynamicImage>) -> Vec<u8> {
    encoded(picture, ImageFormat::Png)
}

#[test]
fn grey_alpha_and_16_bit_pictures_fit_either_kind_of_model() {
    let (colour, grey) = (network(&[3, 1, 1]), network(&[1, 1, 1]));
    let translucent = png(RgbaImage::from_pixel(4, 4, Rgba([200, 100, 0, 9])));
    assert_eq!(values(&translucent, &options(), &colour), [200.0, 100.0, 0.0]);
    assert_eq!(
        values(&translucent, &DataOptions { channels: ChannelOrder::Bgr, ..options() }, &colour),
        [0.0, 100.0, 200.0]
    );
    assert_eq!(values(&translucent, &options(), &grey), [119.0]);
    for file in [png(GrayImage::from_pixel(2, 2, Luma([7]))), png(ImageBuffer::from_pixel(2, 2, Luma([7 * 257_u16])))] {
        assert_eq!(values(&file, &options(), &colour), [7.0; 3]);
        assert_eq!(values(&file, &options(), &forest(4)), [7.0; 4]);
    }
}

#[test]
fn a_letterboxed_box_is_given_in_fractions_of_the_original() {
    let options = DataOptions { resize: Some(Resize::Letterbox), ..options() };
    let loaded =
        load_bytes(&png(GrayImage::from_pixel(8, 4, Luma([9]))), None, &options, &network(&[1, 4, 4])).unwrap();
    assert_eq!(loaded.dataset.values, [[128.0; 4], [9.0; 4], [9.0; 4], [128.0; 4]].concat());
    assert_eq!(loaded.frames[0].to_original([0.25, 0.375, 0.5, 0.25]), [0.25, 0.25, 0.5, 0.5]);
}

#[test]
fn arrays_are_resized_only_on_request() {
    let (file, spec) = (npy("|u1", false, &[1, 2, 2, 3], &[1, 2, 3].repeat(4)), network(&[3, 5, 5]));
    assert_refused(load_bytes(&file, None, &options(), &spec), "--resize stretch");
    let options = DataOptions { resize: Some(Resize::Stretch), ..options() };
    assert_eq!(values(&file, &options, &spec), [[1.0; 25], [2.0; 25], [3.0; 25]].concat());
}

#[test]
fn a_jpeg_is_turned_as_its_exif_data_says_and_refused_when_truncated() {
    let left_is_white = RgbImage::from_fn(32, 16, |x, _| Rgb([if x < 16 { 255 } else { 0 }; 3]));
    let plain = encoded(left_is_white, ImageFormat::Jpeg);
    let quarter_turn = b"\xff\xe1\0\x22Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let turned = [&plain[..2], quarter_turn, &plain[2..]].concat();
    let spec = network(&[1, 2, 2]);
    let bright = |file| values(file, &options(), &spec).iter().map(|&value| value > 128.0).collect::<Vec<_>>();
    assert_eq!(bright(&plain), [true, false, true, false]);
    assert_eq!(bright(&turned), [true, true, false, false]);
    assert_refused(load_bytes(&plain[..plain.len() - 5], None, &options(), &spec), "truncated");
}

#[test]
fn a_folder_is_read_in_name_order_and_labelled_by_subfolder_or_file_name() {
    let folder = tempfile::tempdir().unwrap();
    for (name, shade) in
        [("dog/a.png", 3), ("bee/c.PNG", 1), ("cat/b.png", 2), ("cat/.hidden.png", 9), ("notes.txt", 9)]
    {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, png(GrayImage::from_pixel(1, 1, Luma([shade])))).unwrap();
    }
    let (options, spec) = (DataOptions { data: folder.path().into(), ..options() }, network(&[1, 1, 1]));
    let loaded = load(&options, InMemory::default(), &spec).unwrap();
    assert_eq!((loaded.dataset.values, loaded.dataset.labels), (vec![1.0, 2.0, 3.0], Some(vec![0, 1, 2])));
    assert_eq!(loaded.files[2], Path::new("dog/a.png"));

    let labels = folder.path().join("labels.csv");
    fs::write(&labels, "file,label\na.png,1\nb.png,0\nc.PNG,2\n").unwrap();
    let by_name = load(&DataOptions { labels: Some(labels), ..options.clone() }, InMemory::default(), &spec).unwrap();
    assert_eq!(by_name.dataset.labels, Some(vec![2, 0, 1]));

    fs::write(folder.path().join("dog/a.png"), "not a picture").unwrap();
    assert_refused(load(&options, InMemory::default(), &spec), "a.png: this is not a PNG or JPEG image");
    assert_eq!(load(&DataOptions { limit: Some(2), ..options }, InMemory::default(), &spec).unwrap().dataset.len(), 2);
}

#[test]
fn each_way_of_resizing_is_within_a_level_of_the_project_that_it_is_named_for() {
    let file =
        |name: &str| fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/resize").join(name)).unwrap();
    let modes = [
        ("crop", Resize::Crop),
        ("opencv", Resize::Opencv),
        ("yolox", Resize::Yolox),
        ("ultralytics", Resize::Ultralytics),
    ];
    for (source, size) in [("wide", 14), ("tall", 28)] {
        for (name, resize) in modes {
            let (options, spec) = (DataOptions { resize: Some(resize), ..options() }, network(&[3, size, size]));
            let ours = values(&file(&format!("{source}.png")), &options, &spec);
            let theirs = values(&file(&format!("{source}-{name}.png")), &self::options(), &spec);
            assert!(ours.iter().zip(&theirs).all(|(ours, theirs)| (ours - theirs).abs() <= 1.0), "{source}, {name}");
        }
    }
}

#[test]
fn a_box_in_a_padded_or_cropped_image_is_given_in_fractions_of_the_original() {
    let original = |resize, place| {
        let options = DataOptions { resize: Some(resize), ..options() };
        load_bytes(&png(GrayImage::new(32, 16)), None, &options, &network(&[1, 14, 14])).unwrap().frames[0]
            .to_original(place)
    };
    assert_eq!(original(Resize::Yolox, [0.5, 0.25, 1.0, 0.5]), [0.5, 0.5, 1.0, 1.0]);
    let cropped = original(Resize::Crop, [0.5, 0.5, 1.0, 1.0]);
    assert!(cropped.iter().zip([0.5, 0.5, 14.0 / 32.0, 14.0 / 16.0]).all(|(ours, right)| (ours - right).abs() < 1e-6));
}

#[test]
fn a_crop_is_cut_from_the_centre_of_the_size_that_is_asked_for() {
    let ramp = png(GrayImage::from_fn(10, 4, |x, y| Luma([(10 * y + x) as u8])));
    let crop = |resize, crop_from: &[usize]| {
        let (resize, interpolation) = (Some(resize), Some(Interpolation::Nearest));
        let options = DataOptions { resize, interpolation, crop_from: crop_from.into(), ..options() };
        load_bytes(&ramp, None, &options, &network(&[1, 2, 3]))
    };
    assert_eq!(crop(Resize::Crop, &[4]).unwrap().dataset.values, [14.0, 15.0, 16.0, 24.0, 25.0, 26.0]);
    assert_eq!(crop(Resize::Transformers, &[4]).unwrap().dataset.values, [13.0, 14.0, 15.0, 23.0, 24.0, 25.0]);
    assert_eq!(crop(Resize::Crop, &[2, 5]).unwrap().dataset.values, [13.0, 15.0, 17.0, 33.0, 35.0, 37.0]);
    assert_refused(crop(Resize::Crop, &[1]), "too small for the model's 3 x 2");
    assert_refused(crop(Resize::Crop, &[usize::MAX]), "beyond the limit");
    assert_refused(crop(Resize::Crop, &[4, 4, 4]), "rows and columns");
    assert_refused(crop(Resize::Stretch, &[4]), "--crop-from needs --resize crop");
    assert_refused(crop(Resize::Yolox, &[]), "this --resize is OpenCV's");
}
