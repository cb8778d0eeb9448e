//! Wharfie's storage contract, with SQLite and PostgreSQL behind it.
