//! Reading a batch of jobs: a JSON array, or one JSON object a line.

use std::fmt;

use bytes::Bytes;
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, SeqAccess, Visitor},
};
use wharfie_model::{
    BadInput,
    job::{Body, JobOptions},
    limits::BATCH_JOBS,
    text,
};

use crate::{
    json::{self, Fault, Object},
    options::BatchMember,
};

/// Payloads share a request's buffer up to this size. Past it they are copied, so that one job
/// that stays in memory cannot keep megabytes alive.
const SHARED_BYTES: usize = 256 << 10;
/// Headers and tags in a whole batch. Each takes about 100 bytes of memory, however short it is.
const BATCH_ENTRIES: usize = 500_000;
const FORM: &str = "a batch is a JSON array, or one object a line, of {\"payload\": …} with options beside it";

pub struct Batch {
    pub jobs: Vec<(Body, JobOptions)>,
    pub places: Places,
}

/// Finds a job's place in the request, for an error that shows only after parsing.
pub struct Places {
    source: Bytes,
    payload_offsets: Vec<usize>,
    is_array: bool,
}

impl Places {
    pub fn of(&self, index: usize) -> String {
        let line = text::line_after(&self.source[..self.payload_offsets[index]]);
        if self.is_array { format!("index {index}, line {line}") } else { format!("line {line}") }
    }
}

pub fn parse(source: Bytes) -> Result<Batch, BadInput> {
    let text = text::read("the batch", &source)?;
    let is_array = text.trim_ascii_start().starts_with('[');
    let members = if is_array { parse_array(text) } else { parse_lines(text) }?;

    let (jobs, payload_offsets) = members
        .into_iter()
        .map(|member| {
            let payload = member.payload.get().as_bytes();
            let bytes =
                if source.len() <= SHARED_BYTES { source.slice_ref(payload) } else { Bytes::copy_from_slice(payload) };
            ((Body::json(bytes), member.options()), payload.as_ptr().addr() - source.as_ptr().addr())
        })
        .unzip();
    Ok(Batch { jobs, places: Places { source, payload_offsets, is_array } })
}

fn parse_array(text: &str) -> Result<Vec<BatchMember<'_>>, BadInput> {
    json::parse::<Elements<'_>>(text).map_err(|fault| refusal(&fault))?.0
}

/// The members that have been read so far.
#[derive(Default)]
struct Members<'a> {
    all: Vec<BatchMember<'a>>,
    entries: usize,
}

impl<'a> Members<'a> {
    fn add(&mut self, member: BatchMember<'a>) -> Result<(), BadInput> {
        self.entries += member.entries();
        if self.all.len() == BATCH_JOBS {
            return Err(too_many(BATCH_JOBS, "jobs"));
        }
        if self.entries > BATCH_ENTRIES {
            return Err(too_many(BATCH_ENTRIES, "headers and tags"));
        }
        self.all.push(member);
        Ok(())
    }
}

fn parse_lines(text: &str) -> Result<Vec<BatchMember<'_>>, BadInput> {
    let mut members = Members::default();
    // Files that were joined keep a byte order mark at each seam.
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}'));
    for (line, text) in (1..).zip(lines).filter(|(_, text)| !text.trim_ascii().is_empty()) {
        let Object(member) = json::parse(text).map_err(|fault| refusal(&Fault { line, ..fault }))?;
        members.add(member)?;
    }
    Ok(members.all)
}

fn refusal(fault: &Fault) -> BadInput {
    let index = fault.index.map(|index| format!("index {index}, ")).unwrap_or_default();
    BadInput::Invalid(format!("{index}{fault}. No job was added; {FORM}"))
}

fn too_many(limit: usize, things: &str) -> BadInput {
    BadInput::TooLarge(format!("the batch has more than the limit of {limit} {things}; split it"))
}

/// The members in an array, or the limit that they are past.
struct Elements<'a>(Result<Vec<BatchMember<'a>>, BadInput>);

impl<'de> Deserialize<'de> for Elements<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Ok(Vec::new())))
    }
}

impl<'de> Visitor<'de> for Elements<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Self, A::Error> {
        let mut members = Members::default();
        while let Some(Object(member)) = elements.next_element()? {
            if let Err(bad) = members.add(member) {
                return IgnoredAny.visit_seq(elements).map(|_| Self(Err(bad)));
            }
        }
        Ok(Self(Ok(members.all)))
    }
}

#[cfg(test)]
mod tests {
    use wharfie_model::time::Period;

    use super::*;

    fn batch(text: &str) -> Result<Batch, BadInput> {
        parse(text.to_owned().into())
    }

    fn payloads(text: &str) -> Vec<Bytes> {
        batch(text).unwrap().jobs.into_iter().map(|(payload, _)| payload.bytes).collect()
    }

    #[test]
    fn payloads_are_kept_as_written_however_the_file_was_saved() {
        for text in [
            "{\"payload\": {\"n\": 1.50}}\n{\"payload\":null}",
            "\u{feff}\r\n{\"payload\": {\"n\": 1.50}}\r\n \t\r\n\u{feff}{\"payload\":null}\r\n\r\n",
            "\u{feff}\r\n [\r\n{\"payload\": {\"n\": 1.50}},\r\n\r\n{\"payload\":null}]\r\n",
        ] {
            assert_eq!(payloads(text), ["{\"n\": 1.50}", "null"], "{text:?}");
        }
    }

    #[test]
    fn an_empty_batch_has_no_jobs() {
        for text in ["", "\u{feff}", "\n\r\n", "[]"] {
            assert!(payloads(text).is_empty(), "{text:?}");
        }
    }

    #[test]
    fn a_member_carries_its_options() {
        let text = r#"{"payload":1,"delay":"90s","priority":-2,"ttl":"1h","attempts":3,"headers":{"a":"b"},"at":null}"#;
        let expected = JobOptions {
            delay: Some(Period::seconds(90)),
            priority: -2,
            ttl: Some(Period::seconds(3600)),
            attempts: Some(3),
            headers: [("a".into(), "b".into())].into(),
            ..JobOptions::default()
        };
        assert_eq!(batch(text).unwrap().jobs[0].1, expected);
    }

    #[test]
    fn an_error_names_the_place_and_the_field() {
        for (text, place, cause) in [
            ("{\"payload\":1}\n\n{\"payload\":2,\"delay\":5}", "line 3,", "field `delay`"),
            ("{\"payload\":1}\n{\"payload\":2\n{\"payload\":3}", "line 2,", "not valid JSON"),
            ("{\"payload\":1} {\"payload\":2}", "line 1,", "trailing characters"),
            ("{\"payload\":[\"é\", NaN]}", "line 1,", "at \"NaN]}\""),
            ("{\"payload\":1,\"priority\":2.0}", "line 1,", "expected a whole number"),
            ("{\"delay\":\"1s\"}", "line 1,", "missing field `payload`"),
            ("{\"payload\":1,\"payload\":2}", "line 1,", "duplicate field `payload`"),
            ("{\"payload\":1,\"kye\":\"k\"}", "line 1,", "unknown field `kye`"),
            ("{\"payload\":1,\"tags\":\"a\"}", "line 1,", "expected an array of strings"),
            ("[{\"payload\":1},\n\n{\"payload\":2,\"headers\":{\"a\":1}}]", "index 1, line 3,", "field `headers.a`"),
            ("[[1,null,null,null,null,null,null]]", "index 0, line 1,", "expected a JSON object"),
            ("[{\"payload\":1}]\n[{\"payload\":2}]", "line 2,", "trailing characters"),
        ] {
            let refusal = batch(text).err().unwrap().to_string();
            assert!(refusal.starts_with(place) && refusal.contains(cause), "{refusal}");
        }
    }

    #[test]
    fn a_member_is_found_again_by_its_index() {
        assert_eq!(batch("\u{feff}{\"payload\":1}\n\n{\"payload\":2}").unwrap().places.of(1), "line 3");
        assert_eq!(batch("[\n{\"payload\":1},\n{\"payload\":2}]").unwrap().places.of(1), "index 1, line 3");
    }

    #[test]
    fn the_limit_on_jobs_is_exact_in_both_forms() {
        let forms = |jobs| {
            let members = vec!["{\"payload\":0}"; jobs];
            [members.join("\n") + "\n\n", format!("[{}]", members.join(","))]
        };
        assert_eq!(forms(BATCH_JOBS).map(|text| payloads(&text).len()), [BATCH_JOBS; 2]);
        assert_eq!(
            forms(BATCH_JOBS + 1).map(|text| batch(&text).err()),
            [(); 2].map(|()| Some(too_many(BATCH_JOBS, "jobs")))
        );
    }

    #[test]
    fn countless_tiny_headers_or_tags_are_refused_before_they_fill_memory() {
        let tags = |count| format!("{{\"payload\":0,\"tags\":[{}]}}\n", vec!["\"\""; count].join(","));
        let headers = format!("{{\"payload\":0,\"headers\":{{{}}}}}", vec!["\"a\":\"\""; 1001].join(","));
        for text in [tags(1001), headers] {
            assert!(batch(&text).err().unwrap().to_string().contains("more than 1000 entries"));
        }
        assert_eq!(batch(&tags(1000).repeat(501)).err(), Some(too_many(BATCH_ENTRIES, "headers and tags")));
    }

    #[test]
    fn a_small_payload_does_not_keep_a_large_request_alive() {
        let source = Bytes::from(format!("{{\"payload\":1}}{}", " ".repeat(SHARED_BYTES)));
        let jobs = parse(source.clone()).unwrap().jobs;
        assert!(source.is_unique());
        assert_eq!(jobs[0].0.bytes, "1");
    }
}
