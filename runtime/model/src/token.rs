//! Tokens, and what each may do.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    BadInput,
    name::{Name, covers},
    quoted,
    time::Time,
};

/// What every token that Wharfie makes starts with. The hex of 32 random bytes follows.
pub const PREFIX: &str = "wharfie_";
const DIGITS: usize = 64;
/// How many tokens a namespace may have.
pub const MOST_TOKENS: usize = 1_000;
/// How many entries each of a token's lists of names may have.
pub const MOST_PATTERNS: usize = 100;

/// Whether `text` has the form of a token that Wharfie makes.
pub fn is_well_formed(text: &[u8]) -> bool {
    text.strip_prefix(PREFIX.as_bytes()).is_some_and(|it| it.len() == DIGITS && it.iter().all(u8::is_ascii_hexdigit))
}

/// Whether something of that form stands anywhere in `text`.
pub fn appears_in(text: &[u8]) -> bool {
    text.windows(PREFIX.len() + DIGITS).any(is_well_formed)
}

/// What is stored about a token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TokenDefinition {
    /// The SHA-256 of the token, in hex.
    pub digest: String,
    /// What it may do.
    pub grant: Grant,
    /// When it was made.
    pub created_at: Time,
    /// By whom, as the audit log names them.
    pub created_by: String,
}

/// A kind of thing that a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = TokenAction)]
pub enum Action {
    /// See jobs, state, logs and definitions.
    Read,
    /// Add jobs and send signals.
    Enqueue,
    /// Lease jobs and answer for them.
    Consume,
    /// Change workers, their overrides and connections, and queues' policies.
    Deploy,
    /// All of those, and everything else within the namespace.
    Admin,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Enqueue => "enqueue",
            Self::Consume => "consume",
            Self::Deploy => "deploy",
            Self::Admin => "admin",
        })
    }
}

/// A kind of thing whose names a token can be limited to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Noun {
    /// Queues, and with them their jobs.
    Queue,
    /// Workers, and with them their state and connections.
    Worker,
    /// Secrets.
    Secret,
}

impl Noun {
    const ALL: [Self; 3] = [Self::Queue, Self::Worker, Self::Secret];
}

impl fmt::Display for Noun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Queue => "queue",
            Self::Worker => "worker",
            Self::Secret => "secret",
        })
    }
}

/// A name, or the start of one followed by `*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(as = NamePattern, examples("invoices", "billing-*"))]
pub struct Pattern(String);

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl TryFrom<String> for Pattern {
    type Error = BadInput;

    fn try_from(text: String) -> Result<Self, BadInput> {
        if text == "*" || text.strip_suffix('*').unwrap_or(&text).parse::<Name>().is_ok() {
            return Ok(Self(text));
        }
        let text = quoted(&text);
        Err(BadInput::Invalid(format!("{text} is not a name, nor the start of one with `*` after it, like billing-*")))
    }
}

/// What a token may do, to which things, and until when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Grant {
    /// What it may do.
    pub actions: BTreeSet<Action>,
    /// The queues that it reaches; null for all.
    pub queues: Option<BTreeSet<Pattern>>,
    /// The workers that it reaches; null for all.
    pub workers: Option<BTreeSet<Pattern>>,
    /// The secrets that it reaches; null for all.
    pub secrets: Option<BTreeSet<Pattern>>,
    /// When it stops working; null for never.
    pub expires_at: Option<Time>,
}

impl Grant {
    /// Everything, for ever.
    pub fn unlimited() -> Self {
        Self { actions: [Action::Admin].into(), queues: None, workers: None, secrets: None, expires_at: None }
    }

    /// Whether it has `action`, by itself or as a part of `admin`.
    pub fn allows(&self, action: Action) -> bool {
        self.actions.contains(&action) || self.actions.contains(&Action::Admin)
    }

    /// Whether it reaches the thing of this name.
    pub fn reaches(&self, noun: Noun, name: &str) -> bool {
        self.names(noun).is_none_or(|patterns| patterns.iter().any(|pattern| covers(&pattern.0, name)))
    }

    /// Whether it has any list of names.
    pub fn is_limited(&self) -> bool {
        Noun::ALL.into_iter().any(|noun| self.names(noun).is_some())
    }

    /// Whether its time is up.
    pub fn has_expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|expiry| expiry <= now)
    }

    /// Refuses one that is of no use from `now` on, or past a limit.
    pub fn check(&self, now: Time) -> Result<(), BadInput> {
        let is_long = |noun: &Noun| self.names(*noun).is_some_and(|patterns| patterns.len() > MOST_PATTERNS);
        let fault = if self.actions.is_empty() {
            "`actions` is empty; give some of read, enqueue, consume, deploy and admin".into()
        } else if self.has_expired(now) {
            format!("the token would have expired already, since it is now {now}; give a later time")
        } else if let Some(noun) = Noun::ALL.into_iter().find(is_long) {
            format!("`{noun}s` has more than {MOST_PATTERNS} entries; cover several with one like billing-*")
        } else {
            return Ok(());
        };
        Err(BadInput::Invalid(fault))
    }

    /// The first thing that `other` may do or reach and this one may not, in words.
    pub fn lacks(&self, other: &Self) -> Option<String> {
        let action = other.actions.iter().find(|action| !self.allows(**action));
        let name = |noun| match other.names(noun) {
            None => (!self.reaches(noun, "*")).then(|| format!("every {noun}")),
            Some(patterns) => {
                patterns.iter().find(|it| !self.reaches(noun, &it.0)).map(|it| format!("{noun} \"{}\"", it.0))
            }
        };
        action.map(|action| format!("the action `{action}`")).or_else(|| Noun::ALL.into_iter().find_map(name))
    }

    fn names(&self, noun: Noun) -> Option<&BTreeSet<Pattern>> {
        match noun {
            Noun::Queue => self.queues.as_ref(),
            Noun::Worker => self.workers.as_ref(),
            Noun::Secret => self.secrets.as_ref(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_queues(patterns: &[&str]) -> Grant {
        let patterns = patterns.iter().map(|text| Pattern::try_from(text.to_string()).unwrap());
        Grant { queues: Some(patterns.collect()), ..Grant::unlimited() }
    }

    #[test]
    fn a_pattern_covers_narrower_ones_and_no_wider_one() {
        let own = of_queues(&["mail", "eu-*"]);
        assert_eq!(own.lacks(&of_queues(&["mail", "eu-", "eu-*", "eu-west-*"])), None);
        for wider in ["mail*", "mails", "eu*", "*"] {
            assert_eq!(own.lacks(&of_queues(&[wider])), Some(format!("queue \"{wider}\"")));
        }
        assert_eq!(own.lacks(&Grant::unlimited()), Some("every queue".into()));
        assert_eq!(of_queues(&["*"]).lacks(&Grant::unlimited()), None);
    }

    #[test]
    fn a_star_stands_only_at_the_end() {
        for text in ["", "*a", "a*b", "a**", "a b"] {
            assert!(Pattern::try_from(text.to_owned()).is_err(), "{text:?}");
        }
    }
}
