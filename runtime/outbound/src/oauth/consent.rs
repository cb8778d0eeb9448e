//! The authorization code grant, with PKCE (RFC 7636), and revocation (RFC 7009).

use std::time::Duration;

use base64::prelude::*;
use sha2::{Digest, Sha256};
use url::Url;
use wharfie_model::{
    destination::Destination,
    name::{Name, Scope},
    oauth::{AuthorizationCode, Grant, OAuth},
    secret::SecretValues,
    upstream::{CallError, HttpUpstream},
};

use super::issuer::{Granted, Issuer, Party, Refusal};
use crate::{Outbound, upstream::Filler};

/// Giving up on an answer may lose the only copy of a refresh token, so a short `timeout` does not apply.
const LEAST_PATIENCE: Duration = Duration::from_secs(30);

/// The provider that customers give their consent to, for one upstream.
pub struct Provider {
    /// The upstream's name.
    pub upstream: Name,
    /// With all the parameters that every link has.
    page: Url,
    issuer: Issuer,
    revoker: Option<Issuer>,
}

impl Outbound {
    /// The provider of an upstream that needs consent, or why it cannot be used.
    pub fn provider(
        &self,
        owner: &Scope,
        (upstream, settings): (&Name, &HttpUpstream),
        secrets: &SecretValues,
    ) -> Result<Provider, String> {
        let Some(oauth @ OAuth { grant: Grant::AuthorizationCode(code), .. }) = &settings.oauth else {
            return Err("it takes no consent".into());
        };
        let party = Party { outbound: self, owner, upstream, timeout: settings.timeout };
        Provider::new(&party, oauth, code, &mut Filler::new(secrets))
    }
}

impl Provider {
    pub(super) fn new(
        party: &Party,
        oauth: &OAuth,
        code: &AuthorizationCode,
        filler: &mut Filler,
    ) -> Result<Self, String> {
        let party = &Party { timeout: party.timeout.max(LEAST_PATIENCE), ..*party };
        let mut page = filler.url(&code.authorize_url, "authorize_url", Destination::parse_exact)?;
        let client_id = oauth.client_id.as_ref().map(|id| filler.fill(id)).transpose()?;
        let optional = [("client_id", &client_id), ("scope", &oauth.scope), ("audience", &oauth.audience)];
        page.query_pairs_mut()
            .append_pair("response_type", "code")
            .extend_pairs(optional.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?))))
            .extend_pairs(&code.authorize_query);
        Ok(Self {
            upstream: party.upstream.clone(),
            page,
            issuer: Issuer::new(party, oauth, ("token", &oauth.token_url), filler)?,
            revoker: code
                .revoke_url
                .as_ref()
                .map(|url| Issuer::new(party, oauth, ("revoke", url), filler))
                .transpose()?,
        })
    }

    /// The longest that a request for tokens takes.
    pub fn timeout(&self) -> Duration {
        self.issuer.timeout()
    }

    /// Fails if a tenant's ceilings rule out the page that customers are sent to, or redeeming what they give.
    pub fn check_within_ceilings(&self) -> Result<(), String> {
        let Some(tenant) = self.issuer.admit().map_err(|error| error.message)? else { return Ok(()) };
        let refuse = |cause| format!("the `authorize_url` of upstream \"{}\" {cause}", self.upstream);
        tenant.bounds().check_url(&self.page).map_err(refuse)
    }

    /// The link that asks for consent. Only who knows `verifier` can redeem the code that comes of it.
    pub fn link(&self, redirect_uri: &str, state: &str, verifier: &str) -> String {
        let (mut link, challenge) = (self.page.clone(), BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier)));
        link.query_pairs_mut().extend_pairs([
            ("redirect_uri", redirect_uri),
            ("state", state),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ]);
        link.into()
    }

    /// Trades a code for the first tokens.
    pub async fn redeem(&self, code: &str, redirect_uri: &str, verifier: &str) -> Result<Granted, Refusal> {
        let fields = [("grant_type", "authorization_code"), ("redirect_uri", redirect_uri)];
        self.issuer.grant(&fields, &[("code", code), ("code_verifier", verifier)]).await
    }

    /// Trades a refresh token, which may be good only once, for new tokens.
    pub async fn refresh(&self, token: &str) -> Result<Granted, Refusal> {
        self.issuer.grant(&[("grant_type", "refresh_token")], &[("refresh_token", token)]).await
    }

    /// Asks that `token`, of the kind that `hint` names, be revoked. Says whether there is an endpoint to ask.
    pub async fn revoke(&self, hint: &str, token: &str) -> Result<bool, CallError> {
        let Some(revoker) = &self.revoker else { return Ok(false) };
        revoker.post(&[("token_type_hint", hint)], &[("token", token)]).await.map_err(|refusal| refusal.error)?;
        Ok(true)
    }
}
