//! The audit log.

use super::Routes;

pub fn routes() -> Routes {
    Routes::default()
}
