//! Makes a PNG thumbnail of a JPEG, PNG or BMP image: `{"image": BLOB}` gives `{"thumbnail": BLOB, …}`.
//!
//! Upload the image with `POST /v1/blobs`. Both blobs live as long as the job that names them.

use std::io::ErrorKind;

use image::{DynamicImage, ImageDecoder, ImageError, ImageReader, ImageResult, Limits, codecs::png::PngEncoder};
use serde::{Deserialize, Serialize};
use wharfie_sdk::{BlobReader, Context, Error, Result};

/// Leaves room for the decoder under the manifest's `memory`.
const PIXEL_BYTES: u64 = 384 << 20;

#[derive(Deserialize)]
struct Order {
    image: String,
}

#[derive(Serialize)]
struct Thumbnail {
    thumbnail: String,
    width: u32,
    height: u32,
}

#[wharfie_sdk::task]
fn make(ctx: &Context, order: Order) -> Result<Thumbnail> {
    let small = shrink(ctx.blobs().open(&order.image)?, ctx.config("size")?).map_err(judge)?;
    let mut blob = ctx.blobs().create("image/png")?;
    small.write_with_encoder(PngEncoder::new(&mut blob)).map_err(judge)?;
    Ok(Thumbnail { thumbnail: blob.finish()?, width: small.width(), height: small.height() })
}

fn shrink(source: BlobReader, size: u32) -> ImageResult<DynamicImage> {
    let mut decoder = ImageReader::new(source).with_guessed_format()?.into_decoder()?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(PIXEL_BYTES);
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    if image.width().max(image.height()) > size {
        image = image.thumbnail(size, size);
    }
    image.apply_orientation(orientation);
    Ok(image)
}

/// The blob store may recover, but a broken image stays broken.
fn judge(error: ImageError) -> Error {
    match error {
        ImageError::IoError(error) if error.kind() != ErrorKind::UnexpectedEof => error.into(),
        error => Error::fatal(format_args!("cannot make a thumbnail of the image: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use image::GenericImageView;
    use serde_json::{Value, json};
    use wharfie_sdk::{Body, testing::TestWorker};

    use super::*;

    #[test]
    fn a_thumbnail_keeps_its_shape_and_a_broken_image_is_not_retried() {
        let mut png = Vec::new();
        DynamicImage::new_rgb8(80, 40).write_with_encoder(PngEncoder::new(&mut png)).unwrap();
        let mut worker = TestWorker::new();
        worker.set_config("size", &20);

        let image = worker.put_blob(Body::new("image/png", &*png));
        let made: Value = worker.result("thumbnails", json!({"image": image})).unwrap();
        let thumbnail = worker.blob(made["thumbnail"].as_str().unwrap()).unwrap();
        assert_eq!(image::load_from_memory(&thumbnail.bytes).unwrap().dimensions(), (20, 10));

        for broken in [&png[..png.len() / 2], b"text"] {
            let image = worker.put_blob(Body::new("image/png", broken));
            assert!(matches!(worker.run("thumbnails", json!({"image": image})), Err(Error::Fatal(_))));
        }
    }
}
