use std::path::Path;

use super::*;

fn rows(bytes: &[u8]) -> Result<Vec<Vec<String>>> {
    let rows = TableReader::new(Path::new("t.csv"), Cursor::new(bytes))?;
    rows.map(|row| Ok(row?.cells().map(str::to_owned).collect())).collect()
}

#[test]
fn every_encoding_and_line_end_gives_the_same_text() {
    // The text is long enough for line ends and characters to straddle chunks.
    let clean = "größe,1\n".repeat(40_000);
    for ending in ["\n", "\r\n", "\r"] {
        let plain = clean.replace('\n', ending);
        let marked = format!("\u{feff}{plain}");
        let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        let western = encoding_rs::WINDOWS_1252.encode(&plain).0;
        for bytes in [plain.as_bytes(), marked.as_bytes(), &little, &big, &western] {
            assert!(decode(Path::new("t"), bytes).unwrap() == clean);
        }
        assert_eq!([&little, plain.as_bytes(), &western].map(guessed_encoding), [None, None, Some("windows-1252")]);
    }
}

#[test]
fn text_whose_encoding_cannot_be_told_is_refused_with_its_line() {
    let refusal = |bytes: &[u8]| decode(Path::new("t"), bytes).unwrap_err().to_string();
    for bytes in [&b"1\0,\x002\0"[..], b"\x001\0,\x002"] {
        assert!(refusal(bytes).contains("UTF-16 without a byte-order mark; save it as UTF-8"));
    }
    let late = ["1,2\n".repeat(100_000).as_bytes(), b"caf\xe9,3\n"].concat();
    assert!(refusal(&late).starts_with("t: line 100001 is not UTF-8"));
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
