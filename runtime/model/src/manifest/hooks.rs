//! The `[hooks.NAME]` sections.

mod verify;

use std::{fmt, marker::PhantomData};

use http::HeaderName;
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, Unexpected, Visitor, value::MapAccessDeserializer},
};
use toml::Spanned;

use self::verify::VerifyTable;
use super::{fault::Fault, triggers::Targets};
use crate::{
    hook::{DeliveryId, Handshake, Hook, Source, Verify},
    name::Name,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HookSection {
    /// How callers are checked: a table, or `"none"` to accept anyone. Required.
    verify: Option<Spanned<NoneOr<VerifyTable>>>,
    /// The worker's queue that gets each request. Default: the only one.
    queue: Option<Spanned<Name>>,
    /// In place of `queue`: the guest answers the caller. Default: `false`.
    #[serde(default)]
    reply: bool,
    /// `cloudevents` or `event-grid`, to answer that sender's validation.
    handshake: Option<Handshake>,
    /// What repeats are known by, or `"none"` to keep every request. Default: the scheme's.
    delivery_id: Option<Spanned<NoneOr<SourceTable>>>,
    /// Where the job's key is.
    key: Option<Spanned<NoneOr<SourceTable>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SourceTable {
    /// A header that holds the value.
    header: Option<Spanned<String>>,
    /// In place of `header`: a JSON pointer into the body.
    pointer: Option<Spanned<String>>,
}

pub(super) fn check(name: &Name, section: Spanned<HookSection>, targets: &Targets<'_>) -> Result<Hook, Fault> {
    let (span, section, what) = (section.span(), section.into_inner(), format!("hook \"{name}\""));
    let verify = match section.verify.map(|verify| (verify.span(), verify.into_inner().0)) {
        Some((span, Some(table))) => table.check(span)?,
        Some((_, None)) => Verify::None,
        None => {
            let cause = format!("{what} does not say how its callers are checked");
            let help = "add a line like verify = { scheme = \"github\", secret = \"NAME\" }; \
                        or, to accept any caller: verify = \"none\"";
            return Err(Fault::new(cause, span, help));
        }
    };
    let queue = match (section.reply, section.queue) {
        (false, queue) => Some(targets.queue(&what, queue, span)?),
        (true, None) => None,
        (true, Some(queue)) => {
            let help = "remove `queue`, and have the handler enqueue; or remove `reply`";
            return Err(Fault::new(format!("{what} both replies and feeds a queue"), queue.span(), help));
        }
    };
    if let (true, Some(for_jobs)) = (section.reply, section.key.as_ref().or(section.delivery_id.as_ref())) {
        let cause = format!("{what} replies, so it makes no job that this could apply to");
        return Err(Fault::new(cause, for_jobs.span(), "remove this line, or `reply`"));
    }
    let delivery_id = match section.delivery_id {
        Some(given) => source(given)?.map_or(DeliveryId::None, DeliveryId::From),
        None => DeliveryId::OfScheme,
    };
    let key = section.key.map(source).transpose()?.flatten();
    Ok(Hook { verify, queue, handshake: section.handshake, delivery_id, key })
}

fn source(given: Spanned<NoneOr<SourceTable>>) -> Result<Option<Source>, Fault> {
    let span = given.span();
    let read = |table: SourceTable| match (table.header, table.pointer) {
        (Some(header), None) => header_name(&header).map(Source::Header),
        (None, Some(pointer)) => match crate::hook::pointer_steps(pointer.get_ref()) {
            Some(steps) => Ok(Source::Pointer(steps)),
            None => {
                let help = "put a slash before each step, like \"/repository/id\"";
                Err(Fault::new("this is not a JSON pointer", pointer.span(), help))
            }
        },
        _ => {
            let help = "write one of { header = \"X-Shop\" } and { pointer = \"/repository/id\" }";
            Err(Fault::new("this needs either `header` or `pointer`", span, help))
        }
    };
    given.into_inner().0.map(read).transpose()
}

fn header_name(text: &Spanned<String>) -> Result<HeaderName, Fault> {
    let fault = |_| Fault::new("this is not a header's name", text.span(), "use letters, digits and `-`");
    text.get_ref().parse().map_err(fault)
}

/// A table, or the word `none`. An untagged enum would lose the place and the words of an error.
struct NoneOr<T>(Option<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for NoneOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = Option<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(
                    "\"none\", or a table like { scheme = \"github\", secret = \"NAME\" } for `verify` \
                     and { pointer = \"/id\" } for `key` and `delivery_id`",
                )
            }

            fn visit_str<E: de::Error>(self, word: &str) -> Result<Option<T>, E> {
                if word == "none" { Ok(None) } else { Err(E::invalid_value(Unexpected::Str(word), &self)) }
            }

            fn visit_map<M: MapAccess<'de>>(self, table: M) -> Result<Option<T>, M::Error> {
                T::deserialize(MapAccessDeserializer::new(table)).map(Some)
            }
        }

        deserializer.deserialize_any(Either(PhantomData)).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BadInput, manifest::Manifest};

    fn hook(lines: &str) -> Result<Hook, BadInput> {
        Ok(Manifest::parse(&format!("name = 'a'\n[hooks.h]\n{lines}\n"), None)?.hooks["h"].clone())
    }

    #[test]
    fn a_hook_names_every_secret_that_it_needs() {
        let hook = hook("verify = { scheme = 'meta', secret = ['NEW', 'OLD'], verify_token = 'TOKEN' }").unwrap();
        assert_eq!(Vec::from_iter(hook.secrets().map(|name| &**name)), ["NEW", "OLD", "TOKEN"]);
    }

    #[test]
    fn a_pointer_is_unescaped_once() {
        let key = hook("verify = 'none'\nkey = { pointer = '/a~1b/~01' }").unwrap().key;
        assert_eq!(key, Some(Source::Pointer(vec!["a/b".into(), "~1".into()])));
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (lines, words) in [
            ("verify = 'github'", "scheme = \"github\""),
            ("verify = { scheme = 'gihtub', secret = 'S' }", "did you mean `github`"),
            ("verify = { scheme = 'github', secrte = 'S' }", "did you mean `secret`"),
            ("verify = { scheme = 'github' }", "needs `secret`"),
            ("verify = { scheme = 'github', secret = ['A', 'B', 'C'] }", "one secret, or two"),
            ("verify = { scheme = 'github', secret = '{{secrets.S}}' }", "not a secret's name"),
            ("verify = { scheme = 'github', secret = 'S', tolerance = '1m' }", "takes no `tolerance`"),
            ("verify = { scheme = 'meta', secret = 'S' }", "needs `verify_token`"),
            ("verify = { scheme = 'hmac', secret = 'S', header = 'a b' }", "not a header's name"),
            ("verify = { scheme = 'hmac', secret = 'S', header = 'a', timestamp = 't', signs = '{body}' }", "time"),
            ("verify = { scheme = 'token', secret = 'S', header = 'a', query = 'b' }", "one place"),
            ("verify = { scheme = 'jwt', jwks = 'https://a.test', issuer = 'i' }", "needs `audience`"),
            ("verify = { scheme = 'jwt', jwks = 'http://a.test', issuer = 'i', audience = 'a' }", "https"),
            ("key = { pointer = 'id' }\nverify = 'none'", "not a JSON pointer"),
            ("key = { header = 'a' }\nverify = 'none'\nreply = true", "makes no job"),
        ] {
            let error = hook(lines).unwrap_err().to_string();
            assert!(error.contains(words) && error.contains("wharfie.toml:3:"), "{error}");
        }
    }
}
