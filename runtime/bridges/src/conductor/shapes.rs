//! The JSON of the protocol.
