//! The size of a page, and paging through lists that are sorted by name.

use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use wharfie_model::{BadInput, limits::PAGE_ENTRIES, name::Name, quoted};

/// The most entries that a page holds.
#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = u32, minimum = 1, maximum = 1000, default = 100)]
pub struct Limit(pub usize);

impl Limit {
    /// The first page of `entries`, and its last entry if more follow.
    pub fn cut<T>(self, entries: &[T]) -> (&[T], Option<&T>) {
        let page = &entries[..entries.len().min(self.0)];
        (page, page.last().filter(|_| page.len() < entries.len()))
    }
}

impl Default for Limit {
    fn default() -> Self {
        Self(100)
    }
}

impl TryFrom<String> for Limit {
    type Error = BadInput;

    fn try_from(text: String) -> Result<Self, BadInput> {
        text.parse()
            .ok()
            .filter(|limit| (1..=PAGE_ENTRIES).contains(limit))
            .map(Self)
            .ok_or_else(|| BadInput::Invalid(format!("{} is not a page size; give 1 to {PAGE_ENTRIES}", quoted(&text))))
    }
}

pub fn bad_cursor() -> BadInput {
    BadInput::Invalid("the cursor is malformed; pass the `next` of the previous page unchanged".into())
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ByName {
    #[serde(default)]
    limit: Limit,
    /// The `next` of the previous page.
    cursor: Option<String>,
}

impl ByName {
    /// The page of `sorted` that is asked for, and the cursor of the one after it.
    pub fn page<'a, T>(&self, sorted: &'a [T], name: impl Fn(&T) -> &Name) -> (&'a [T], Option<&'a Name>) {
        let start = self.cursor.as_deref().map_or(0, |after| sorted.partition_point(|entry| **name(entry) <= *after));
        let (page, last) = self.limit.cut(&sorted[start..]);
        (page, last.map(name))
    }
}
