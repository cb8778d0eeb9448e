//! What is unhealthy.

use super::Routes;

pub fn routes() -> Routes {
    Routes::default()
}
