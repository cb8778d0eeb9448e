//! Mending the frames that the client library would give up a whole connection over.
//!
//! A broker passes on whatever bytes a publisher put in a routing key, a property or a header's name, and
//! headers of any depth. The library takes only UTF-8, so one such message would stop its subscription for good.

use std::{fmt::Write, io};

use sha2::{Digest, Sha256};

const METHOD: u8 = 1;
const CONTENT_HEADER: u8 = 2;
const CONTENT_BODY: u8 = 3;
const HEARTBEAT: u8 = 8;
/// A frame's kind, its channel and the size of its payload. One more byte follows the payload.
const HEAD_BYTES: usize = 7;
/// The library's own limit on a frame, which it cannot apply to one that is held back until it is whole.
const FRAME_BYTES: usize = 16 << 20;
/// The class and the method of `basic.deliver`.
const DELIVER: [u8; 4] = [0, 60, 0, 60];
/// A table or an array inside this many others becomes void.
const DEEPEST: usize = 32;

enum Property {
    Text,
    Table,
    Bytes(usize),
}

/// A message's properties, in the order of their flags.
const PROPERTIES: [Property; 14] = {
    use Property::{Bytes, Table, Text};
    [Text, Text, Table, Bytes(1), Bytes(1), Text, Text, Text, Text, Bytes(8), Text, Text, Text, Text]
};

/// Adds the whole frames at the start of `input` to `output`, and says how many bytes they took.
pub(super) fn mend(input: &[u8], output: &mut Vec<u8>) -> io::Result<usize> {
    let mut rest = input;
    while let Some(&[kind, _, _, size @ ..]) = rest.first_chunk::<HEAD_BYTES>() {
        // Whatever this is, it is not AMQP, and the library has words for that.
        let is_frame = matches!(kind, METHOD | CONTENT_HEADER | CONTENT_BODY | HEARTBEAT);
        let length = if is_frame { HEAD_BYTES + u32::from_be_bytes(size) as usize + 1 } else { rest.len() };
        if length > FRAME_BYTES {
            let cause = format!("it sent a frame of {length} bytes, past the limit of {FRAME_BYTES}");
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        let Some((frame, after)) = rest.split_at_checked(length) else { break };
        let start = output.len();
        if (Copier { rest: frame, output }).frame(kind).is_none() {
            output.truncate(start);
            output.extend_from_slice(frame);
        }
        rest = after;
    }
    Ok(input.len() - rest.len())
}

/// Each method gives nothing if the frame is malformed, or of a kind that needs no mending.
struct Copier<'a> {
    rest: &'a [u8],
    output: &'a mut Vec<u8>,
}

impl<'a> Copier<'a> {
    fn frame(&mut self, kind: u8) -> Option<()> {
        self.copy(3)?;
        match kind {
            METHOD if self.rest.get(4..8)? == DELIVER => self.sized(Self::deliver)?,
            CONTENT_HEADER => self.sized(Self::properties)?,
            _ => return None,
        }
        self.copy(1).map(drop)
    }

    fn deliver(&mut self) -> Option<()> {
        self.copy(DELIVER.len())?;
        // The consumer's tag; the delivery's tag and a flag; the exchange; the routing key.
        self.text()?;
        self.copy(9)?;
        self.text()?;
        self.text()
    }

    fn properties(&mut self) -> Option<()> {
        // The class, a weight and the size of the body come before the flags.
        let flags = u16::from_be_bytes(*self.copy(14)?.last_chunk()?);
        for (_, property) in PROPERTIES.iter().enumerate().filter(|(place, _)| flags & (0x8000 >> place) != 0) {
            match property {
                Property::Text => self.text()?,
                Property::Table => self.nest(true, 0)?,
                Property::Bytes(count) => _ = self.copy(*count)?,
            }
        }
        Some(())
    }

    /// A table if it `has_names`, and else an array.
    fn nest(&mut self, has_names: bool, depth: usize) -> Option<()> {
        self.sized(|inside| {
            while !inside.rest.is_empty() {
                if has_names {
                    inside.name()?;
                }
                inside.value(depth + 1)?;
            }
            Some(())
        })
    }

    fn value(&mut self, depth: usize) -> Option<()> {
        let kind = self.take(1)?[0];
        if depth > DEEPEST && matches!(kind, b'F' | b'A') {
            self.output.push(b'V');
            return self.take_sized().map(drop);
        }
        self.output.push(kind);
        let count = match kind {
            b'F' | b'A' => return self.nest(kind == b'F', depth),
            b'S' | b'x' => 4 + u32::from_be_bytes(*self.rest.first_chunk()?) as usize,
            b'V' => 0,
            b't' | b'b' | b'B' => 1,
            b's' | b'U' | b'u' => 2,
            b'I' | b'i' | b'f' => 4,
            b'D' => 5,
            b'L' | b'l' | b'd' | b'T' => 8,
            _ => return None,
        };
        self.copy(count).map(drop)
    }

    /// Different bytes stay different, since they may be a message's id or its key.
    fn text(&mut self) -> Option<()> {
        let bytes = self.take_short()?;
        if str::from_utf8(bytes).is_ok() {
            return self.put_short(bytes);
        }
        let mut text = String::new();
        for chunk in bytes.utf8_chunks() {
            text.push_str(&chunk.valid().replace('%', "%25"));
            chunk.invalid().iter().for_each(|byte| _ = write!(text, "%{byte:02X}"));
        }
        self.put_short(text.as_bytes()).or_else(|| self.put_short(hex::encode(Sha256::digest(bytes)).as_bytes()))
    }

    /// It keeps its length, or many of them could take a frame past its limit.
    fn name(&mut self) -> Option<()> {
        let bytes = self.take_short()?;
        self.output.push(u8::try_from(bytes.len()).ok()?);
        for chunk in bytes.utf8_chunks() {
            self.output.extend(chunk.valid().bytes().chain(chunk.invalid().iter().map(|_| b'?')));
        }
        Some(())
    }

    /// Has `content` copy what a length stands before, and writes the length that it has then.
    fn sized(&mut self, content: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let inside = self.take_sized()?;
        let (after, start) = (std::mem::replace(&mut self.rest, inside), self.output.len() + 4);
        self.output.extend([0; 4]);
        content(self)?;
        self.copy(self.rest.len())?;
        let length = u32::try_from(self.output.len() - start).ok()?;
        self.output[start - 4..start].copy_from_slice(&length.to_be_bytes());
        self.rest = after;
        Some(())
    }

    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    fn take_short(&mut self) -> Option<&'a [u8]> {
        let length = self.take(1)?[0];
        self.take(length.into())
    }

    fn take_sized(&mut self) -> Option<&'a [u8]> {
        let length = u32::from_be_bytes(*self.take(4)?.first_chunk()?);
        self.take(length as usize)
    }

    fn copy(&mut self, count: usize) -> Option<&'a [u8]> {
        self.take(count).inspect(|bytes| self.output.extend_from_slice(bytes))
    }

    fn put_short(&mut self, bytes: &[u8]) -> Option<()> {
        self.output.push(u8::try_from(bytes.len()).ok()?);
        self.output.extend_from_slice(bytes);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sized(bytes: &[u8]) -> Vec<u8> {
        [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
    }

    /// A message with one header, whose value lies inside `depth` arrays.
    fn message(id: &[u8], name: &[u8], value: &[u8], depth: usize) -> Vec<u8> {
        let short = |bytes: &[u8]| [&[bytes.len() as u8], bytes].concat();
        let frame = |kind, payload: &[u8]| [&[kind, 0, 1], &sized(payload)[..], &[0xce]].concat();
        let value = (0..depth).fold(value.to_vec(), |inner, _| [b"A", &sized(&inner)[..]].concat());
        let deliver = [&DELIVER[..], &short(b"tag"), &[7; 9], &short(b""), &short(id)].concat();
        let table = sized(&[short(name), value].concat());
        let properties = [&[0; 12][..], &0x3080_u16.to_be_bytes(), &table, &[2], &short(id)].concat();
        [frame(METHOD, &deliver), frame(CONTENT_HEADER, &properties), frame(CONTENT_BODY, b"\xff")].concat()
    }

    fn mended(input: &[u8], piece: usize) -> Vec<u8> {
        let (mut unread, mut output) = (Vec::new(), Vec::new());
        for piece in input.chunks(piece) {
            unread.extend_from_slice(piece);
            let used = mend(&unread, &mut output).unwrap();
            unread.drain(..used);
        }
        output
    }

    #[test]
    fn only_what_the_library_cannot_read_is_changed_wherever_the_stream_is_cut() {
        let (sound, long) = (message("é%".as_bytes(), b"n", b"S\0\0\0\x01\xff", DEEPEST), [0xff; 100]);
        for (sent, wanted) in [
            (sound.clone(), sound),
            (message(b"a%\xff", b"caf\xe9", b"t\x01", 0), message(b"a%25%FF", b"caf?", b"t\x01", 0)),
            (message(&long, b"n", b"V", 0), message(hex::encode(Sha256::digest(long)).as_bytes(), b"n", b"V", 0)),
            (message(b"a", b"n", b"t\x01", 1_000), message(b"a", b"n", b"V", DEEPEST)),
        ] {
            for piece in [1, 10, sent.len()] {
                assert_eq!(mended(&sent, piece), wanted);
            }
        }
        assert_eq!(mended(b"HTTP/1.1 400", 12), b"HTTP/1.1 400");
    }

    #[test]
    fn a_frame_past_the_limit_is_refused_by_its_head() {
        assert!(mend(&[CONTENT_BODY, 0, 1, 0xff, 0xff, 0xff, 0], &mut Vec::new()).is_err());
    }
}
