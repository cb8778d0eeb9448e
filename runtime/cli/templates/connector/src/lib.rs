//! A connector. It reads a made-up source until you replace `changes_after` and `fetch`.

use std::io::Write;

use serde::Deserialize;
use wharfie_sdk::{
    Context,
    connector::{Binary, Channel, Connector, Entry, Next, Page, Result},
};

const PAGE_SIZE: usize = 100;

#[derive(Deserialize)]
struct Document {
    id: String,
    title: String,
    /// Counts up with every change in the source.
    change: u64,
}

struct Documents;

#[wharfie_sdk::connector]
impl Connector for Documents {
    fn synchronise(ctx: &Context, _: &Channel, page: &Page) -> Result<Next> {
        let documents = changes_after(ctx, page.cursor()?.unwrap_or(0))?;
        for document in &documents {
            page.record(Entry {
                version: Some(document.change.to_string()),
                binaries: vec![Binary { content_type: Some("text/plain".into()), ..Binary::new("text") }],
                ..Entry::new(&document.id, &document.title)
            });
        }
        match documents.last() {
            Some(last) if documents.len() == PAGE_SIZE => Next::more(&last.change),
            Some(last) => Next::caught_up(&last.change),
            None => Ok(Next::done()),
        }
    }

    fn fetch(_: &Context, binary: &Binary, out: &mut dyn Write) -> Result<()> {
        Ok(writeln!(out, "The text of {}", binary.record)?)
    }
}

/// With a real source, this is one call:
/// `ctx.upstream("source").get("/changes").query("after", change).send()?.error_for_status()?.json()?`
fn changes_after(ctx: &Context, change: u64) -> Result<Vec<Document>> {
    let document = |change| Document { id: format!("doc-{change}"), title: format!("Document {change}"), change };
    Ok((change + 1..=ctx.config("documents")?).take(PAGE_SIZE).map(document).collect())
}

#[cfg(test)]
mod tests {
    use wharfie_sdk::testing::TestConnector;

    use super::*;

    #[test]
    fn each_document_is_read_once_and_has_its_text() {
        let (mut connector, channel) = (TestConnector::<Documents>::new(), Channel::default());
        connector.set_config("documents", &250);
        assert_eq!(connector.synchronise(&channel).unwrap().records().len(), 250);

        connector.set_config("documents", &251);
        let found = connector.synchronise(&channel).unwrap();
        assert_eq!(found.items.len(), 1);
        assert_eq!(connector.fetch(found.records()[0], "text").unwrap().bytes, b"The text of doc-251\n");
    }
}
