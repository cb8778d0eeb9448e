//! Uploading a binary, streamed from its blob: to a signed storage address, or else to the API itself.

use axum::body::Body;
use http::{
    Method, Request, StatusCode,
    header::{CONTENT_LENGTH, CONTENT_TYPE},
};
use http_body_util::BodyExt;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use url::Url;
use wharfie_engine::{Blobs, Error};
use wharfie_model::{
    blob::{Blob, BlobId},
    content::Binary,
    name::Name,
    upstream::{CallBody, CallError, CallFault},
};

use super::{
    Submitted,
    shapes::{BinaryBody, Envelope},
};
use crate::records365::api::{Api, Kind, Setback};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Azure takes 8 KiB of metadata in all.
const FILE_NAME_BYTES: usize = 8000;
/// From this version on, one request may carry 5,000 MiB.
const STORAGE_VERSION: &str = "2019-12-12";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SignedAddress {
    url: String,
    max_file_size: Option<u64>,
}

pub struct Upload<'a> {
    api: &'a Api,
    tenant: &'a Name,
    blobs: &'a Blobs,
    blob: Blob,
    body: BinaryBody<'a>,
}

impl<'a> Upload<'a> {
    pub async fn of(
        api: &'a Api,
        tenant: &'a Name,
        blobs: &'a Blobs,
        envelope: &'a Envelope<'a>,
        binary: &'a Binary,
    ) -> Result<Self, Setback> {
        let id = binary.blob.as_deref().and_then(|id| id.parse::<BlobId>().ok());
        let id = id.ok_or_else(|| Kind::Rejected.because("the binary names no blob"))?;
        let blob = blobs.get(&Name::default_namespace(), id).await.map_err(unreadable)?;
        let mut body = envelope.binary(binary);
        body.file_size = Some(blob.size);
        Ok(Self { api, tenant, blobs, blob, body })
    }

    pub async fn run(&self) -> Result<Submitted, Setback> {
        let Self { api, tenant, body, .. } = self;
        let call = api.call(tenant, Method::POST, "Binaries/GetSASToken").expecting(StatusCode::METHOD_NOT_ALLOWED);
        let answer = api.send_json(call, body).await?;
        if answer.status() == StatusCode::METHOD_NOT_ALLOWED {
            return self.through_api().await;
        }
        // The address is a credential, so no message quotes the answer.
        let no_address = || Kind::Failed.because("Records365 gave no usable address to upload the binary to");
        let address: SignedAddress = serde_json::from_slice(answer.body()).map_err(|_| no_address())?;
        if let Some(most) = address.max_file_size.filter(|most| (1..self.blob.size).contains(most)) {
            let size = self.blob.size;
            return Ok(Submitted::Skipped(format!("the binary has {size} bytes, and Records365 takes up to {most}")));
        }
        self.to_storage(address.url.parse().map_err(|_| no_address())?).await?;
        api.send_json(api.call(tenant, Method::POST, "Binaries/NotifyBinarySubmission"), body).await?;
        Ok(Submitted::Taken)
    }

    async fn to_storage(&self, url: Url) -> Result<(), Setback> {
        let mut head = Request::builder().header("x-ms-blob-type", "BlockBlob").header("x-ms-version", STORAGE_VERSION);
        if let Some(name) = self.body.file_name {
            head = head
                .header("x-ms-meta-ItemBinary_FileName", escaped(name))
                .header("x-ms-meta-ItemBinary_CorrelationId", self.body.correlation_id);
        }
        self.api.put_in_storage(self.tenant, url, self.with_bytes(head).await?).await
    }

    async fn through_api(&self) -> Result<Submitted, Setback> {
        let (mut call, body) = (self.api.call(self.tenant, Method::POST, "Binaries"), &self.body);
        call.url
            .query_pairs_mut()
            .append_pair("ConnectorId", body.connector_id)
            .append_pair("ItemExternalId", body.item_external_id)
            .append_pair("BinaryExternalId", body.binary_external_id)
            .append_pair("CorrelationId", body.correlation_id)
            .extend_pairs(body.file_name.map(|name| ("FileName", name)))
            .extend_pairs(body.item_source_last_modified_date.map(|at| ("ItemSourceLastModifiedDate", at.to_string())));
        self.api.send(call, || self.with_bytes(Request::builder())).await?;
        Ok(Submitted::Taken)
    }

    async fn with_bytes(&self, head: http::request::Builder) -> Result<Request<CallBody>, Setback> {
        let bytes = Body::from_stream(self.blobs.read(&self.blob, 0..self.blob.size).await.map_err(unreadable)?);
        let bytes = bytes.map_err(|error| CallError { kind: CallFault::Invalid, message: error.to_string() });
        let head = head.header(CONTENT_TYPE, "application/octet-stream").header(CONTENT_LENGTH, self.blob.size);
        head.body(bytes.boxed_unsync()).map_err(|error| Kind::Rejected.because(error))
    }
}

fn unreadable(error: Error) -> Setback {
    if matches!(error, Error::NotFound(_)) { Kind::Rejected } else { Kind::Failed }.because(error)
}

/// As many whole characters of `name` as fit.
fn escaped(name: &str) -> String {
    let mut escaped = String::new();
    for character in name.split_inclusive(|_| true).map(|one| utf8_percent_encode(one, ESCAPED).to_string()) {
        if escaped.len() + character.len() > FILE_NAME_BYTES {
            break;
        }
        escaped += &character;
    }
    escaped
}
