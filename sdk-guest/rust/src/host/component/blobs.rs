//! `wharfie:worker/blobs`.

use std::time::Duration;

use super::{Host, bindings::wharfie::worker::blobs, milliseconds};
use crate::{error::Cause, pieces::PIECE_BYTES};

pub(crate) struct BlobSource(blobs::Reader);

pub(crate) struct BlobSink(blobs::Writer);

impl Host {
    pub(crate) fn open_blob(&self, id: &str) -> Result<BlobSource, Cause> {
        Ok(BlobSource(blobs::Reader::open(id)?))
    }

    pub(crate) fn create_blob(&self, content_type: &str) -> Result<BlobSink, Cause> {
        Ok(BlobSink(blobs::Writer::create(content_type)?))
    }
}

impl BlobSource {
    pub(crate) fn size(&self) -> u64 {
        self.0.size()
    }

    pub(crate) fn content_type(&self) -> String {
        self.0.content_type()
    }

    pub(crate) fn next(&mut self) -> Result<Vec<u8>, Cause> {
        Ok(self.0.read(PIECE_BYTES as u32)?)
    }

    pub(crate) fn seek(&mut self, offset: u64) {
        self.0.seek(offset);
    }
}

impl BlobSink {
    pub(crate) fn write(&self, bytes: &[u8]) -> Result<(), Cause> {
        Ok(self.0.write(bytes)?)
    }

    pub(crate) fn finish(self, keep_for: Option<Duration>) -> Result<String, Cause> {
        Ok(blobs::Writer::finish(self.0, keep_for.map(milliseconds))?)
    }
}
