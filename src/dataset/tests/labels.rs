use std::fs;

use image::{GrayImage, Luma};

use super::super::LabelKind;
use super::*;

fn labelled(labels: &[u8], spec: &InputSpec) -> Result<LoadedData> {
    load_bytes(&counting(&[3, spec.shape.iter().product()]), Some(labels), &options(), spec)
}

fn write_png(path: &std::path::Path, picture: GrayImage) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, encoded(picture, ImageFormat::Png)).unwrap();
}

#[test]
fn a_series_and_a_row_of_units_are_read() {
    for (text, warns) in
        [("0\n2\n0\n1\n", true), (",0\n7,2\n8,0\n9,1\n", false), ("id,class\n-,-\na,2\nb,0\nc,1\n", false)]
    {
        let loaded = labelled(text.as_bytes(), &network(&[1])).expect(text);
        assert_eq!((loaded.dataset.labels, !loaded.warnings.is_empty()), (Some(vec![2, 0, 1]), warns), "{text}");
    }
    let options = DataOptions { label_column: Some("Grade".into()), ..options() };
    let loaded = load_bytes(&counting(&[3, 1]), Some(b"id,grade\n,points\na,2\nb,0\nc,1\n"), &options, &network(&[1]));
    assert_eq!(loaded.unwrap().dataset.labels, Some(vec![2, 0, 1]));
    assert_refused(labelled(b"1\n2\n0\n1\n", &network(&[1])), "as \"1\" on line 1 does");
}

#[test]
fn images_are_found_by_name_whatever_the_folders_and_slashes() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a/1.png", "a/2.png", "b/1.png"] {
        write_png(&folder.path().join(name), GrayImage::new(1, 1));
    }
    let options = DataOptions { data: folder.path().into(), ..options() };
    let with =
        |text: &str| load(&options, InMemory { data: None, labels: Some(text.as_bytes()) }, &network(&[1, 1, 1]));
    for text in [
        "file,label\nb/1.png,2\na\\1.png,0\na/2.png,1\n",
        "file,label\nC:\\set\\b\\1.png,2\nC:\\set\\a\\1.png,0\nC:\\set\\a\\2.png,1\n",
        "file,label\n./B/1,2\n./A/1,0\n./A/2,1\n",
    ] {
        let loaded = with(text).expect(text);
        assert_eq!(loaded.dataset.labels, Some(vec![0, 1, 2]), "{text}");
    }
    assert_refused(with("file,label\nx.png,2\ny.png,0\nz.png,1\n"), "it names images, but not");
}

#[test]
fn labels_that_the_task_does_not_use_get_a_warning_and_tell_their_kind() {
    let regressor = InputSpec { classes: 0, ..network(&[1]) };
    for (labels, kind) in [
        (&b"1\n0\n1\n"[..], LabelKind::TwoClasses),
        (b"no\nyes\nno\n", LabelKind::TwoClasses),
        (b"0.5\n1.5\n0.5\n", LabelKind::Numbers(1)),
        (&counting(&[3, 2, 2]), LabelKind::Masks),
    ] {
        let loaded = labelled(labels, &regressor).unwrap();
        assert_warns(&loaded, "the labels are not used");
        assert_eq!(loaded.dataset.labels, None);
        let memory = InMemory { data: Some(b"1\n2\n3\n"), labels: Some(labels) };
        assert_eq!(crate::dataset::read(&DataOptions::default(), memory, &regressor).unwrap().1.unwrap().kind(), kind);
    }
}

#[test]
fn masks_come_from_an_array_or_from_a_folder_by_name() {
    let spec = InputSpec { mask: Some([1, 2]), ..network(&[1, 1, 2]) };
    let array = npy("|u1", false, &[3, 1, 1, 2], &[0, 1, 2, 255, 1, 1]);
    assert_eq!(labelled(&array, &spec).unwrap().masks, Some(vec![0, 1, 2, 255, 1, 1]));
    let archive = npz(&[("images", &counting(&[3, 2])), ("masks", &array)]);
    let last = load_bytes(&archive, None, &DataOptions { skip: 2, ..options() }, &spec);
    assert_eq!(last.unwrap().masks, Some(vec![1, 1]));
    let first_two = npy("|u1", false, &[2, 1, 2], &[0, 1, 2, 2]);
    let chosen = |limit| {
        load_bytes(&counting(&[3, 2]), Some(&first_two), &DataOptions { limit: Some(limit), ..options() }, &spec)
    };
    assert!(chosen(2).unwrap().warnings[0].contains("first 2 of its 3 inputs"));
    assert_refused(chosen(3), "2 labels");
    assert_refused(labelled(&counting(&[3, 1, 2]), &spec), "holds the class 3");
    assert_refused(labelled(&npy("|u1", false, &[3, 2, 2], &[0; 12]), &spec), "a mask has the shape [2, 2]");

    let folder = tempfile::tempdir().unwrap();
    let [data, labels] = ["images", "masks"].map(|name| folder.path().join(name));
    for (name, class) in [("a", 2), ("unused", 0), ("z", 1)] {
        write_png(
            &labels.join(name).with_extension("png"),
            GrayImage::from_fn(4, 2, |x, _| Luma([class * (x / 2) as u8])),
        );
    }
    ["a.PNG", "z.PNG"].iter().for_each(|name| write_png(&data.join(name), GrayImage::new(4, 2)));
    let loaded = load(&DataOptions { data, labels: Some(labels), ..options() }, InMemory::default(), &spec);
    assert_eq!(loaded.unwrap().masks, Some(vec![0, 2, 0, 1]));
}

#[test]
fn a_mask_with_a_palette_gives_its_indices() {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, 3, 1);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_depth(png::BitDepth::Two);
    encoder.set_palette([9; 9].to_vec());
    encoder.write_header().unwrap().write_image_data(&[0b1000_0100]).unwrap();
    let spec = InputSpec { mask: Some([1, 3]), ..network(&[3]) };
    assert_eq!(load_bytes(&counting(&[1, 3]), Some(&file), &options(), &spec).unwrap().masks, Some(vec![2, 0, 1]));
}
