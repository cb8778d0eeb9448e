use reqwest::Method;
use serde_json::json;

use super::serve;
use crate::support::Reply;

/// A 24-bit BMP of a gradient. `width` is a multiple of 4, so that rows need no padding.
fn bitmap(width: u32, height: u32) -> Vec<u8> {
    let (start, planes_and_depth) = (54, 1 | 24 << 16);
    let head = [start + width * height * 3, 0, start, 40, width, height, planes_and_depth, 0, 0, 0, 0, 0, 0];
    let row: Vec<u8> = (0..width).flat_map(|x| [(x * 255 / width) as u8; 3]).collect();
    [&b"BM"[..], head.map(u32::to_le_bytes).as_flattened(), &row.repeat(height as usize)].concat()
}

#[tokio::test]
async fn an_image_of_20_mb_becomes_a_small_png() {
    let server = serve("thumbnails", &[]).await;
    let upload = server.request(Method::POST, "/v1/blobs").header("content-type", "image/bmp");
    let image = Reply::to(upload.body(bitmap(3_000, 2_250))).await.json(201);
    assert!(image["size"].as_u64() > Some(20_000_000));

    let job = server.run("thumbnails", &json!({"image": image["id"]})).await;
    let id = job["result"]["thumbnail"].as_str().unwrap_or_else(|| panic!("{job}"));
    let png = server.send(Method::GET, &format!("/v1/blobs/{id}")).await;
    assert_eq!(png.headers["content-type"], "image/png");
    assert!(png.bytes.starts_with(b"\x89PNG") && png.bytes.ends_with(b"IEND\xae\x42\x60\x82"));
    assert_eq!(&png.bytes[16..24], [256, 192].map(u32::to_be_bytes).as_flattened());
}
