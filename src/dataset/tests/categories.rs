use super::*;
use crate::model::forest::{Categories, Unseen};

/// The input spec of a forest with a numeric column and a column of these categories.
fn with(values: &[&str], unseen: Unseen) -> InputSpec {
    let mut spec = named(&["size", "kind"]);
    spec.intake.categories.insert(1, Categories { values: values.iter().map(|&value| value.into()).collect(), unseen });
    spec
}

/// The loaded category codes, with -9 for a missing value.
fn codes(loaded: &LoadedData) -> Vec<f32> {
    loaded.dataset.values.chunks(2).map(|row| if row[1].is_nan() { -9.0 } else { row[1] }).collect()
}

#[test]
fn cells_become_the_codes_of_the_stored_categories() {
    let numbers = read("kind,size\n30,1\n10.0,1\n,1\n", &with(&["10", "20", "30"], Unseen::Refused)).unwrap();
    assert_eq!(codes(&numbers), [2.0, 0.0, -9.0]);
    let same = read("size,kind\n1,1\n1,0\n", &with(&["0", "1"], Unseen::Refused)).unwrap();
    assert_eq!(codes(&same), [1.0, 0.0]);

    let spec = with(&[" oak", "None", "size", "été"], Unseen::Refused);
    let words = read("size,kind\n,oak\n,None\n1,size\n1,été\n1,NA\n", &spec).unwrap();
    assert_eq!((codes(&words), words.warnings.len()), (vec![0.0, 1.0, 2.0, 3.0, -9.0], 0));
    assert_eq!(
        codes(&read("size,kind\n1,True\n1,False\n", &with(&["false", "true"], Unseen::Missing)).unwrap()),
        [1.0, 0.0]
    );
}

#[test]
fn categories_in_a_guessed_encoding_get_a_warning() {
    let spec = with(&["größer"], Unseen::LeftToPipeline);
    assert_warns(&load_bytes(b"size,kind\n1,gr\xf6\xdfer\n", None, &options(), &spec).unwrap(), "is a guess");
}

#[test]
fn an_unseen_category_does_what_the_library_does() {
    let text = "size,kind\n1,oak\n1,elm\n1,0\n";
    assert_refused(
        read(text, &with(&["oak"], Unseen::Refused)),
        "line 3: \"elm\" in column \"kind\" is none of the categories",
    );
    let loaded = read(text, &with(&["oak"], Unseen::Missing)).unwrap();
    assert_eq!(codes(&loaded), [0.0, -9.0, -9.0]);
    assert_warns(&loaded, "2 cells of column \"kind\" are none of the model's categories, such as \"elm\" on line 3");
}

#[test]
fn codes_are_taken_from_an_array_and_in_place_of_words_with_a_warning() {
    let spec = with(&["ash", "oak"], Unseen::Missing);
    let coded = read("size,kind\n5,1\n5,0\n", &spec).unwrap();
    assert_eq!(codes(&coded), [1.0, 0.0]);
    assert_warns(&coded, "taken for their codes");
    assert_refused(read("size,kind\n5,2\n", &spec), "none of the categories");
    assert_warns(&load_bytes(&counting(&[1, 2]), None, &options(), &spec).unwrap(), "must hold the codes");
    let scaled = DataOptions { scale: Some(2.0), ..options() };
    assert_refused(load_bytes(b"size,kind\n5,oak\n", None, &scaled, &spec), "would change the codes");
}
