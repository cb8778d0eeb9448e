//! A hook's `verify` table. Each scheme takes the keys that it uses, and any that is left is an error.

use std::{collections::BTreeMap, ops::Range};

use serde::Deserialize;
use toml::{Spanned, Value};
use url::{Host, Url};

use super::{Fault, header_name};
use crate::{
    hook::{Algorithm, Encoding, Hmac, Jwt, Scheme, TokenPlace, Verify},
    name::Name,
    time::Period,
};

const TOLERANCE: Period = Period::seconds(300);

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum SchemeName {
    Standard,
    Github,
    Stripe,
    Slack,
    Shopify,
    Twilio,
    Meta,
    Hmac,
    Token,
    Graph,
    Jwt,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct VerifyTable {
    /// `standard`, `github`, `stripe`, `slack`, `shopify`, `twilio`, `meta`, `graph`, `hmac`, `token` or `jwt`.
    scheme: SchemeName,
    /// The name of the secret, or a list of two during a rotation. `jwt` takes none.
    secret: Option<Spanned<Value>>,
    /// How far from now a signed time may be, either way. Default: 5m.
    tolerance: Option<Spanned<Period>>,
    /// For `meta`: the name of the handshake's secret.
    verify_token: Option<Spanned<Name>>,
    /// For `hmac`: the header with the signature. For `token` and `jwt`: one with the token, in place of
    /// `Authorization`.
    header: Option<Spanned<String>>,
    /// For `token` and `jwt`: a query parameter with the token.
    query: Option<Spanned<String>>,
    /// For `hmac`: the text before the signature.
    prefix: Option<Spanned<String>>,
    /// For `hmac`: `sha256`, `sha1` or `sha512`. Default: `sha256`.
    algorithm: Option<Spanned<Algorithm>>,
    /// For `hmac`: `hex` or `base64`. Default: `hex`.
    encoding: Option<Spanned<Encoding>>,
    /// For `hmac`: a header of Unix seconds, which is held to `tolerance`.
    timestamp: Option<Spanned<String>>,
    /// For `hmac` with `timestamp`: the signed text, which ends with `{body}`. Default: `{timestamp}.{body}`.
    signs: Option<Spanned<String>>,
    /// For `jwt`: the URL of the issuer's keys; `https`, unless its host is loopback.
    jwks: Option<Spanned<String>>,
    /// For `jwt`: the `iss` that a token must have.
    issuer: Option<Spanned<String>>,
    /// For `jwt`: the `aud` that a token must have.
    audience: Option<Spanned<String>>,
    /// For `jwt`: text that each of these claims must be, or list.
    claims: Option<Spanned<BTreeMap<String, String>>>,
}

impl VerifyTable {
    pub fn check(mut self, span: Range<usize>) -> Result<Verify, Fault> {
        let verify = self.take(&span)?;
        macro_rules! left_over {
            ($($key:ident),+) => { None$(.or(self.$key.map(|value| (stringify!($key), value.span()))))+ };
        }
        let left_over = left_over!(secret, tolerance, verify_token, header, query, prefix, algorithm, encoding);
        match left_over.or(left_over!(timestamp, signs, jwks, issuer, audience, claims)) {
            Some((key, span)) => {
                let cause = format!("this `{}` check takes no `{key}`", verify.name());
                Err(Fault::new(cause, span, "remove it, or choose another scheme"))
            }
            None => Ok(verify),
        }
    }

    fn take(&mut self, span: &Range<usize>) -> Result<Verify, Fault> {
        let scheme = match self.scheme {
            SchemeName::Standard => Scheme::Standard,
            SchemeName::Github => Scheme::Github,
            SchemeName::Stripe => Scheme::Stripe,
            SchemeName::Slack => Scheme::Slack,
            SchemeName::Shopify => Scheme::Shopify,
            SchemeName::Twilio => Scheme::Twilio,
            SchemeName::Graph => Scheme::Graph,
            SchemeName::Meta => {
                let name = needed(&mut self.verify_token, "verify_token", "the name of the handshake's secret", span)?;
                Scheme::Meta { verify_token: name.into_inner() }
            }
            SchemeName::Hmac => Scheme::Hmac(self.take_hmac(span)?),
            SchemeName::Token => Scheme::Token(self.take_place()?),
            SchemeName::Jwt => return Ok(Verify::Jwt(self.take_jwt(span)?, self.take_place()?)),
        };
        let is_timed = matches!(
            scheme,
            Scheme::Standard | Scheme::Stripe | Scheme::Slack | Scheme::Hmac(Hmac { timestamp: Some(_), .. })
        );
        let tolerance = self.tolerance.take_if(|_| is_timed).map_or(TOLERANCE, Spanned::into_inner).0;
        let secrets = secret_names(&needed(&mut self.secret, "secret", "the name of a secret", span)?)?;
        Ok(Verify::Secret { scheme, secrets, tolerance })
    }

    fn take_hmac(&mut self, span: &Range<usize>) -> Result<Hmac, Fault> {
        let timestamp = match self.timestamp.take() {
            Some(header) => Some((header_name(&header)?, preamble(self.signs.take())?)),
            None => None,
        };
        Ok(Hmac {
            header: header_name(&needed(&mut self.header, "header", "the header that holds the signature", span)?)?,
            prefix: or_default(&mut self.prefix),
            algorithm: or_default(&mut self.algorithm),
            encoding: or_default(&mut self.encoding),
            timestamp,
        })
    }

    fn take_place(&mut self) -> Result<TokenPlace, Fault> {
        match (self.header.take(), self.query.take()) {
            (None, None) => Ok(TokenPlace::Bearer),
            (Some(header), None) => header_name(&header).map(TokenPlace::Header),
            (None, Some(query)) => Ok(TokenPlace::Query(query.into_inner())),
            (Some(_), Some(query)) => {
                Err(Fault::new("a token is looked for in one place", query.span(), "remove `header` or `query`"))
            }
        }
    }

    fn take_jwt(&mut self, span: &Range<usize>) -> Result<Jwt, Fault> {
        let jwks = needed(&mut self.jwks, "jwks", "the URL of the issuer's keys", span)?;
        if !Url::parse(jwks.get_ref()).is_ok_and(|url| is_safe_from_tampering(&url)) {
            let help = "give an https URL; plain http will do only for a loopback address";
            return Err(Fault::new("keys cannot be fetched safely from this", jwks.span(), help));
        }
        Ok(Jwt {
            jwks: jwks.into_inner(),
            issuer: needed(&mut self.issuer, "issuer", "the tokens' `iss`", span)?.into_inner(),
            audience: needed(&mut self.audience, "audience", "the tokens' `aud`", span)?.into_inner(),
            claims: or_default(&mut self.claims),
        })
    }
}

fn needed<T>(value: &mut Option<T>, key: &str, meaning: &str, span: &Range<usize>) -> Result<T, Fault> {
    let help = || format!("add {key} = \"…\", with {meaning}");
    value.take().ok_or_else(|| Fault::new(format!("this scheme needs `{key}`"), span.clone(), help()))
}

fn or_default<T: Default>(value: &mut Option<Spanned<T>>) -> T {
    value.take().map(Spanned::into_inner).unwrap_or_default()
}

fn secret_names(given: &Spanned<Value>) -> Result<Vec<Name>, Fault> {
    let names = given.get_ref().as_array().map_or(std::slice::from_ref(given.get_ref()), Vec::as_slice);
    if !(1..=2).contains(&names.len()) {
        let help = "name the new secret, and the old one for as long as it may still sign";
        return Err(Fault::new("a hook takes one secret, or two", given.span(), help));
    }
    names.iter().map(|name| name.as_str()?.parse().ok()).collect::<Option<_>>().ok_or_else(|| {
        let help = "write the bare name, like \"WEBHOOK_SECRET\", and store its value with `wharfie secrets set`";
        Fault::new("this is not a secret's name", given.span(), help)
    })
}

/// What is signed before the body.
fn preamble(signs: Option<Spanned<String>>) -> Result<String, Fault> {
    let Some(signs) = signs else { return Ok(format!("{}.", Hmac::TIMESTAMP)) };
    let before_body = signs.get_ref().strip_suffix("{body}").filter(|text| text.contains(Hmac::TIMESTAMP));
    before_body.map(str::to_owned).ok_or_else(|| {
        let help = "write it like \"v0:{timestamp}:{body}\"";
        Fault::new("the signed text must hold the time, and end with the body", signs.span(), help)
    })
}

fn is_safe_from_tampering(url: &Url) -> bool {
    match (url.scheme(), url.host()) {
        ("https", Some(_)) | ("http", Some(Host::Domain("localhost"))) => true,
        ("http", Some(Host::Ipv4(address))) => address.is_loopback(),
        ("http", Some(Host::Ipv6(address))) => address.is_loopback(),
        _ => false,
    }
}
