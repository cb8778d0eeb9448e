//! The `[upstreams.NAME.oauth]` sections.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::{Manifest, fault::Fault};
use crate::{
    name::Name,
    oauth::{AuthorizationCode, ClientAuth, Grant, JwtBearer, OAuth, Subject},
    secret::Template,
    upstream::{HttpUpstream, Upstream, check_exact_url},
};

/// The parameters of a link that the host sets.
const LINK_PARAMETERS: [&str; 8] = [
    "response_type",
    "client_id",
    "redirect_uri",
    "scope",
    "audience",
    "state",
    "code_challenge",
    "code_challenge_method",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OAuthSection {
    /// `client-credentials`, `authorization-code` or `jwt-bearer`. Default: `client-credentials`.
    #[serde(default)]
    grant: Kind,
    /// Where tokens are issued.
    token_url: Spanned<Template>,
    /// The application's id. `jwt-bearer` needs none.
    client_id: Option<Template>,
    /// Its secret. `jwt-bearer` needs none, nor does `authorization-code` for a public client.
    client_secret: Option<Template>,
    /// How those two are sent: `body` or `basic`. Default: `body`.
    #[serde(default)]
    client_auth: ClientAuth,
    /// Scopes, with spaces between them. For `jwt-bearer`, both a claim and a field of the form.
    scope: Option<String>,
    /// A parameter of the request or the link. For `jwt-bearer`, the `aud` claim, which is otherwise `token_url`.
    audience: Option<String>,
    /// For `authorization-code`: the provider's consent page.
    authorize_url: Option<Spanned<Template>>,
    /// For `authorization-code`: more parameters for that page.
    #[serde(default)]
    authorize_query: BTreeMap<Spanned<String>, String>,
    /// For `authorization-code`: a revocation endpoint (RFC 7009).
    revoke_url: Option<Spanned<Template>>,
    /// For `jwt-bearer`: a secret that holds an RSA key in PEM with no passphrase, or a JSON key file with
    /// `private_key`.
    key: Option<Spanned<Template>>,
    /// For `jwt-bearer`: the `kid`. Default: the key file's `private_key_id`.
    key_id: Option<Spanned<Template>>,
    /// For `jwt-bearer`: the `iss`. Default: the key file's `client_email`.
    issuer: Option<Spanned<Template>>,
    /// For `jwt-bearer`: the `sub`, as text or as `{ config = "KEY" }`.
    subject: Option<Spanned<Subject>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    #[default]
    ClientCredentials,
    AuthorizationCode,
    JwtBearer,
}

impl Kind {
    fn line(self) -> &'static str {
        match self {
            Self::ClientCredentials => "grant = \"client-credentials\"",
            Self::AuthorizationCode => "grant = \"authorization-code\"",
            Self::JwtBearer => "grant = \"jwt-bearer\"",
        }
    }
}

pub(super) fn check(section: Spanned<OAuthSection>) -> Result<OAuth, Fault> {
    let (span, section) = (section.span(), section.into_inner());
    section.refuse_other_grants_options()?;
    let kind = section.grant;
    let missing = |option: &str, example: &str| {
        let cause = format!("`oauth` with {} needs `{option}`", kind.line());
        Fault::new(cause, span.clone(), format!("add {option} = \"{example}\""))
    };
    if section.client_id.is_none() && (kind != Kind::JwtBearer || section.client_secret.is_some()) {
        return Err(missing("client_id", "…"));
    }
    if section.client_secret.is_none() && (kind == Kind::ClientCredentials || section.client_auth == ClientAuth::Basic)
    {
        return Err(missing("client_secret", "{{secrets.CLIENT_SECRET}}"));
    }
    let grant = match kind {
        Kind::ClientCredentials => Grant::ClientCredentials,
        Kind::AuthorizationCode => {
            let page =
                section.authorize_url.ok_or_else(|| missing("authorize_url", "https://login.example.com/authorize"))?;
            Grant::AuthorizationCode(AuthorizationCode {
                authorize_url: check_url("authorize", page)?,
                authorize_query: check_query(section.authorize_query)?,
                revoke_url: section.revoke_url.map(|url| check_url("revoke", url)).transpose()?,
            })
        }
        Kind::JwtBearer => Grant::JwtBearer(JwtBearer {
            key: check_key(section.key.ok_or_else(|| missing("key", "{{secrets.SERVICE_ACCOUNT}}"))?)?,
            key_id: section.key_id.map(Spanned::into_inner),
            issuer: section.issuer.map(Spanned::into_inner),
            subject: section.subject.map(Spanned::into_inner),
        }),
    };
    let OAuthSection { token_url, client_id, client_secret, client_auth, scope, audience, .. } = section;
    Ok(OAuth {
        token_url: check_url("token", token_url)?,
        client_id,
        client_secret,
        client_auth,
        scope,
        audience,
        grant,
    })
}

impl OAuthSection {
    fn refuse_other_grants_options(&self) -> Result<(), Fault> {
        let span_of = |option: &Option<Spanned<Template>>| option.as_ref().map(Spanned::span);
        let options = [
            ("authorize_url", Kind::AuthorizationCode, span_of(&self.authorize_url)),
            ("authorize_query", Kind::AuthorizationCode, self.authorize_query.keys().next().map(Spanned::span)),
            ("revoke_url", Kind::AuthorizationCode, span_of(&self.revoke_url)),
            ("key", Kind::JwtBearer, span_of(&self.key)),
            ("key_id", Kind::JwtBearer, span_of(&self.key_id)),
            ("issuer", Kind::JwtBearer, span_of(&self.issuer)),
            ("subject", Kind::JwtBearer, self.subject.as_ref().map(Spanned::span)),
        ];
        for (option, kind, span) in options {
            if let Some(span) = span.filter(|_| kind != self.grant) {
                let help = format!("remove it, or write {}", kind.line());
                return Err(Fault::new(format!("`{option}` does not go with {}", self.grant.line()), span, help));
            }
        }
        Ok(())
    }
}

fn check_url(endpoint: &str, url: Spanned<Template>) -> Result<Template, Fault> {
    check_exact_url(url.get_ref()).map_err(|fault| {
        let help = format!("give the issuer's URL, like \"https://login.example.com/oauth/{endpoint}\"");
        Fault::new(format!("`{endpoint}_url`: {fault}"), url.span(), help)
    })?;
    Ok(url.into_inner())
}

fn check_query(query: BTreeMap<Spanned<String>, String>) -> Result<BTreeMap<String, String>, Fault> {
    if let Some(taken) = query.keys().find(|name| LINK_PARAMETERS.contains(&name.get_ref().as_str())) {
        let help = "remove it; `client_id`, `scope` and `audience` are options of `oauth` itself";
        return Err(Fault::new("Wharfie sets this parameter of the link", taken.span(), help));
    }
    Ok(query.into_iter().map(|(name, value)| (name.into_inner(), value)).collect())
}

fn check_key(key: Spanned<Template>) -> Result<Template, Fault> {
    if key.get_ref().as_plain().is_some() {
        let help =
            "run `wharfie secrets set SERVICE_ACCOUNT --file FILE`, and write key = \"{{secrets.SERVICE_ACCOUNT}}\"";
        return Err(Fault::new("a private key must come from a secret", key.span(), help));
    }
    Ok(key.into_inner())
}

impl Manifest {
    /// The upstreams that each connection's customer must consent to.
    pub fn consent_upstreams(&self) -> impl Iterator<Item = (&Name, &HttpUpstream)> {
        self.upstreams.iter().filter_map(|(name, upstream)| match upstream {
            Upstream::Http(http) if http.oauth.as_ref().is_some_and(OAuth::needs_consent) => Some((name, &**http)),
            _ => None,
        })
    }

    /// What a new connection lacks: for each of those upstreams, why its jobs wait.
    pub fn consents_to_ask_for(&self) -> BTreeMap<Name, String> {
        self.consent_upstreams().map(|(name, _)| (name.clone(), crate::oauth::NEVER_ASKED.to_owned())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODE: &str = "grant = 'authorization-code'\nclient_id = 'a'\nauthorize_url = 'https://a.example/ask'";
    const JWT: &str = "grant = 'jwt-bearer'\nkey = '{{secrets.KEY}}'";

    fn parse(lines: &str) -> Result<Manifest, String> {
        let start = "name = 'w'\n[upstreams.api]\nurl = 'https://a.example'\n[upstreams.api.oauth]\ntoken_url = 'https://a.example/t'";
        Manifest::parse(&format!("{start}\n{lines}"), None).map_err(|fault| fault.to_string())
    }

    #[test]
    fn only_the_authorization_code_grant_needs_consent() {
        assert_eq!(parse(CODE).unwrap().consent_upstreams().count(), 1);
        for subject in ["'me'", "'{{secrets.ME}}'", "{ config = 'me' }"] {
            assert_eq!(parse(&format!("{JWT}\nsubject = {subject}")).unwrap().consent_upstreams().count(), 0);
        }
    }

    #[test]
    fn each_grant_takes_its_own_options_and_no_others() {
        for (first, last, cause) in [
            ("", "client_id = 'a'", "needs `client_secret`"),
            ("grant = 'authorization-code'", "client_id = 'a'", "needs `authorize_url`"),
            ("", "grant = 'jwt-bearer'", "needs `key`"),
            ("", "grant = 'password'", "`jwt-bearer`"),
            ("", "authorize_url = 'https://a.example'", "write grant = \"authorization-code\""),
            ("grant = 'jwt-bearer'", "key = 'abc'", "from a secret"),
            (CODE, "issuer = 'me'", "`issuer` does not go with"),
            (CODE, "authorize_query.state = 'mine'", "Wharfie sets"),
            (CODE, "revoke_url = 'nowhere'", "`revoke_url`"),
            (CODE, "client_auth = 'basic'", "needs `client_secret`"),
            (JWT, "subject = 3", "config = "),
        ] {
            let fault = parse(&format!("{first}\n{last}")).unwrap_err();
            assert!(fault.contains(cause), "{fault}");
        }
    }
}
