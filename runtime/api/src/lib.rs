//! Wharfie's HTTP API and hooks.
