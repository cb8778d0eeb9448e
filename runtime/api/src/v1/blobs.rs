//! The routes for blobs.

use super::Routes;

pub fn routes() -> Routes {
    Routes::default()
}
