//! The loop for foreign tasks.
