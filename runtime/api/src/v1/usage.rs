//! What workers have used.

use super::Routes;

pub fn routes() -> Routes {
    Routes::default()
}
