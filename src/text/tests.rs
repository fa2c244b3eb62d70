use std::path::Path;

use super::*;

fn rows(bytes: &[u8]) -> Result<Vec<Vec<String>>> {
    let rows = TableReader::new(Path::new("t.csv"), Cursor::new(bytes))?;
    rows.map(|row| Ok(row?.cells().map(str::to_owned).collect())).collect()
}

#[test]
fn every_encoding_and_line_end_gives_the_same_text() {
    // Long enough for line ends and characters to straddle chunks.
    let clean = "größe,1\n".repeat(40_000);
    for ending in ["\n", "\r\n", "\r"] {
        let plain = clean.replace('\n', ending);
        for text in [format!("\u{feff}{plain}"), plain.clone()] {
            let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [text.as_bytes(), &little, &big, &encoding_rs::WINDOWS_1252.encode(&plain).0] {
                assert!(decode(Path::new("t"), bytes).unwrap() == clean);
            }
        }
    }
}

#[test]
fn one_western_letter_is_enough_for_windows_1252_however_late_it_comes() {
    for word in ["é", "größe", "año", "µg/l", "°C", "€", "naïve", "Ærø", "ação", "m²", "a\u{a0}b", "“x”", "½"]
    {
        for text in [format!("{word}\n"), format!("{}x,{word}\n", "1,2\n".repeat(50_000))] {
            assert!(decode(Path::new("t"), &encoding_rs::WINDOWS_1252.encode(&text).0).unwrap() == text, "{word}");
        }
    }
}

#[test]
fn every_delimiter_gives_the_same_cells() {
    for text in [
        "a,b c\n1,2\n3,4",
        "\"a\";\"b c\"\r\n\r\n1;2\r\n3;4\r\n;\r\n",
        "a\tb c\n1\t2\n   \n3\t4\n",
        "```csv\na , \"b c\" \n# a remark\n 1, 2\n3, 4\n```",
        "sep=|\na|b c\n1|2\n3|4",
        "a \"b c\"\n  1   2\n3 4 \n",
    ] {
        assert_eq!(rows(text.as_bytes()).unwrap(), [["a", "b c"], ["1", "2"], ["3", "4"]], "{text}");
    }
    assert_eq!(rows(b"1,5;2,5\n3,5;4,5").unwrap(), [["1,5", "2,5"], ["3,5", "4,5"]]);
}

#[test]
fn an_open_quote_is_refused_with_its_line() {
    assert!(rows(b"a,b\r\r1,\"2\r3,4\r").unwrap_err().to_string().starts_with("t.csv: line 3: a quoted cell"));
    assert!(rows(b"a,b\n1,\"x\n2,\"y\n").unwrap_err().to_string().starts_with("t.csv: line 2: a quoted cell"));
    assert_eq!(rows(b"a,\"b, \"\"c\"\"\r\nd\"\n1,2").unwrap(), [["a", "b, \"c\"\nd"], ["1", "2"]]);
}

#[test]
fn marks_that_could_part_thousands_are_refused() {
    let check = |cells: &[&str], delimiter| {
        let mut marks = DecimalMarks::default();
        let values: Vec<f64> = cells.iter().map(|cell| marks.read(cell, 1).unwrap()).collect();
        marks.check(delimiter).map(|()| values).ok()
    };
    assert_eq!(check(&["1,234", "0,5"], b';'), Some(vec![1.234, 0.5]));
    assert_eq!(check(&["1.234", "7"], b','), Some(vec![1.234, 7.0]));
    assert_eq!(check(&["1,234", "7"], b','), None);
    assert_eq!(check(&["1.234", "7"], b';'), None);
    assert_eq!(check(&["20.000", "0,5"], b';'), None);
    assert_eq!(["12.0", "1.2e1", "12.000", "12.5"].map(whole_number), [Some(12), Some(12), None, None]);
}

#[test]
fn names_are_no_formulas_and_read_back() {
    for name in ["conv1.weight", "=cmd|'/c calc'!A1", "+1", "-x", "@a", "'=b", "'c", "a,\"b\";\nc", "# d", "```"] {
        let cell = csv_cell(name);
        assert!(!cell.trim_start_matches('"').starts_with(['=', '+', '-', '@']), "{cell}");
        assert_eq!(name_in_cell(&rows(format!("tensor,bit\n{cell},1\n").as_bytes()).unwrap()[1][0]), name);
    }
}
