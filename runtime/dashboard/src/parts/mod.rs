//! What pages are made of.

pub mod body;
pub mod chart;
pub mod layout;
pub mod widgets;
pub mod words;
