//! Fills secrets into an upstream's settings, and notes what must be masked if it comes back.
//!
//! A host name, and a user beside a secret password, are left unmasked: they say who is calling whom,
//! and honest answers are full of them. Errors here are causes, and quote no value.

use base64::prelude::*;
use http::HeaderValue;
use url::{Position, Url};
use wharfie_model::{
    BadInput,
    secret::{ExposeSecret, SecretValues, Template, value_of},
};

use crate::Mask;

/// A shorter piece of a secret URL, like `/api/v2`, is no credential.
const SHORTEST_URL_PIECE: usize = 12;

pub(crate) struct Filler<'s> {
    secrets: &'s SecretValues,
    hidden: Vec<String>,
}

impl<'s> Filler<'s> {
    pub fn new(secrets: &'s SecretValues) -> Self {
        Self { secrets, hidden: Vec::new() }
    }

    pub fn text(&mut self, template: &Template) -> Result<String, String> {
        self.hidden.extend(self.values(template).map(str::to_owned));
        self.fill(template)
    }

    /// A user and a password. Where only the user is a secret, it is the key.
    pub fn pair(&mut self, user: &Template, password: &Template) -> Result<(String, String), String> {
        let user = if password.as_plain().is_some() { self.text(user)? } else { self.fill(user)? };
        Ok((user, self.text(password)?))
    }

    pub fn basic(&mut self, user: &str, password: &str) -> Result<HeaderValue, String> {
        let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
        let header = sensitive(&format!("Basic {encoded}"));
        self.hidden.push(encoded);
        header.ok_or_else(|| "its basic credentials do not fit in a header".into())
    }

    /// The URL of `setting`, as `parse` reads it.
    pub fn url<T>(
        &mut self,
        template: &Template,
        setting: &str,
        parse: impl FnOnce(&str) -> Result<T, BadInput>,
    ) -> Result<T, String> {
        let text = self.fill(template)?;
        let parsed = parse(&text).map_err(|fault| format!("its `{setting}` is unusable: {fault}"))?;
        let Ok(url) = Url::parse(&text) else { return Ok(parsed) };
        let query_values = url.query().into_iter().flat_map(|query| query.split('&'));
        let query_values = query_values.filter_map(|pair| Some(pair.split_once('=')?.1));
        let pieces = Vec::from_iter(query_values.chain([url.path().trim_matches('/')]));
        for value in self.values(template).map(str::trim) {
            if !url[Position::BeforeHost..Position::AfterPort].contains(&value.to_ascii_lowercase()) {
                // A server echoes the path or a parameter more often than the whole URL.
                let own = pieces.iter().filter(|piece| piece.len() >= SHORTEST_URL_PIECE && value.contains(**piece));
                self.hidden.extend(own.chain([&value]).map(|piece| (*piece).to_owned()));
            }
        }
        Ok(parsed)
    }

    pub fn mask(&self) -> Mask {
        Mask::of(self.hidden.iter().map(String::as_str))
    }

    /// Text that says who is calling, and so is not masked.
    pub fn fill(&self, template: &Template) -> Result<String, String> {
        template.fill(self.secrets).map(|text| text.expose_secret().to_owned()).map_err(|missing| missing.to_string())
    }

    fn values<'t>(&self, template: &'t Template) -> impl Iterator<Item = &'s str> + use<'s, 't> {
        let secrets = self.secrets;
        template.secrets().filter_map(move |name| value_of(name, secrets).ok())
    }
}

pub(super) fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text.trim()).ok()?;
    value.set_sensitive(true);
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn echoed(fill: impl FnOnce(&mut Filler, &dyn Fn(&str) -> Template), text: &str) -> String {
        let values =
            [("TENANT", "acme"), ("USER", "admin"), ("KEY", "k3y-k3y"), ("URL", "https://acme.example/T1/abcdefghij")];
        let secrets = values.map(|(name, value)| (name.parse().unwrap(), value.into())).into();
        let (mut filler, mut text) = (Filler::new(&secrets), text.to_owned());
        fill(&mut filler, &|text| text.parse().unwrap());
        filler.mask().apply(&mut text);
        text
    }

    #[test]
    fn a_secret_url_s_path_is_masked_but_not_its_host() {
        let text = "acme.example /T1/abcdefghij k3y-k3y";
        let of_url = |url| echoed(|filler, template| filler.url(&template(url), "url", |_| Ok(())).unwrap(), text);
        assert_eq!(of_url("{{secrets.URL}}"), "acme.example /************* k3y-k3y");
        assert_eq!(of_url("https://{{secrets.TENANT}}.example/{{secrets.KEY}}"), "acme.example /T1/abcdefghij *******");
    }

    #[test]
    fn a_secret_user_is_masked_only_where_it_is_the_key() {
        let with = |password| {
            let text = "admin k3y-k3y";
            echoed(|filler, template| _ = filler.pair(&template("{{secrets.USER}}"), &template(password)), text)
        };
        assert_eq!([with("{{secrets.KEY}}"), with("")], ["admin *******", "***** k3y-k3y"]);
    }
}
