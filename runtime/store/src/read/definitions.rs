//! Reading definitions, and the components and manifests that they name.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use wharfie_model::definition::{Document, Kind, Revision};

use crate::{
    Result, Store, StoreError,
    rows::name,
    sql::{Batch, Statement, only},
};

impl Store {
    /// The revision of the definitions.
    pub async fn revision(&self) -> Result<Revision> {
        Ok(Revision(only(self.backend.fetch(Statement::new("SELECT revision FROM installation")).await?)?.next()?))
    }

    /// The documents that were written after revision `known`, and the revision that they make. Deletions
    /// are missing up to its [`Revision::last_forgotten`].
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

    /// The SHA-256 of each component and manifest of which any part is stored.
    pub async fn artifact_digests(&self) -> Result<BTreeSet<String>> {
        let rows = self.backend.fetch(Statement::new("SELECT DISTINCT digest FROM artifacts")).await?;
        rows.iter().map(|row| row.next::<&str>().map(str::to_owned)).collect()
    }

    /// The component or manifest with this SHA-256.
    pub async fn artifact(&self, digest: &str) -> Result<Bytes> {
        Ok(self.artifacts(&[digest]).await?.pop().unwrap_or_default())
    }

    /// The same for each of `digests`.
    pub async fn artifacts(&self, digests: &[&str]) -> Result<Vec<Bytes>> {
        if digests.is_empty() {
            return Ok(Vec::new());
        }
        let sql = "SELECT digest, part, bytes FROM artifacts WHERE digest IN_BATCH";
        let distinct = BTreeSet::from_iter(digests.iter().copied());
        let rows = self.backend.fetch(Batch::of(&distinct).column("digest", |digest| *digest).sql(sql)).await?;
        let mut files = BTreeMap::<&str, BTreeMap<i64, &[u8]>>::new();
        for row in &rows {
            files.entry(row.next()?).or_default().insert(row.next()?, row.next()?);
        }
        let whole = |digest: &&str| {
            let parts =
                files.get(digest).ok_or_else(|| StoreError::malformed(format!("artifact {digest} is missing")))?;
            Ok(Vec::from_iter(parts.values().copied()).concat().into())
        };
        digests.iter().map(whole).collect()
    }
}
