//! Bytes that the user gives: in an argument, on standard input, or in a file.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read},
    os::unix::ffi::OsStringExt,
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use serde::de::IgnoredAny;
use wharfie_model::{
    job::Body,
    limits::show_bytes,
    text::{self, without_bom},
};

/// How a JSON object or array starts, as one byte and in the UTF-16 that Windows saves.
const JSON_STARTS: [&[u8]; 4] = [b"{", b"[", b"\xff\xfe{\0", b"\xff\xfe[\0"];

/// The argument itself, or standard input if it is `-`.
pub fn argument_or_stdin(argument: OsString, limit: usize) -> Result<Vec<u8>> {
    if argument == "-" {
        read(io::stdin(), limit).context("cannot use standard input")
    } else {
        Ok(argument.into_vec())
    }
}

pub fn file(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let opened = File::open(path).map_err(Into::into);
    opened.and_then(|file| read(file, limit)).with_context(|| format!("cannot use {}", path.display()))
}

fn read(source: impl Read, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= limit, "it holds more than the limit of {}", show_bytes(limit));
    Ok(bytes)
}

/// The payload in an argument or on standard input. With a `content_type` it is left untouched.
pub fn payload(argument: OsString, content_type: Option<&str>, limit: usize) -> Result<Body> {
    let bytes = argument_or_stdin(argument, limit)?;
    match content_type {
        Some(content_type) => Ok(Body::new(content_type, bytes)),
        None => by_its_look(bytes),
    }
}

/// JSON, else text, else bytes.
fn by_its_look(bytes: Vec<u8>) -> Result<Body> {
    let text = match text::read("the payload, which looks like JSON,", &bytes) {
        Ok(text) => text,
        Err(error) if JSON_STARTS.iter().any(|start| without_bom(&bytes).trim_ascii_start().starts_with(start)) => {
            bail!("{error}, or pass --content-type to send it as it is")
        }
        Err(_) => return Ok(Body::new("application/octet-stream", bytes)),
    };
    match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => Ok(Body::json(text.to_owned())),
        // The quote is what some shells leave around an argument.
        Err(error) if text.trim_start().trim_start_matches('\'').starts_with(['{', '[']) => bail!(
            "the payload looks like JSON, but is not: {error}; quote it for the shell like '{{\"name\":\"Ada\"}}', \
             or pass --content-type text/plain to send it as it is"
        ),
        Err(_) => Ok(Body::new("text/plain; charset=utf-8", bytes)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payload_gets_the_content_type_that_it_looks_like() {
        assert_eq!(by_its_look("\u{feff}{\"a\": 1}\r\n".into()).unwrap(), Body::json("{\"a\": 1}\r\n"));
        assert_eq!(by_its_look("42".into()).unwrap(), Body::json("42"));
        assert_eq!(by_its_look("hello".into()).unwrap(), Body::new("text/plain; charset=utf-8", "hello"));
        assert_eq!(by_its_look(vec![b'a', 0xff]).unwrap(), Body::new("application/octet-stream", vec![b'a', 0xff]));
    }

    #[test]
    fn broken_json_is_not_passed_off_as_text() {
        for text in ["{name:Ada}", " [1,", "'{\"a\":1}'", "{} {}"] {
            assert!(by_its_look(text.into()).unwrap_err().to_string().contains("looks like JSON"), "{text}");
        }
    }
}
