//! Decodes a stream and splits it into lines, whatever its line ends.

use std::io::{self, BufRead, BufReader, Read, Seek};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The lines of `source` without their ends, numbered from 1. A line of more than `longest` bytes is an error.
pub fn lines(
    mut source: impl Read + Seek,
    longest: usize,
) -> io::Result<impl Iterator<Item = io::Result<(u64, String)>>> {
    let encoding = encoding(&mut source)?;
    source.rewind()?;
    let mut text =
        BufReader::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).bom_override(true).build(source));
    Ok((1..).map_while(move |number| next_line(&mut text, number, longest).transpose()))
}

/// The encoding of a text that has no byte-order mark.
fn encoding(source: &mut impl Read) -> io::Result<&'static Encoding> {
    let (mut detector, mut chunk) = (EncodingDetector::new(Iso2022JpDetection::Deny), Vec::new());
    // The detector passes over ASCII quickly and is slow after that, so it gets two chunks from there on.
    let mut telling_chunks = 0;
    while telling_chunks < 2 {
        chunk.clear();
        let at_end = source.take(1 << 16).read_to_end(&mut chunk)? == 0;
        match chunk[..] {
            // The detector does not know UTF-16.
            [1..=255, 0, 1..=255, 0, ..] => return Ok(UTF_16LE),
            [0, 1..=255, 0, 1..=255, ..] => return Ok(UTF_16BE),
            _ => telling_chunks += usize::from(detector.feed(&chunk, at_end)) + 2 * usize::from(at_end),
        }
    }
    // A Western domain makes a close call go to Windows-1252, which spreadsheets write by default.
    Ok(detector.guess(Some(b"de"), Utf8Detection::Allow))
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
            Some(0) => return fail("holds a zero byte: this is not a text file"),
            Some(b'\r') if text.fill_buf()?.starts_with(b"\n") => text.consume(1),
            None if length > 0 => continue,
            None if line.is_empty() => return Ok(None),
            _ => {}
        }
        return Ok(Some((number, String::from_utf8(line).map_err(io::Error::other)?)));
    }
}
