//! The routes for overrides.

use super::Routes;

pub fn routes() -> Routes {
    Routes::default()
}
