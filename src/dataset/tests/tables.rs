use super::*;

fn wine() -> InputSpec {
    InputSpec { class_names: ["4", "5", "6"].map(String::from).into(), ..forest(3) }
}

fn table(text: &str, label_column: &str) -> Result<LoadedData> {
    let label_column = Some(label_column.to_owned()).filter(|name| !name.is_empty());
    load_bytes(text.as_bytes(), None, &DataOptions { label_column, ..options() }, &wine())
}

#[test]
fn untidy_tables_give_what_the_clean_one_gives() {
    let values = vec![7.5, 1234.0, -0.25, 1.0, 0.0, 3.0];
    let clean = Dataset { width: 3, values, positions: vec![0, 1], labels: Some(vec![1, 2]) };
    for (text, label) in [
        ("a,b,c,quality\n7.5,1234,-0.25,5\n1,0,3,6\n", "quality"),
        ("\u{feff}\"a\";\"b\";\"c\";\" Quality\"\r\n7,5;1234;-0,25;5\r\n\r\n1;0;3;6,0\r\n;;;\r\n", "quality"),
        ("Wine, red\nRows:,2\n\nquality,a,b,c,\n5, 7.5, 1.234e3, \u{2212}0.25,\n6, 1, False, 3,", "quality"),
        ("Wine,,,\na,b,c,quality\ng/l,mg,pH,\n7.5,1234,-0.25,5\n1,0,3,6\n", "quality"),
        (",a,b,c,quality\n0,7.5,1234,-0.25,5\n1,1,0,3,6\n", "quality"),
        ("400,410,420,quality\n7.5,1234,-0.25,5\n1,0,3,6\n", "quality"),
        ("0,1,2,3\n7.5,1234,-0.25,5\n1,0,3,6\n", "3"),
        ("# a b c y\n7.5 1234 -0.25 5\n1 0 3 6\n", "last"),
        ("7.5\t1234\t-0.25\t5\t\n1\t0\t3\t6\t\n", "-1"),
        ("a,b,c,label\n7.5,1234,-0.25,5\n1,0,3,6\n", ""),
    ] {
        assert_eq!(table(text, label).expect(text).dataset, clean, "{text}");
    }
}

#[test]
fn missing_cells_are_nan_for_a_forest_and_refused_for_a_network() {
    let text = "?,,NA,5\n1,n/a,NaN,6\n";
    let values = table(text, "last").unwrap().dataset.values;
    assert_eq!(values.iter().map(|value| value.is_nan()).collect::<Vec<_>>(), [true, true, true, false, true, true]);
    assert_refused(
        load_bytes(text.as_bytes(), None, &options(), &network(&[4])),
        "line 1: \"?\" in column 0 is missing",
    );
}

#[test]
fn what_could_be_misread_is_refused_with_its_place() {
    for (text, label, cause) in [
        ("a,b,c,q\n1,2,3,5\n1,2,5\n1,2,3,5\n", "q", "line 3: the row has 3 cells"),
        ("1,2\n1,2,3,5\n1,2,3,5\n", "last", "line 1: the row has 2 cells"),
        ("about 1,2,3,5\n1,2,3,5\n", "last", "line 1: \"about 1\" in column 0 is not a number"),
        ("a,b,c,q\n1,\"1,234\",3,5\n", "q", "line 2: \"1,234\" may have"),
        ("a;b;c;q\n0,5;20.000;3;5\n", "q", "has a point"),
        ("a,b,c,q\n1,2,3,5\na,b,c,q\n", "q", "line 3"),
        ("a,b,c,q\n1,2,3,5\n", "", "name it with --label-column"),
        ("a,b,c,q\n1,2,3,5\n", "grade", "no column \"grade\", only \"a\""),
        ("a,b,c,q\n1,2,3,9\n", "q", "model's classes (4, 5, 6)"),
        ("a,b,c,q\n", "q", "no rows"),
    ] {
        assert_refused(table(text, label), cause);
    }
}

#[test]
fn features_are_matched_by_name_when_the_model_has_names() {
    let spec = named(&["fixed_acidity", "pH"]);
    assert_eq!(values(b"note,ph,Fixed Acidity\nsour,3,7\n", &options(), &spec), [7.0, 3.0]);
}

#[test]
fn rows_that_are_not_chosen_are_not_converted() {
    assert_eq!(
        values(b"1,2\n3,4\n5,oops\n", &DataOptions { skip: 1, limit: Some(1), ..options() }, &forest(2)),
        [3.0, 4.0]
    );
}

#[test]
fn a_row_of_totals_is_no_input() {
    let spec = named(&["a", "b"]);
    assert_refused(read("id,a,b\nx,1,2\ny,3,4\nTotal,4,6\n", &spec), "line 4: the last row starts with \"Total\"");
    assert_eq!(read("kind,a,b\ntotal,1,2\npartial,3,4\ntotal,4,6\n", &spec).unwrap().dataset.len(), 3);
}
