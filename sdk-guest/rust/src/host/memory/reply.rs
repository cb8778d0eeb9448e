//! The reply handler and its request, as a test finds and makes them.

use crate::reply::ReplyHandler;

/// Registers `$handler` for `TestWorker::reply`.
#[doc(hidden)]
#[macro_export]
macro_rules! __export_reply {
    ($handler:expr) => {
        $crate::__private::submit! { $crate::__private::Replier($handler) }
    };
}

/// The use of `#[reply]`.
pub struct Replier(pub ReplyHandler);

inventory::collect!(Replier);

pub(crate) struct RequestHead {
    pub(crate) method: String,
    pub(crate) target: String,
    pub(crate) headers: Vec<(String, String)>,
}

impl RequestHead {
    pub(crate) fn method(&self) -> String {
        self.method.clone()
    }

    pub(crate) fn target(&self) -> String {
        self.target.clone()
    }

    pub(crate) fn headers(&self) -> Vec<(String, String)> {
        self.headers.clone()
    }
}
