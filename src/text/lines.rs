//! Decodes a stream and splits it into lines, whatever its line ends.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// How many bytes of a text are used to guess its encoding. The detector is too slow for the whole of a large table.
const SAMPLE_BYTES: usize = 1 << 18;

/// The name of the encoding that is guessed for a text which is not Unicode, such as `windows-1252`.
pub fn guessed_encoding(text: &[u8]) -> Option<&'static str> {
    legacy_encoding(text).filter(|_| Encoding::for_bom(text).is_none()).map(Encoding::name)
}

fn legacy_encoding(text: &[u8]) -> Option<&'static Encoding> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&text[..text.len().min(SAMPLE_BYTES)], text.len() < SAMPLE_BYTES);
    Some(detector.guess(None, Utf8Detection::Allow)).filter(|&encoding| encoding != UTF_8)
}

/// The lines of `source` without their ends, numbered from 1. A line of more than `longest` bytes is an error.
pub fn lines(mut source: impl Read, longest: usize) -> io::Result<impl Iterator<Item = io::Result<(u64, String)>>> {
    let mut start = Vec::new();
    source.by_ref().take(SAMPLE_BYTES as u64).read_to_end(&mut start)?;
    // UTF-8 passes through as it is, so that an invalid byte is an error and is not replaced.
    let decoded = DecodeReaderBytesBuilder::new()
        .encoding(legacy_encoding(&start))
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(Cursor::new(start).chain(source));
    let mut text = BufReader::new(decoded);
    Ok((1..).map_while(move |number| next_line(&mut text, number, longest).transpose()))
}

fn next_line(text: &mut impl BufRead, number: u64, longest: usize) -> io::Result<Option<(u64, String)>> {
    let fail = |cause: &str| Err(io::Error::other(format!("line {number} {cause}")));
    let mut line = Vec::new();
    loop {
        let buffer = text.fill_buf()?;
        let length = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r' | 0)).unwrap_or(buffer.len());
        let end = buffer.get(length).copied();
        line.extend_from_slice(&buffer[..length]);
        text.consume(length + usize::from(end.is_some()));
        match end {
            _ if line.len() > longest => return fail(&format!("is longer than the limit of {longest} bytes")),
            Some(0) => {
                return fail(
                    "holds a zero byte, so this is no text, or UTF-16 without a byte-order mark; save it as UTF-8",
                );
            }
            Some(b'\r') if text.fill_buf()?.starts_with(b"\n") => text.consume(1),
            None if length > 0 => continue,
            None if line.is_empty() => return Ok(None),
            _ => {}
        }
        return match String::from_utf8(line) {
            Ok(line) => Ok(Some((number, line))),
            Err(_) => fail("is not UTF-8, as the start of the file is; save all of it as UTF-8"),
        };
    }
}
