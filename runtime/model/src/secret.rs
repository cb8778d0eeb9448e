//! Secrets, and the texts of a manifest that they are filled into.

use std::{collections::BTreeMap, fmt, str::FromStr};

pub use secrecy::{ExposeSecret, SecretString as Secret};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{BadInput, destination::Destination, limits, name::Name, quoted, text::without_bom, time::serde_as_text};

/// A namespace's secrets at one moment.
pub type SecretValues = BTreeMap<Name, Secret>;

/// A secret that a manifest names, and that this node does not have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "secret \"{0}\" is not set; set it with `wharfie secrets set {0}`, \
     or a connection's own with `wharfie connections secrets set CONNECTION {0}`"
)]
pub struct MissingSecret(pub Name);

/// The value of one of `secrets`.
pub fn value_of<'s>(name: &Name, secrets: &'s SecretValues) -> Result<&'s str, MissingSecret> {
    secrets.get(name).map(ExposeSecret::expose_secret).ok_or_else(|| MissingSecret(name.clone()))
}

/// The most bytes that a source of a secret holds: the value, a byte order mark and a line ending.
pub const SOURCE_BYTES: usize = limits::SECRET_BYTES + "\u{feff}\r\n".len();

/// The secret in a file, a variable or a request. What editors and `echo` add is not part of it.
pub fn read(source: &[u8]) -> Result<Secret, BadInput> {
    let source = without_bom(source);
    let value = source.strip_suffix(b"\r\n").or(source.strip_suffix(b"\n")).unwrap_or(source);
    if value.len() > limits::SECRET_BYTES {
        let limit = limits::show_bytes(limits::SECRET_BYTES);
        return Err(BadInput::TooLarge(format!(
            "the value is past the limit of {limit} for a secret; check what it was read from"
        )));
    }
    match str::from_utf8(value) {
        Ok("") => Err(BadInput::Invalid("the value is empty; check what it was read from".into())),
        Ok(text) if !text.contains('\0') => Ok(text.into()),
        _ => Err(BadInput::Invalid("the value is not UTF-8 text; save it as UTF-8, or binary data as base64".into())),
    }
}

/// Text from a manifest with places for secrets, like `Bearer {{secrets.TOKEN}}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Piece {
    Text(String),
    Secret(Name),
}

impl Template {
    /// The secrets that it names.
    pub fn secrets(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().filter_map(|piece| if let Piece::Secret(name) = piece { Some(name) } else { None })
    }

    /// Its text, if it names no secret.
    pub fn as_plain(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// Its text as a database's URL, less any password that is written out in it.
    pub fn without_password(&self) -> String {
        let hidden = |password: &str| match password.parse::<Self>().as_ref().map(|template| &template.0[..]) {
            Ok([Piece::Secret(_)]) => password.to_owned(),
            _ => "***".to_owned(),
        };
        let mut text = self.to_string();
        if let Some((base, query)) = text.split_once('?') {
            let pairs = query.split('&').map(|pair| match pair.strip_prefix("password=") {
                Some(password) => format!("password={}", hidden(password)),
                None => pair.to_owned(),
            });
            text = format!("{base}?{}", Vec::from_iter(pairs).join("&"));
        }
        // The last `@`, since a password may hold characters that should have been escaped. A usable HTTP
        // URL has no password, and may have an `@` in its path.
        if Destination::parse(&text).is_err()
            && let Some((scheme, rest)) = text.split_once("://")
            && let Some((login, place)) = rest.rsplit_once('@')
            && let Some((user, password)) = login.split_once(':')
        {
            text = format!("{scheme}://{user}:{}@{place}", hidden(password));
        }
        text
    }

    /// Fills in the secrets in one pass, so a value that looks like a place stays as it is.
    pub fn fill(&self, secrets: &SecretValues) -> Result<Secret, MissingSecret> {
        let pieces = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => Ok(text.as_str()),
            Piece::Secret(name) => value_of(name, secrets),
        });
        Ok(pieces.collect::<Result<String, _>>()?.into())
    }
}

impl FromStr for Template {
    type Err = BadInput;

    fn from_str(mut rest: &str) -> Result<Self, BadInput> {
        let mut pieces = Vec::new();
        while let Some((text, opened)) = rest.split_once("{{") {
            let place = opened.split_once("}}");
            let name = place.and_then(|(inside, _)| inside.trim().strip_prefix("secrets."));
            let (Some((_, after)), Some(name)) = (place, name) else {
                let found = quoted(&rest[text.len()..]);
                return Err(BadInput::Invalid(format!("{found} names no secret; write it like {{{{secrets.NAME}}}}")));
            };
            pieces.extend((!text.is_empty()).then(|| Piece::Text(text.to_owned())));
            pieces.push(Piece::Secret(name.parse()?));
            rest = after;
        }
        pieces.extend((!rest.is_empty()).then(|| Piece::Text(rest.to_owned())));
        Ok(Self(pieces))
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| match piece {
            Piece::Text(text) => f.write_str(text),
            Piece::Secret(name) => write!(f, "{{{{secrets.{name}}}}}"),
        })
    }
}

serde_as_text!(Template, "text in quotes, like \"Bearer {{secrets.TOKEN}}\"");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_byte_order_mark_and_one_line_ending_are_dropped() {
        for (source, value) in [("\u{feff}a\r\n", "a"), ("a\n", "a"), (" a \n\n", " a \n"), ("a\r\nb", "a\r\nb")] {
            assert_eq!(read(source.as_bytes()).unwrap().expose_secret(), value);
        }
        for source in [&b""[..], b"\r\n", b"\xff\xfea\0", b"a\0b\0"] {
            assert!(read(source).is_err(), "{source:?}");
        }
    }

    #[test]
    fn a_password_is_shown_only_if_it_is_a_place() {
        let shown = |text: &str| text.parse::<Template>().unwrap().without_password();
        assert_eq!(shown("postgres://me:p@s/s@db:5432/a"), "postgres://me:***@db:5432/a");
        assert_eq!(shown("postgres://db/a?user=me&password=x"), "postgres://db/a?user=me&password=***");
        for text in ["postgres://me:{{secrets.P}}@db/a", "postgres://me@db:5432/a", "{{secrets.URL}}"] {
            assert_eq!(shown(text), text);
        }
        assert_eq!(shown("https://a.example:8443/users/@me"), "https://a.example:8443/users/@me");
    }

    #[test]
    fn a_value_that_looks_like_a_place_is_not_filled_again() {
        let secrets = [("A", "{{secrets.B}}"), ("B", "b")].map(|(name, value)| (name.parse().unwrap(), value.into()));
        let template: Template = "<{{ secrets.A }}{{secrets.B}}>".parse().unwrap();
        assert_eq!(template.fill(&secrets.into()).unwrap().expose_secret(), "<{{secrets.B}}b>");
    }

    #[test]
    fn a_mistyped_place_is_refused_and_not_sent_as_text() {
        for text in ["{{secret.A}}", "{{secrets.A}", "{{secrets.}}", "{{A}}"] {
            assert!(text.parse::<Template>().is_err(), "{text}");
        }
    }
}
