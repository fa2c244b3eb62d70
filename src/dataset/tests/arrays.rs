use super::*;

const SIX: [f32; 6] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0];

#[test]
fn every_plain_dtype_reads_in_either_byte_order() {
    let types: [(&str, Vec<u8>, f32); 12] = [
        ("b1", vec![1], 1.0),
        ("u1", vec![200], 200.0),
        ("i1", vec![0xfe], -2.0),
        ("u2", 60_000_u16.to_le_bytes().into(), 60_000.0),
        ("i2", (-300_i16).to_le_bytes().into(), -300.0),
        ("u4", 4_000_000_000_u32.to_le_bytes().into(), 4e9),
        ("i4", (-70_000_i32).to_le_bytes().into(), -70_000.0),
        ("u8", u64::MAX.to_le_bytes().into(), u64::MAX as f32),
        ("i8", (-5_i64).to_le_bytes().into(), -5.0),
        ("f2", vec![0x00, 0xbe], -1.5),
        ("f4", 0.1_f32.to_le_bytes().into(), 0.1),
        ("f8", 0.1_f64.to_le_bytes().into(), 0.1),
    ];
    for (code, mut bytes, value) in types {
        for order in ['<', '>'] {
            let file = npy(&format!("{order}{code}"), false, &[1, 1], &bytes);
            assert_eq!(values(&file, &options(), &network(&[1])), [value], "{order}{code}");
            bytes.reverse();
        }
    }
    assert_refused(load_bytes(&npy("|O", false, &[1], &[0; 8]), None, &options(), &network(&[1])), "pickled");
    assert_refused(load_bytes(&npy("<c8", false, &[1], &[0; 8]), None, &options(), &network(&[1])), "\"<c8\"");
}

#[test]
fn every_container_and_order_gives_the_same_inputs() {
    let plain = idx(&[2, 3], &[0, 1, 2, 3, 4, 5]);
    let fortran = npy("|u1", true, &[2, 3], &[0, 3, 1, 4, 2, 5]);
    for file in [gzip(&plain), plain, counting(&[2, 3]), npz(&[("arr_0", &fortran)]), fortran] {
        assert_eq!(values(&file, &options(), &network(&[3])), SIX);
    }
}

#[test]
fn a_header_that_claims_more_than_the_file_holds_is_refused() {
    for file in [idx(&[u32::MAX; 3], &[0; 9]), npy("<f8", false, &[usize::MAX, 3], &[0; 24])] {
        assert_refused(load_bytes(&file, None, &options(), &network(&[3])), "truncated");
    }
}

#[test]
fn a_header_that_numpy_does_not_write_is_read_or_refused_with_the_fix() {
    let with = |old: &str, new: &str| {
        let file = counting(&[2, 3]);
        let header = String::from_utf8_lossy(&file[10..]).replace(old, new);
        load_bytes(&[&file[..10], header.as_bytes()].concat(), None, &options(), &network(&[3]))
    };
    assert_eq!(with("'|u1'", "\"<u1\"").unwrap().dataset.values, SIX);
    assert_refused(with("(2, 3, )", "(2L, 3L)"), "save the array again with NumPy");
    assert_refused(with("'|u1'", "'=u1'"), "save the array again with NumPy");
    let nested = npy(&format!("', 'a': {}", "{(".repeat(500)), false, &[1], &[0]);
    assert_refused(load_bytes(&nested, None, &options(), &network(&[3])), "damaged");
    assert_refused(load_bytes(b"\x93NUMPY\x02\0\xff\xff\xff\xff{", None, &options(), &network(&[3])), "damaged");
}

#[test]
fn an_archive_gives_the_labels_of_the_chosen_array() {
    let (train, test) = (npy("|u1", false, &[2], &[0, 1]), npy("|u1", false, &[2], &[2, 0]));
    let file =
        npz(&[("x_train", &counting(&[2, 3])), ("y_train", &train), ("x_test", &counting(&[2, 3])), ("y_test", &test)]);
    assert_refused(load_bytes(&file, None, &options(), &network(&[3])), "name one with --array");
    let loaded = load_bytes(&file, None, &DataOptions { array: Some("x_test".into()), ..options() }, &network(&[3]));
    assert_eq!(loaded.unwrap().dataset.labels, Some(vec![2, 0]));
}

#[test]
fn layouts_are_told_apart_by_shape() {
    let planar = [0.0, 3.0, 1.0, 4.0, 2.0, 5.0];
    assert_eq!(values(&counting(&[1, 1, 2, 3]), &options(), &network(&[3, 1, 2])), planar);
    assert_eq!(values(&counting(&[1, 3, 1, 2]), &options(), &network(&[3, 1, 2])), SIX);
    let keras = InputSpec { channels_last: true, ..network(&[1, 2, 3]) };
    assert_eq!(values(&counting(&[1, 3, 1, 2]), &options(), &keras), [0.0, 2.0, 4.0, 1.0, 3.0, 5.0]);
    assert_eq!(values(&counting(&[1, 1, 2]), &options(), &network(&[3, 1, 2])), [0.0, 1.0, 0.0, 1.0, 0.0, 1.0]);
    assert_eq!(values(&counting(&[1, 1, 2]), &options(), &keras), [0.0, 0.0, 0.0, 1.0, 1.0, 1.0]);
    assert_eq!(values(&counting(&[1, 2, 3]), &options(), &network(&[6])), SIX);
    assert_refused(load_bytes(&counting(&[4, 5, 6]), None, &options(), &network(&[1, 6, 5])), "[5, 6] do not fit");

    let (cube, spec) = (counting(&[1, 3, 3, 3]), network(&[3, 3, 3]));
    assert_refused(load_bytes(&cube, None, &options(), &spec), "give --layout");
    assert_eq!(
        values(&cube, &DataOptions { layout: Some(ChannelLayout::Nhwc), ..options() }, &spec)[..3],
        [0.0, 3.0, 6.0]
    );
    assert_eq!(values(&cube, &DataOptions { layout: Some(ChannelLayout::Nchw), ..options() }, &spec)[..3], SIX[..3]);
}

#[test]
fn eight_bit_data_is_divided_by_255_for_a_network_only() {
    let (file, default) = (counting(&[1, 256]), DataOptions::default());
    assert!(values(&file, &default, &network(&[256])).into_iter().eq((0..=255_u8).map(|byte| f32::from(byte) / 255.0)));
    assert_eq!(values(&file, &default, &forest(256))[255], 255.0);
}

#[test]
fn mean_and_deviation_are_in_the_models_channel_order() {
    let mut options =
        DataOptions { mean: vec![1.0, 2.0, 3.0], std: vec![0.5], channels: ChannelOrder::Bgr, ..options() };
    assert_eq!(values(&counting(&[1, 1, 2, 3]), &options, &network(&[3, 1, 2])), [2.0, 8.0, -2.0, 4.0, -6.0, 0.0]);
    options.mean.pop();
    assert_refused(load_bytes(&counting(&[1, 1, 2, 3]), None, &options, &network(&[3, 1, 2])), "--mean has 2 values");
}

#[test]
fn a_range_of_one_class_gets_a_warning() {
    let (data, labels) = (counting(&[6, 1]), idx(&[6], &[0, 0, 0, 1, 1, 2]));
    let range =
        |skip| load_bytes(&data, Some(&labels), &DataOptions { skip, limit: Some(2), ..options() }, &network(&[1]));
    assert!(range(1).unwrap().warnings[0].contains("of one class"));
    let mixed = range(4).unwrap();
    assert_eq!(
        mixed.dataset,
        Dataset { width: 1, values: vec![4.0, 5.0], positions: vec![4, 5], labels: Some(vec![1, 2]) }
    );
    assert!(mixed.warnings.is_empty());
    assert_refused(range(6), "leaves none of its 6 inputs");
}

#[test]
fn a_sample_is_uniform_and_the_same_in_every_release() {
    let sample = |seed, count| {
        choose::choose(count, &DataOptions { skip: 2, sample: Some(3), seed, ..options() }, &mut Vec::new()).unwrap()
    };
    assert_eq!(sample(0, 10_000), [8161, 8433, 9623]);
    let mut drawn = [0; 12];
    (0..10_000).flat_map(|seed| sample(seed, 12)).for_each(|position| drawn[position] += 1);
    assert!(drawn[..2] == [0, 0] && drawn[2..].iter().all(|times| (2800..3200).contains(times)), "{drawn:?}");
}

#[test]
fn labels_come_as_numbers_words_or_one_hot_rows() {
    let labels = |file: &[u8]| load_bytes(&counting(&[3, 1]), Some(file), &options(), &network(&[1]));
    let words: Vec<u8> = "doga\0\0cat".chars().flat_map(|letter| u32::from(letter).to_le_bytes()).collect();
    for file in [
        &npy("|u1", false, &[3, 1], &[2, 0, 1])[..],
        &npy("|b1", false, &[3, 3], &[0, 0, 1, 1, 0, 0, 0, 1, 0]),
        &npy("<U3", false, &[3], &words),
        b"2\n0\n1\n",
        b"2.000e+00 0.000e+00 1.000e+00",
        b"My labels\n\ndigit\n2\n0\n1\n",
        b"id;Label\n0;2\n1;0\n2;1\n",
        b"sea lion\nbee\ncat\n",
    ] {
        assert_eq!(labels(file).unwrap().dataset.labels, Some(vec![2, 0, 1]));
    }
    assert_refused(labels(b"1\n2\n0\n1\n"), "4 labels, but the data holds 3");
    assert_refused(labels(b"label\n2\n0\n"), "2 labels, but the data holds 3");
    assert_refused(labels(b"cat\ndog\ncat\n"), "is one of the model's classes");
    let from_one = labels(b"1\n2\n3\n").unwrap();
    assert_eq!(from_one.dataset.labels, Some(vec![1, 2, u32::MAX]));
    assert!(from_one.warnings[0].contains("such as \"3\" of input 2"));
}
