//! Makes a batch's member of each item. Payloads are copied as they were written.

use std::{collections::BTreeMap, num::NonZeroU32};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;
use wharfie_model::{
    job::Headers,
    limits::{PAYLOAD_BYTES, check_size},
    name::Name,
    time::{Period, Time},
};

use crate::commands::enqueue::options::Options;

/// Declares the struct together with the list of its fields' names.
macro_rules! member {
    ($($field:ident: $type:ty),+ $(,)?) => {
        const FIELDS: &[&str] = &["payload", $(stringify!($field)),+];

        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Member<'a> {
            #[serde(borrow)]
            payload: &'a RawValue,
            $($field: Option<$type>),+
        }
    };
}

member! {
    delay: Period, at: Time, priority: i16, ttl: Period, attempts: NonZeroU32, key: String, unique: String,
    replace: bool, connection: Name, tag: String, tags: Vec<String>, headers: Headers,
}

impl<'a> Member<'a> {
    fn parse(item: &'a str) -> Result<Self> {
        ensure!(item.starts_with('{'), "with --members, each item is an object like {{\"payload\": …}}");
        serde_json::from_str(item).map_err(|error| {
            // Tracking the path allocates for every key, so it is done only on a second reading.
            let tracked = serde_path_to_error::deserialize::<_, Self>(&mut serde_json::Deserializer::from_str(item));
            let whole = error.to_string();
            let cause = whole.rsplit_once(" at line ").map_or(&*whole, |(cause, _)| cause);
            match tracked.err().map(|tracked| tracked.path().to_string()) {
                Some(field) if field != "." && !cause.starts_with("unknown") => anyhow!("field `{field}`: {cause}"),
                _ => anyhow!("{cause}"),
            }
        })
    }

    /// Its own options, and the `flags` for what it leaves out. Tags and headers add up.
    fn over(self, flags: &Options) -> Options {
        let has_time = self.delay.is_some() || self.at.is_some();
        let mut headers = Vec::from_iter(self.headers.unwrap_or_default());
        let is_unset = |(name, _): &&(String, String)| headers.iter().all(|(own, _)| own != name);
        headers.extend(Vec::from_iter(flags.headers.iter().filter(is_unset).cloned()));
        Options {
            delay: if has_time { self.delay } else { flags.delay },
            at: if has_time { self.at } else { flags.at },
            priority: self.priority.or(flags.priority),
            ttl: self.ttl.or(flags.ttl),
            attempts: self.attempts.or(flags.attempts),
            key: self.key.or_else(|| flags.key.clone()),
            unique: self.unique.or_else(|| flags.unique.clone()),
            connection: self.connection.or_else(|| flags.connection.clone()),
            replace: self.replace.unwrap_or(flags.replace),
            tags: self.tags.into_iter().flatten().chain(self.tag).chain(flags.tags.iter().cloned()).collect(),
            headers,
        }
    }
}

/// Refuses a first item that could be meant as a payload or as a member.
pub fn refuse_if_ambiguous(item: &str) -> Result<()> {
    let fields: BTreeMap<String, IgnoredAny> = serde_json::from_str(item).unwrap_or_default();
    if fields.contains_key("payload") && fields.keys().all(|name| FIELDS.contains(&name.as_str())) {
        bail!(
            "this item could be a payload, or a `payload` with its options; \
             pass --members if it has options, or --payloads to send each item whole"
        );
    }
    Ok(())
}

pub enum Writer<'a> {
    /// Every item is a payload, and follows this same opening.
    Payloads(Vec<u8>),
    /// Every item is a member, over these flags.
    Members(&'a Options),
}

impl<'a> Writer<'a> {
    pub fn new(flags: &'a Options, items_are_members: bool) -> Result<Self> {
        if items_are_members {
            return Ok(Self::Members(flags));
        }
        flags.clone().check().context("cannot use these options")?;
        Ok(Self::Payloads(opening(flags)?))
    }

    /// Adds the member for `item` to `body`, or fails and adds nothing.
    pub fn write(&self, item: &str, body: &mut Vec<u8>) -> Result<()> {
        let own_opening;
        let (opening, payload) = match self {
            Self::Payloads(opening) => (opening, item),
            Self::Members(flags) => {
                let member = Member::parse(item)?;
                let (payload, options) = (member.payload.get(), member.over(flags));
                own_opening = opening(&options)?;
                options.check()?;
                (&own_opening, payload)
            }
        };
        check_size("the payload", payload.len(), PAYLOAD_BYTES)?;
        for part in [opening, payload.as_bytes(), b"},"] {
            body.extend_from_slice(part);
        }
        Ok(())
    }
}

/// A member up to its payload's value.
fn opening(options: &Options) -> Result<Vec<u8>> {
    let mut text = serde_json::to_vec(options)?;
    text.pop();
    if text != b"{" {
        text.push(b',');
    }
    text.extend_from_slice(b"\"payload\":");
    Ok(text)
}
