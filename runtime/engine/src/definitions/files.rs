//! Versions' components and manifests, which are stored before the documents that name them and go with them.

use std::{future::ready, sync::Arc};

use bytes::Bytes;
use wharfie_model::name::Name;
use wharfie_store::StoreError;

use super::{Definitions, Edit};
use crate::{Error, Result, access::Actor, catalog::Namespace};

impl Definitions {
    /// The component or manifest with this digest.
    pub async fn file(&self, digest: &str) -> Result<Bytes> {
        match self.store.artifact(digest).await {
            Ok(file) => Ok(file),
            Err(error) => Err(self.blame_deletion(digest, error.into()).await),
        }
    }

    /// A file that cannot be read may have been deleted since this node heard of it, which is no fault of the store's.
    pub(super) async fn blame_deletion(&self, digest: &str, error: Error) -> Error {
        let is_deleted = may_be_missing_file(&error)
            && Box::pin(self.refresh()).await.is_ok_and(|catalog| catalog.holders_of(digest).next().is_none());
        if is_deleted {
            return Error::NotFound("the worker or its version was deleted a moment ago; deploy it again".into());
        }
        error
    }

    /// Removes those of `files` that no version has. A deploy that is storing one of them stores it again.
    pub async fn abandon_files(&self, namespace: &Name, files: &[String]) -> Result<()> {
        let abandon = |known: Arc<Namespace>| {
            // A change needs a document, so the namespace's is written as it is.
            let tenant = Some(known.tenant.as_deref().cloned());
            ready(Ok((Edit { tenant, abandoned_files: files.to_vec(), ..Edit::default() }, ())))
        };
        // A deploy may have failed because its token was revoked.
        Actor::part("server").perform(self.edit_any(namespace, abandon)).await
    }
}

pub(super) fn may_be_missing_file(error: &Error) -> bool {
    matches!(error, Error::Store(StoreError::Rejected(_)))
}
