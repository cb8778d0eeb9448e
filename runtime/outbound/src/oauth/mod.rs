//! OAuth 2 on the wire: what each grant sends to a provider. A customer's tokens are kept by the caller.

mod assertion;
mod consent;
mod issuer;

use std::sync::Arc;

use serde_json::Value;
use wharfie_model::{
    oauth::{self, OAuth},
    upstream::CallError,
};

use self::assertion::Assertion;
pub(crate) use self::issuer::{Issuer, Party};
pub use self::{
    consent::Provider,
    issuer::{Granted, Refusal},
};
use crate::{
    Mask,
    token::{Issued, Token, TokenSlot},
    upstream::Filler,
};

/// Looks up the config value in force.
pub type ConfigValue<'a> = &'a dyn Fn(&str) -> Option<Value>;

/// A token for one call.
#[derive(Clone)]
pub struct Bearer {
    /// Where it came from, which is told if it is refused.
    pub slot: Arc<TokenSlot>,
    /// The token.
    pub token: Arc<Token>,
    /// What else must not come back, such as its refresh token.
    pub mask: Mask,
}

/// How one upstream's token is had.
pub(crate) enum Grant {
    /// With nobody's help.
    Own(Box<OwnGrant>),
    /// By a customer's consent.
    Consent(Arc<Provider>),
}

/// The client credentials grant, or with an assertion the JWT-bearer grant.
pub(crate) struct OwnGrant {
    slot: Arc<TokenSlot>,
    issuer: Issuer,
    fields: Vec<(&'static str, String)>,
    assertion: Option<Assertion>,
}

impl Grant {
    pub fn new(party: &Party, oauth: &OAuth, filler: &mut Filler, config: ConfigValue) -> Result<Self, String> {
        let mut fields = Vec::from_iter(oauth.scope.clone().map(|scope| ("scope", scope)));
        let assertion = match &oauth.grant {
            oauth::Grant::AuthorizationCode(code) => {
                return Ok(Self::Consent(Arc::new(Provider::new(party, oauth, code, filler)?)));
            }
            oauth::Grant::ClientCredentials => {
                fields.insert(0, ("grant_type", "client_credentials".into()));
                fields.extend(oauth.audience.clone().map(|audience| ("audience", audience)));
                None
            }
            oauth::Grant::JwtBearer(jwt) => {
                fields.insert(0, ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer".into()));
                Some(Assertion::new(oauth, jwt, filler, config)?)
            }
        };
        let issuer = Issuer::new(party, oauth, ("token", &oauth.token_url), filler)?;
        let signed = assertion.as_ref().map(Assertion::identity).unwrap_or_default();
        let slot = party.outbound.token_slot(party.owner, &[&issuer.identity(), &format!("{fields:?}"), &signed]);
        Ok(Self::Own(Box::new(OwnGrant { slot, issuer, fields, assertion })))
    }
}

impl OwnGrant {
    pub async fn bearer(&self) -> Result<Bearer, CallError> {
        self.slot.keep_within(self.issuer.admit()?);
        let token = self.slot.get(|| Box::pin(self.exchange())).await?;
        Ok(Bearer { slot: self.slot.clone(), token, mask: Mask::default() })
    }

    async fn exchange(&self) -> Result<Issued, CallError> {
        let signed = self.assertion.as_ref().map(Assertion::sign).transpose()?;
        let fields = Vec::from_iter(self.fields.iter().map(|(field, value)| (*field, value.as_str())));
        let secrets = Vec::from_iter(signed.as_deref().map(|jwt| ("assertion", jwt)));
        self.issuer.grant(&fields, &secrets).await.map_err(|refusal| refusal.error)?.access
    }
}
