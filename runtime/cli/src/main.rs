//! The `wharfie` binary.
fn main() {}
