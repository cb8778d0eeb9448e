//! An issue, as GitHub gives it and as a record.

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use wharfie_sdk::connector::{Binary, Entry, Page, Property, Timestamp};

const MARKDOWN: &str = "text/markdown; charset=utf-8";

/// Only what paging needs is read at once, so that one odd issue does not fail its page.
#[derive(Deserialize)]
pub struct Issue {
    pub number: u64,
    pub updated_at: Timestamp,
    #[serde(flatten)]
    rest: Value,
}

#[derive(Deserialize)]
struct Details {
    title: String,
    state: Option<String>,
    html_url: Option<String>,
    created_at: Option<Timestamp>,
    /// None if the account has been deleted.
    user: Option<User>,
    #[serde(default)]
    labels: Vec<Label>,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

impl Issue {
    /// Tells issues apart, and two versions of one from the same second. It is stored, so every build must agree on it.
    pub fn fingerprint(&self) -> u64 {
        let content = json!([self.number, self.rest["title"], self.rest["body"], self.rest["state"]]);
        Sha256::digest(content.to_string())[..8].iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
    }

    pub fn version(&self) -> String {
        format!("{}/{:016x}", self.updated_at, self.fingerprint())
    }

    pub fn is_older_than(&self, version: &str) -> bool {
        version.split('/').next().and_then(|time| time.parse().ok()) > Some(self.updated_at)
    }

    pub fn text(&self) -> String {
        let [title, body] = ["title", "body"].map(|field| self.rest[field].as_str().unwrap_or_default());
        format!("# {title}\n\n{body}")
    }

    pub fn add_to(&self, page: &Page, repository: &str) {
        // GitHub lists pull requests among the issues.
        if !self.rest["pull_request"].is_null() {
            return;
        }
        let id = format!("{repository}#{}", self.number);
        match Details::deserialize(&self.rest) {
            Ok(details) => page.record(self.record(id, details)),
            Err(error) => page.reject(id, error),
        }
    }

    fn record(&self, id: String, Details { title, state, html_url, created_at, user, labels }: Details) -> Entry {
        let (author, size) = (user.map(|user| user.login), Some(self.text().len() as u64));
        let labels = labels.into_iter().map(|label| Property::new("label", label.name));
        let (name, content_type) = (Some(format!("{}.md", self.number)), Some(MARKDOWN.to_owned()));
        Entry {
            version: Some(self.version()),
            location: html_url,
            created_at,
            created_by: author.clone(),
            author,
            modified_at: Some(self.updated_at),
            metadata: state.map(|state| Property::new("state", state)).into_iter().chain(labels).collect(),
            binaries: vec![Binary { name, content_type: content_type.clone(), size, ..Binary::new("text") }],
            content_type,
            size,
            ..Entry::new(id, title)
        }
    }
}
