//! The calls that a run makes with its connection's consent.

use std::sync::Arc;

use wharfie_model::upstream::{CallError, CallFault};
use wharfie_outbound::oauth::{Bearer, Provider};
use wharfie_sandbox::{Answer, Unavailable};

use super::host::AttemptHost;
use crate::oauth::NoToken;

impl AttemptHost {
    /// The customer's token, for a call that has a `provider`. Without consent the run is stopped, so that no guest
    /// can mistake that for a failure: its job goes back unspent, and is parked at its next claim.
    pub(super) async fn consent_for(&self, provider: Option<Arc<Provider>>) -> Answer<Option<Bearer>, CallError> {
        let Some(provider) = provider else { return Ok(Ok(None)) };
        let Some(connection) = &self.connection else {
            let message = format!(
                "upstream \"{}\" takes a customer's consent, and this job runs as no connection; give it a `connection`",
                provider.upstream
            );
            return Ok(Err(CallError { kind: CallFault::Credentials, message }));
        };
        match Box::pin(self.dispatch.world.consents.bearer(connection, provider)).await {
            Ok(bearer) => {
                self.note_bearer(&bearer);
                Ok(Ok(Some(bearer)))
            }
            Err(NoToken::Failed(error)) => Ok(Err(error)),
            Err(NoToken::Wait) => Err(Unavailable),
        }
    }
}
