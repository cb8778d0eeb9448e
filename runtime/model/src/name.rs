//! Names that users choose, and the scope that they give to stored data.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{BadInput, limits::NAME_BYTES, quoted};

/// The name of a namespace, worker, queue, hook or connection. It is safe in a path or a header.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String, pattern = "^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$")]
pub struct Name(Arc<str>);

impl Name {
    /// The name of the operator's own namespace.
    pub const DEFAULT: &str = "default";

    /// The namespace that applies when none is named.
    pub fn default_namespace() -> Self {
        Self(Self::DEFAULT.into())
    }

    /// Whether this names that namespace.
    pub fn is_default(&self) -> bool {
        *self.0 == *Self::DEFAULT
    }
}

impl FromStr for Name {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        if (1..=NAME_BYTES).contains(&text.len()) && text.bytes().all(allowed) && !text.starts_with(['-', '.']) {
            return Ok(Self(text.into()));
        }
        Err(BadInput::Invalid(format!(
            "{} is not a valid name; use 1 to {NAME_BYTES} ASCII letters, digits, `_`, `-` or `.`, \
             and do not start with `-` or `.`",
            quoted(text)
        )))
    }
}

impl TryFrom<String> for Name {
    type Error = BadInput;

    fn try_from(text: String) -> Result<Self, BadInput> {
        text.parse()
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Whose data something is: one worker's, in one namespace, for one connection or for none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope {
    /// The tenant.
    pub namespace: Name,
    /// The worker.
    pub worker: Name,
    /// The configured use of the worker, if the job runs as one.
    pub connection: Option<Name>,
}

impl Scope {
    /// Where a `part` of the server, such as a bridge or the audit log, keeps its state. No guest or caller can name it.
    pub fn of_server(namespace: Name, part: &str) -> Self {
        Self { namespace, worker: Name(format!(".{part}").into()), connection: None }
    }

    /// Where the engine keeps what it knows of one `subject` of a worker's, such as its schedules.
    /// No guest or caller can name it.
    pub fn reserved(namespace: Name, worker: Name, subject: &str) -> Self {
        Self { namespace, worker, connection: Some(Name(format!(".{subject}").into())) }
    }

    /// Whether it is a bridge's or the engine's, and not a worker's own.
    pub fn is_reserved(&self) -> bool {
        self.worker.starts_with('.') || self.connection.as_ref().is_some_and(|name| name.starts_with('.'))
    }
}

/// Whether `pattern`, in which a `*` at the end stands for any text, matches `text`. If that is a pattern
/// too: whether it matches all that that does.
pub(crate) fn covers(pattern: &str, text: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == text, |start| text.starts_with(start))
}

/// Picks the one of `known` that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed[..typed.floor_char_boundary(NAME_BYTES)].to_lowercase();
    known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_could_escape_a_path_or_pass_for_a_flag_are_refused() {
        for text in ["", "..", "a/b", "a@b", "-x", "a b", "é", &"x".repeat(129)] {
            assert!(text.parse::<Name>().is_err(), "{text:?}");
        }
        for text in ["a", "_a", "Send_mail.v2-eu", &"x".repeat(128)] {
            assert!(text.parse::<Name>().is_ok(), "{text:?}");
        }
    }

    #[test]
    fn only_a_close_name_is_suggested() {
        assert_eq!(nearest("Helo", ["mail", "hello", "help-desk"]), Some("hello"));
        assert_eq!(nearest("invoices", ["mail", "hello"]), None);
    }
}
