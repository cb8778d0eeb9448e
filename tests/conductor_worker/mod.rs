//! conductor_worker.
