//! What a connector is asked, and what it finds in its source.

mod calls;
mod filter;
mod items;
mod settings;

pub use self::{calls::*, filter::*, items::*, settings::*};
