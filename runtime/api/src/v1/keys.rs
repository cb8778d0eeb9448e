//! The key that encrypts secrets.

use super::Routes;

pub fn routes() -> Routes {
    Routes::default()
}
