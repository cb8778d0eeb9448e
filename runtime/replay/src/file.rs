//! A recording as bytes, and the file that holds it with all that a replay needs.

use bytes::Bytes;
use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use wharfie_model::{attempt::LogLine, time::Time};

use crate::tape::{Call, End, Said, Summary, Tape};

/// The version of all that is written here.
pub const FORMAT: u32 = 1;
const MAGIC: &str = "wharfie recording ";

/// Where a recording comes from. Nothing in it is masked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    /// The job's id.
    pub job: i64,
    /// Its queue.
    pub queue: String,
    /// The worker.
    pub worker: String,
    /// The version that ran.
    pub version: u32,
    /// The SHA-256 of that version's component.
    pub component: String,
    /// The SHA-256 of its manifest.
    pub manifest: String,
    /// When the attempt began, in microseconds since the Unix epoch.
    pub started_at: i64,
}

/// One failed attempt.
#[derive(Serialize, Deserialize)]
pub struct Recording {
    /// Where it comes from.
    pub origin: Origin,
    pub(crate) tape: Tape,
}

/// Hides secrets, byte for byte. Each call gives a copy if there was anything to hide.
pub trait Masking {
    /// For a whole value.
    fn whole(&self, bytes: &[u8]) -> Option<Vec<u8>>;

    /// For the start of a value, which may end inside a secret.
    fn start(&self, bytes: &[u8]) -> Option<Vec<u8>>;
}

impl Recording {
    /// Its bytes, with every text and every run of bytes masked.
    pub fn encode(self, masking: &dyn Masking) -> Result<Vec<u8>, FormatError> {
        let Self { origin, mut tape } = self;
        for call in &mut tape.heard.calls {
            mask_remnants(call, masking);
            if let Said::Rows(table) = &mut call.answer {
                table.mask_numbers(masking);
            }
        }
        let bytes = postcard::to_extend(&origin, heading()).map_err(|_| FormatError::Damaged)?;
        postcard::serialize_with_flavor(&tape, Masked { bytes, masking })
            .map(with_checksum)
            .map_err(|_| FormatError::Damaged)
    }

    /// Reads what [`Self::encode`] gave.
    pub fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        read(bytes)
    }

    /// How the attempt ended.
    pub fn summary(&self) -> &Summary {
        &self.tape.summary
    }

    /// What it logged.
    pub fn logs(&self) -> Vec<LogLine> {
        let lines = self.tape.logs.iter().cloned();
        lines.map(|(at, level, message)| LogLine { at: Time(at), level, message }).collect()
    }

    /// If it was cut short: why, and the remedy.
    pub fn cut(&self) -> Option<&str> {
        self.tape.heard.cut.as_deref()
    }
}

/// Masks the bytes that may end inside a secret. What was sent may do so at any length, since a
/// request can break off, and a recording be cut, between two pieces of its body.
fn mask_remnants(Call { sent, answer, .. }: &mut Call, masking: &dyn Masking) {
    let unfinished = answer.stream().filter(|it| !matches!(it.end, End::Whole | End::Trailers(_)));
    for bytes in unfinished.map(|stream| &mut stream.bytes).into_iter().chain([sent]) {
        if let Some(masked) = masking.start(bytes) {
            *bytes = masked;
        }
    }
}

/// Masks on the way out, so that no field can be forgotten. Each text or run of bytes comes in one call.
struct Masked<'a> {
    bytes: Vec<u8>,
    masking: &'a dyn Masking,
}

impl Flavor for Masked<'_> {
    type Output = Vec<u8>;

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.bytes.push(byte);
        Ok(())
    }

    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.bytes.extend_from_slice(self.masking.whole(bytes).as_deref().unwrap_or(bytes));
        Ok(())
    }

    fn finalize(self) -> postcard::Result<Vec<u8>> {
        Ok(self.bytes)
    }
}

/// What is downloaded and saved.
#[derive(Serialize, Deserialize)]
pub struct Bundle {
    /// What [`Recording::encode`] gave.
    pub recording: Bytes,
    /// The manifest of the version that ran, unless its worker had been deleted.
    pub manifest: Option<String>,
    /// That version's component, likewise.
    pub component: Option<Bytes>,
}

impl Bundle {
    /// Well above a component, a recording and a job at their limits.
    pub const MOST_BYTES: usize = 512 << 20;

    /// The file's bytes.
    pub fn encode(&self) -> Result<Vec<u8>, FormatError> {
        postcard::to_extend(self, heading()).map(with_checksum).map_err(|_| FormatError::Damaged)
    }

    /// Reads a file.
    pub fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        read(bytes)
    }
}

/// Why bytes cannot be read as a recording.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    /// They are something else.
    #[error("it is not a recording; make one with `wharfie replay JOB --save FILE`")]
    Foreign,
    /// They are in another version of the format.
    #[error("it is in format {0}, and this release reads format {FORMAT}; use the release that recorded it")]
    Version(u32),
    /// They have changed.
    #[error("it is cut short or damaged; save it again, and keep it as a binary file, with no line endings converted")]
    Damaged,
}

fn heading() -> Vec<u8> {
    format!("{MAGIC}{FORMAT}\0").into_bytes()
}

fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, FormatError> {
    let rest = bytes.strip_prefix(MAGIC.as_bytes()).ok_or(FormatError::Foreign)?;
    let (checked, checksum) = bytes.split_last_chunk().ok_or(FormatError::Damaged)?;
    let Some(body) = checked.strip_prefix(&*heading()) else {
        let version = rest.split(|byte| *byte == 0).next().and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        return Err(version.filter(|version| *version != FORMAT).map_or(FormatError::Damaged, FormatError::Version));
    };
    if crc32fast::hash(checked) != u32::from_le_bytes(*checksum) {
        return Err(FormatError::Damaged);
    }
    postcard::from_bytes(body).map_err(|_| FormatError::Damaged)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tape::{Ask, Said};

    struct Ends;

    impl Masking for Ends {
        fn whole(&self, _: &[u8]) -> Option<Vec<u8>> {
            None
        }

        fn start(&self, bytes: &[u8]) -> Option<Vec<u8>> {
            bytes.strip_suffix(b"secr").map(|before| [before, b"****"].concat())
        }
    }

    #[test]
    fn a_short_request_that_broke_off_inside_a_secret_is_masked() {
        let ask = Ask::Http { method: "POST".into(), url: "http://api.upstream/".into() };
        let mut call = Call { ask, sent: b"key=secr".to_vec(), overlaps: false, answer: Said::Nothing };
        mask_remnants(&mut call, &Ends);
        assert_eq!(call.sent, b"key=****");
    }

    #[test]
    fn a_file_that_is_cut_or_changed_anywhere_is_refused() {
        let bundle = Bundle { recording: "tape".into(), manifest: Some("a\nb".into()), component: Some("code".into()) };
        let bytes = bundle.encode().unwrap();
        assert_eq!(Bundle::decode(&bytes).unwrap().manifest, bundle.manifest);
        for place in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[place] ^= 1;
            assert!(Bundle::decode(&changed).is_err() && Bundle::decode(&bytes[..place]).is_err(), "{place}");
        }
        assert_eq!(Bundle::decode(b"wharfie recording 12\0...").err(), Some(FormatError::Version(12)));
    }
}
