//! conductor_api.
