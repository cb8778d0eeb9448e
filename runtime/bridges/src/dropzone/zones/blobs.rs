//! DropZone's blobs. Each is a Wharfie blob, which lives for as long as a state key names it. They
//! belong to a zone's name and not to the zone, so they need none and outlive it.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use wharfie_model::{
    BadInput,
    blob::{Blob, BlobId},
    change::{Change, Effects},
    quoted,
    state::Write,
};

use super::{Result, TEXT, Zones, set_json};

#[derive(Serialize, Deserialize)]
struct Stored {
    blob: BlobId,
}

fn checked(name: &str) -> Result<&str, BadInput> {
    let is_inner = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
    match name.as_bytes() {
        [first, inner @ .., last]
            if name.len() <= 60
                && first.is_ascii_alphabetic()
                && inner.iter().all(is_inner)
                && (last.is_ascii_alphanumeric() || *last == b'.') =>
        {
            Ok(name)
        }
        _ => Err(BadInput::Invalid(format!(
            "{} is not a name for a blob or its zone; use 2 to 60 ASCII letters, digits, `_`, `-` or `.`, start with \
             a letter, and do not end with `_` or `-`",
            quoted(name)
        ))),
    }
}

fn folder(zone: &str) -> Result<String, BadInput> {
    Ok(format!("blob/{}/", checked(zone)?))
}

fn path(zone: &str, key: &str) -> Result<String, BadInput> {
    Ok(folder(zone)? + checked(key)?)
}

impl Zones {
    pub async fn set_blob(&self, zone: &str, key: &str, text: Bytes) -> Result<()> {
        let path = path(zone, key)?;
        let mut writer = self.engine.blobs.receive(&self.scope.namespace, TEXT, Some(text.len() as u64)).await?;
        writer.put(text).await?;
        let blob = writer.finish(Duration::ZERO).await?;
        let naming = self.effects(Vec::new(), vec![(path, set_json(&Stored { blob: blob.id }))]);
        self.submit(Change::Apply(Effects { blobs: vec![blob], ..naming })).await.map(drop)
    }

    pub async fn blob(&self, zone: &str, key: &str) -> Result<Option<Blob>> {
        let (Some(Stored { blob }), _) = self.read(&path(zone, key)?).await? else { return Ok(None) };
        Ok(Some(self.engine.blobs.get(&self.scope.namespace, blob).await?))
    }

    pub async fn drop_blob(&self, zone: &str, key: &str) -> Result<()> {
        Ok(self.engine.state.write(&self.scope, &path(zone, key)?, Write::Delete).await?)
    }

    pub async fn blobs(&self, zone: &str) -> Result<Vec<String>> {
        self.names_under(&folder(zone)?).await
    }
}
