//! The stylesheet, the script and the icon, which are part of the binary.

use std::sync::LazyLock;

use axum::{http::header, routing::get};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};

use crate::{Routes, links::PREFIX};

pub static STYLE: LazyLock<Asset> =
    LazyLock::new(|| Asset::new("dashboard.css", "text/css; charset=utf-8", include_str!("../assets/dashboard.css")));
pub static SCRIPT: LazyLock<Asset> = LazyLock::new(|| {
    Asset::new("dashboard.js", "text/javascript; charset=utf-8", include_str!("../assets/dashboard.js"))
});
pub static ICON: LazyLock<Asset> =
    LazyLock::new(|| Asset::new("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")));

pub struct Asset {
    /// It changes with the content, so a browser may keep that for good.
    pub path: String,
    pub integrity: String,
    content_type: &'static str,
    text: &'static str,
}

impl Asset {
    fn new(name: &str, content_type: &'static str, text: &'static str) -> Self {
        let digest = Sha256::digest(text);
        let path = format!("{PREFIX}/assets/{}/{name}", BASE64_URL_SAFE_NO_PAD.encode(&digest[..9]));
        Self { path, integrity: format!("sha256-{}", BASE64_STANDARD.encode(digest)), content_type, text }
    }
}

pub fn routes() -> Routes {
    [&*STYLE, &*SCRIPT, &*ICON].into_iter().fold(Routes::new(), |routes, asset| {
        let headers = [
            (header::CONTENT_TYPE, asset.content_type),
            (header::CACHE_CONTROL, "public, max-age=31536000, immutable"),
        ];
        let reply = (headers, asset.text);
        routes.route(&asset.path, get(move || std::future::ready(reply.clone())))
    })
}
