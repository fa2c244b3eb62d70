use super::*;
use crate::model::RuleNumber;

#[test]
fn names_match_in_any_order_and_in_the_spellings_of_r_and_skl2onnx() {
    let spec = named(&["free SO2 (mg/l)", "2nd dose", "_3d", "pH"]);
    for text in [
        "free SO2 (mg/l),2nd dose,_3d,pH\n1,2,3,4\n",
        "PH,3d,2nd_dose,free_so2_(mg/l),note\n4,3,2,1,x\n",
        "free.SO2..mg.l.,X2nd.dose,X3d,pH\n1,2,3,4\n",
        "\"\",pH,X2nd.dose,X3d,free.SO2..mg.l.\n1,4,2,3,1\n",
    ] {
        let loaded = read(text, &spec).expect(text);
        assert_eq!((loaded.dataset.values, loaded.warnings), (vec![1.0, 2.0, 3.0, 4.0], vec![]), "{text}");
    }
    assert_eq!(read("a,A\n1,2\n", &named(&["A", "a"])).unwrap().dataset.values, [2.0, 1.0]);
    assert_eq!(read("2021,2020\n1,2\n", &named(&["2020", "2021"])).unwrap().dataset.values, [2.0, 1.0]);
}

#[test]
fn a_feature_without_a_column_is_refused_unless_position_is_asked_for() {
    let (text, spec) = ("id,height_cm,age\n1,2,3\n", named(&["age", "height", "sex"]));
    assert_refused(read(text, &spec), "feature \"height\" (the nearest is \"height_cm\"), nor for \"sex\"");
    assert_refused(read(text, &spec), "--columns position");
    let by_position = DataOptions { columns: Some(ColumnMatching::Position), ..options() };
    assert_eq!(values(text.as_bytes(), &by_position, &spec), [1.0, 2.0, 3.0]);
    assert_refused(read("t>0,b\n1,2\n", &named(&["t<0", "b"])), "feature \"t<0\"");
    assert_refused(read("a,b,a\n1,2,3\n", &named(&["a", "b"])), "more than one column is called \"a\"");
}

#[test]
fn generated_names_are_no_names() {
    for names in [["Column_0", "Column_1"], ["f0", "f1"], ["0", "1"]] {
        let loaded = read("b,a\n7,5\n", &named(&names)).unwrap();
        assert_eq!((loaded.dataset.values, loaded.warnings), (vec![7.0, 5.0], vec![]));
    }
    for text in ["7,5\n", "V1,V2\n7,5\n"] {
        assert_warns(&read(text, &named(&["a", "b"])).unwrap(), "taken in the model's order");
    }
}

#[test]
fn the_names_that_tree_libraries_make_up_are_matched_by_their_numbers() {
    for spec in [forest(3), named(&["f0", "f1", "f2"]), named(&["Column_0", "Column_1", "Column_2"]), network(&[3])] {
        for header in ["f2,f0,f1", "F2,F0,F1", "Column_2,Column_0,Column_1", "x2,x0,x1", "# f2,f0,f1"] {
            let loaded = read(&format!("{header},id\n7,5,6,9\n"), &spec).expect(header);
            assert_eq!((loaded.dataset.values, loaded.warnings), (vec![5.0, 6.0, 7.0], vec![]), "{header}");
        }
    }
    for (header, values, rule_number) in
        [("f1,f0", [6.0, 5.0], RuleNumber::CHANGED_IN_0_2), ("f0,f1", [5.0, 6.0], RuleNumber::UNCHANGED)]
    {
        let loaded = read(&format!(",{header},label\n0,5,6,2\n"), &forest(2)).unwrap();
        assert_eq!((loaded.dataset.values, loaded.dataset.labels), (values.into(), Some(vec![2])));
        assert_eq!(loaded.rule_number, rule_number);
    }
    let by_position = DataOptions { columns: Some(ColumnMatching::Position), ..options() };
    assert_eq!(values(b"f1,f0\n5,6\n", &by_position, &forest(2)), [5.0, 6.0]);
    let numbers = format!("2,0,1\n{}", "7.5,5.5,6.5\n".repeat(5));
    assert_eq!(values(numbers.as_bytes(), &options(), &named(&["0", "1", "2"])), [5.5, 6.5, 7.5].repeat(5));
}

#[test]
fn numbered_columns_that_leave_their_order_in_doubt_are_refused() {
    for header in ["V3,V1,V2", "f3,f1,f2", "sensor 2,sensor 0,sensor 1"] {
        assert_refused(read(&format!("{header}\n7,5,6\n"), &forest(3)), "sort the columns by number");
    }
    for header in ["id,f0,f1", "f0,f1,f3", "f1,f0,f0", "f0,f1,label"] {
        assert_refused(read(&format!("{header}\n7,5,6\n"), &forest(3)), "no column for the model's feature \"f2\"");
    }
    assert_refused(read("f0,f1,f2,f3\n7,5,6,8\n", &forest(3)), "4 columns of features");
    for header in ["f1,f2,f3", "V1,V2,V3", "age,f0,height", "pm10,pm2,co2"] {
        assert_eq!(read(&format!("{header}\n7,5,6\n"), &forest(3)).unwrap().dataset.values, [7.0, 5.0, 6.0]);
    }
}

#[test]
fn no_row_is_dropped_or_taken_from_a_header_without_its_line() {
    let body = "0.5,1.5,2.5\n".repeat(6);
    for (text, inputs, warning) in [
        (format!("a,b,c\n7,8,9\n,,\n{body}"), 7, "line 3: left out"),
        (format!("a,b,c\n{body},,\n\"\",\"\",\"\"\n"), 6, "lines 8, 9: left out"),
        (format!("1,2,3\n{body}"), 6, "line 1 counts up from 1"),
        (format!("Spectra\n0,1,2\n{body}"), 6, "line 2 counts up from 0"),
        (format!("400,450,500\n{body}"), 7, "line 1 is taken for an input"),
        (format!("a,b,c\nkg,m,s\n{body}"), 6, "line 2: taken for a title or for units"),
        (format!(",a,b\n{body}"), 6, "first column has no name"),
    ] {
        let loaded = read(&text, &forest(3)).expect(&text);
        assert_eq!(loaded.dataset.len(), inputs, "{text}");
        assert_warns(&loaded, warning);
    }
    let all_missing = read("a,b,c\nNaN,NaN,NaN\n1,2,3\n", &forest(3)).unwrap();
    assert_eq!((all_missing.dataset.len(), all_missing.warnings.len()), (2, 0));
    assert_warns(&read("a\n5\n\n6\n", &forest(1)).unwrap(), "line 3: left out");
    assert_refused(
        load_bytes(b"a,b\n5,6\n,\n7,8\n", Some(b"0\n1\n2\n1\n"), &options(), &forest(2)),
        "line 3: left out",
    );
}

#[test]
fn a_value_stays_on_its_side_of_thresholds_in_f64() {
    let exact_thresholds = [(0, vec![0.700_000_000_000_000_1, 1.6e9 + 10.5, 1.6e9 + 20.5])].into();
    let spec = InputSpec { intake: Intake { exact_thresholds, ..Intake::default() }, ..forest(1) };
    // The nearest f32 is 0.699999988 for the first two rows, and 1.6e9 for the last two.
    let loaded = read("x\n0.7\n0.70000001\n1600000015\n1600000030\n", &spec).unwrap();
    assert_eq!(loaded.dataset.values, [0.7, 0.7_f32.next_up(), 1.6e9, 1.6e9_f32.next_up()]);
    assert_warns(&loaded, "1 of 4 rows");
}
