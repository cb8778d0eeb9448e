//! Reading definitions, and the components and manifests that they name.

use bytes::Bytes;
use wharfie_model::definition::{Document, Kind, Revision};

use crate::{
    Result, Store, StoreError,
    rows::name,
    sql::{Statement, only},
};

impl Store {
    /// The revision of the definitions.
    pub async fn revision(&self) -> Result<Revision> {
        Ok(Revision(only(self.backend.fetch(Statement::new("SELECT revision FROM installation")).await?)?.next()?))
    }

    /// The documents that were written after revision `known`, and the revision that they make.
    pub async fn documents_since(&self, known: Revision) -> Result<(Revision, Vec<Document>)> {
        let sql = "SELECT revision, kind, namespace, name, body FROM documents WHERE revision > $1";
        let (mut revision, mut documents) = (known, Vec::new());
        for row in self.backend.fetch(Statement::new(sql).bind(known.0)).await? {
            revision = revision.max(Revision(row.next()?));
            // During an upgrade, a newer node may write kinds that this one has no use for.
            if let Some(&kind) = Kind::ALL.get(row.next_number::<usize>()?) {
                documents.push(Document {
                    kind,
                    namespace: name(row.next()?)?,
                    name: name(row.next()?)?,
                    body: row.next()?,
                });
            }
        }
        Ok((revision, documents))
    }

    /// How many parts are stored of the component or manifest with this SHA-256.
    pub async fn artifact_parts(&self, digest: &str) -> Result<usize> {
        only(
            self.backend.fetch(Statement::new("SELECT count(*) FROM artifacts WHERE digest = $1").bind(digest)).await?,
        )?
        .next_number()
    }

    /// The component or manifest with this SHA-256.
    pub async fn artifact(&self, digest: &str) -> Result<Bytes> {
        let statement = Statement::new("SELECT bytes FROM artifacts WHERE digest = $1 ORDER BY part").bind(digest);
        let rows = self.backend.fetch(statement).await?;
        if rows.is_empty() {
            return Err(StoreError::malformed(format!("artifact {digest} is missing")));
        }
        let mut whole = Vec::new();
        for row in rows {
            whole.extend_from_slice(row.next()?);
        }
        Ok(whole.into())
    }
}
