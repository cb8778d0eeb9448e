//! How a connection's content is read, and which of it is passed on.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What a connection sets in place of its connector's defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ContentSettings {}
