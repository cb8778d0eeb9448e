//! DropZone.
