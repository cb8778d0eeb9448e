//! How the host gets an upstream's bearer token: the grants of OAuth 2.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::secret::Template;

/// The path at which providers send customers back, with a code.
pub const CALLBACK_PATH: &str = "/oauth/callback";
/// Why a connection lacks a consent that it never had.
pub const NEVER_ASKED: &str = "nobody has authorised it yet";

/// An upstream's `oauth`.
#[derive(Clone, Debug, PartialEq)]
pub struct OAuth {
    /// Where tokens are issued.
    pub token_url: Template,
    /// The client's id. Only a JWT can do without.
    pub client_id: Option<Template>,
    /// The client's secret. A public client has none.
    pub client_secret: Option<Template>,
    /// Where the id and secret go.
    pub client_auth: ClientAuth,
    /// The scopes to ask for, with spaces between them.
    pub scope: Option<String>,
    /// The audience to ask for, or a JWT's own.
    pub audience: Option<String>,
    /// What a token is given for.
    pub grant: Grant,
}

/// How a client shows its id and secret to a token endpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ClientAuth {
    /// As fields of the form.
    #[default]
    Body,
    /// By HTTP basic authentication.
    Basic,
}

/// What a token is given for.
#[derive(Clone, Debug, PartialEq)]
pub enum Grant {
    /// The client's id and secret.
    ClientCredentials,
    /// The consent of each connection's customer.
    AuthorizationCode(AuthorizationCode),
    /// A JWT that a service account's key has signed (RFC 7523).
    JwtBearer(JwtBearer),
}

/// Where customers give and withdraw their consent.
#[derive(Clone, Debug, PartialEq)]
pub struct AuthorizationCode {
    /// The provider's page that asks for it.
    pub authorize_url: Template,
    /// The provider's own parameters for that page.
    pub authorize_query: BTreeMap<String, String>,
    /// Where a token is revoked (RFC 7009).
    pub revoke_url: Option<Template>,
}

/// What a service account's JWT is made of.
#[derive(Clone, Debug, PartialEq)]
pub struct JwtBearer {
    /// An RSA key in PEM, or a JSON key file that holds one.
    pub key: Template,
    /// The `kid`, in place of the key file's.
    pub key_id: Option<Template>,
    /// The `iss`, in place of the key file's.
    pub issuer: Option<Template>,
    /// The `sub`.
    pub subject: Option<Subject>,
}

/// Whom a service account acts for.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "a subject: text, with or without {{secrets.NAME}}, or { config = \"KEY\" }")]
pub enum Subject {
    /// The one that the manifest or a secret names.
    Text(Template),
    /// The one that a config value names, which each connection may set.
    Config {
        /// The value's key.
        config: String,
    },
}

impl OAuth {
    /// Whether it takes a customer's consent.
    pub fn needs_consent(&self) -> bool {
        matches!(self.grant, Grant::AuthorizationCode(_))
    }

    /// Its settings that may hold secrets.
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        let of_grant = match &self.grant {
            Grant::ClientCredentials => [None; 4],
            Grant::AuthorizationCode(code) => [Some(&code.authorize_url), code.revoke_url.as_ref(), None, None],
            Grant::JwtBearer(jwt) => {
                let subject = if let Some(Subject::Text(text)) = &jwt.subject { Some(text) } else { None };
                [Some(&jwt.key), jwt.key_id.as_ref(), jwt.issuer.as_ref(), subject]
            }
        };
        [Some(&self.token_url), self.client_id.as_ref(), self.client_secret.as_ref()]
            .into_iter()
            .chain(of_grant)
            .flatten()
    }
}
