//! What workers have used.
