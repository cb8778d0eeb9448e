//! `wharfie:worker/blobs`: streams in and out. What an attempt writes is held back until it commits.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{TryStreamExt, stream::BoxStream};
use wasmtime::{Result, component::Resource};
use wharfie_model::{
    BadInput,
    blob::{Blob, BlobId},
    limits::ATTEMPT_BLOBS,
};

use super::{Reply, wharfie::worker::blobs};
use crate::{
    ending::Stop,
    guest::Guest,
    host::{BlobSink, Outside, Refused},
};

/// About what a reader holds: one piece, and the buffers of its connection or file.
const READER_BYTES: usize = 1 << 20;

/// The `reader` resource.
pub struct Reader {
    blob: Blob,
    offset: u64,
    /// What follows `offset`: a piece that is at hand, and a stream of the rest once it is opened.
    piece: Bytes,
    rest: Option<BoxStream<'static, Result<Bytes, Refused>>>,
}

/// The `writer` resource.
pub struct Writer {
    /// A blob with a gap must never be finished, so a failure takes the sink's place.
    sink: Result<Box<dyn BlobSink>, Refused>,
    charged: usize,
}

impl Reader {
    async fn read(&mut self, most: usize, outside: &dyn Outside) -> Result<Bytes, Refused> {
        while self.piece.is_empty() && self.offset < self.blob.size {
            // After a failure the stream is gone, and the next read opens one at the same place.
            let mut rest = match self.rest.take() {
                Some(rest) => rest,
                None => outside.read_blob(&self.blob, self.offset).await?,
            };
            let cut_short = || Refused::Failed(format!("the blob store has only part of {}", self.blob.id));
            self.piece = rest.try_next().await?.ok_or_else(cut_short)?;
            self.rest = Some(rest);
        }
        let bytes = self.piece.split_to(most.min(self.piece.len()));
        self.offset += bytes.len() as u64;
        Ok(bytes)
    }
}

impl blobs::Host for Guest {}

impl blobs::HostReader for Guest {
    async fn open(&mut self, id: String) -> Reply<Resource<Reader>> {
        let (outside, own) = (self.host.outside(), &self.blobs);
        let find = async {
            let id: BlobId = id.parse()?;
            match own.iter().find(|blob| blob.id == id) {
                Some(blob) => Ok(blob.clone()),
                None => outside.find_blob(id).await,
            }
        };
        let blob = match find.await {
            Ok(blob) => blob,
            Err(refused) => return Ok(Err(refused.into())),
        };
        self.meter.hold(0, READER_BYTES)?;
        Ok(Ok(self.resources.push(Reader { blob, offset: 0, piece: Bytes::new(), rest: None })?))
    }

    fn size(&mut self, handle: Resource<Reader>) -> Result<u64> {
        Ok(self.resources.get(&handle)?.blob.size)
    }

    fn content_type(&mut self, handle: Resource<Reader>) -> Result<String> {
        Ok(self.resources.get(&handle)?.blob.content_type.clone())
    }

    async fn read(&mut self, handle: Resource<Reader>, most: u32) -> Reply<Vec<u8>> {
        let bytes = self.resources.get_mut(&handle)?.read(most as usize, self.host.outside()).await;
        Ok(bytes.map(Vec::from).map_err(Into::into))
    }

    fn seek(&mut self, handle: Resource<Reader>, offset: u64) -> Result<()> {
        let reader = self.resources.get_mut(&handle)?;
        match offset.checked_sub(reader.offset).filter(|ahead| *ahead <= reader.piece.len() as u64) {
            Some(ahead) => reader.piece = reader.piece.slice(ahead as usize..),
            None => (reader.piece, reader.rest) = (Bytes::new(), None),
        }
        reader.offset = offset;
        Ok(())
    }

    fn drop(&mut self, handle: Resource<Reader>) -> Result<()> {
        self.resources.delete(handle)?;
        Ok(self.meter.hold(READER_BYTES, 0)?)
    }
}

impl blobs::HostWriter for Guest {
    async fn create(&mut self, content_type: String) -> Reply<Resource<Writer>> {
        self.blobs_begun += 1;
        if self.blobs_begun > ATTEMPT_BLOBS {
            return Err(Stop::Total(BadInput::TooLarge(format!(
                "the attempt wrote more than the limit of {ATTEMPT_BLOBS} blobs; write some and answer `again` for the rest"
            )))
            .into());
        }
        Ok(match self.host.outside().write_blob(&content_type).await {
            Ok(sink) => Ok(self.resources.push(Writer { sink: Ok(sink), charged: 0 })?),
            Err(refused) => Err(refused.into()),
        })
    }

    async fn write(&mut self, handle: Resource<Writer>, bytes: Vec<u8>) -> Reply<()> {
        let Writer { sink, charged } = self.resources.get_mut(&handle)?;
        if let Ok(open) = sink
            && let Err(refused) = open.put(bytes.into()).await
        {
            *sink = Err(refused);
        }
        let weight = sink.as_ref().map_or(0, |sink| sink.weight());
        self.meter.hold(std::mem::replace(charged, weight), weight)?;
        Ok(sink.as_ref().map(drop).map_err(|refused| refused.clone().into()))
    }

    async fn finish(&mut self, handle: Resource<Writer>, keep_for: Option<u64>) -> Reply<String> {
        let Writer { sink, charged } = self.resources.delete(handle)?;
        let finished = async { sink?.finish(keep_for.map(Duration::from_millis)).await }.await;
        self.meter.hold(charged, finished.as_ref().map_or(0, |blob| size_of::<Blob>() + blob.content_type.len()))?;
        let id = finished.as_ref().map(|blob| blob.id.to_string()).map_err(|refused| refused.clone().into());
        self.blobs.extend(finished);
        Ok(id)
    }

    fn drop(&mut self, handle: Resource<Writer>) -> Result<()> {
        let charged = self.resources.delete(handle)?.charged;
        Ok(self.meter.hold(charged, 0)?)
    }
}
