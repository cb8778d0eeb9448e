//! Wharfie's dashboard.
