//! The routes for secrets.

use super::Routes;

pub fn routes() -> Routes {
    Routes::default()
}
