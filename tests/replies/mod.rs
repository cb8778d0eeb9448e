//! replies.
