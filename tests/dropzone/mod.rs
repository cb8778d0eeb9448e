//! dropzone.
