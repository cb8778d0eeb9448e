//! The page that a connector fills, as a test sees it.

use super::Host;

/// There is nothing to export: a test names its connector.
#[doc(hidden)]
#[macro_export]
macro_rules! __export_connector {
    ($connector:ty) => {
        const _: fn(
            &$crate::Context,
            &$crate::connector::Channel,
            &$crate::connector::Page<'_>,
        ) -> $crate::connector::Result<$crate::connector::Next> =
            <$connector as $crate::connector::Connector>::synchronise;
    };
}

impl Host {
    pub(crate) fn add_item(&self, json: &str) {
        match serde_json::from_str(json) {
            Ok(item) => self.page.borrow_mut().items.push(item),
            Err(error) => self.reject_item("", &error.to_string()),
        }
    }

    pub(crate) fn add_channel(&self, json: &str) {
        match serde_json::from_str(json) {
            Ok(channel) => self.page.borrow_mut().channels.push(channel),
            Err(error) => self.reject_item("", &error.to_string()),
        }
    }

    pub(crate) fn reject_item(&self, id: &str, cause: &str) {
        self.page.borrow_mut().rejected.push((id.into(), cause.into()));
    }
}
