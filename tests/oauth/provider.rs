//! A strict OAuth provider with an API behind it. It checks PKCE, takes each code and refresh token
//! once, and revokes a whole family of tokens when a spent one comes back.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{Json, http::StatusCode};
use base64::prelude::*;
use reqwest::Url;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use crate::support::upstream::{MockUpstream, Received};

pub const CLIENT_SECRET: &str = "client-s3cret-value";

pub type Form = HashMap<String, String>;
type Answer = (StatusCode, Json<Value>);

#[derive(Default)]
pub struct Books {
    /// For each unspent code, the link's parameters and the user.
    codes: HashMap<String, (Form, String)>,
    /// Each user's family of tokens, by the number of its newest pair.
    families: HashMap<String, u32>,
    /// The users whose newest access token has been ended early.
    pub expired: HashSet<String>,
    pub refreshes: u32,
    pub reuses: u32,
    pub is_down: bool,
    pub gives_no_refresh_token: bool,
}

pub struct Provider {
    pub mock: MockUpstream,
    books: Arc<Mutex<Books>>,
    /// While it is true, a refresh is carried out but not answered.
    pub is_holding: watch::Sender<bool>,
}

pub fn form(encoded: &[u8]) -> Form {
    let url = Url::parse(&format!("http://localhost/?{}", str::from_utf8(encoded).unwrap())).unwrap();
    url.query_pairs().into_owned().collect()
}

impl Provider {
    pub async fn start() -> Self {
        let (books, is_holding) = (Arc::<Mutex<Books>>::default(), watch::Sender::new(false));
        let (shared, gate) = (books.clone(), is_holding.subscribe());
        let mock = MockUpstream::start(move |request| {
            let (answer, mut gate) = (shared.lock().unwrap().answer(&request), gate.clone());
            async move {
                if request.uri().path() == "/token" {
                    _ = gate.wait_for(|is_holding| !is_holding).await;
                }
                answer
            }
        });
        Self { mock: mock.await, books, is_holding }
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    /// The manifest's sections for an upstream of this provider's.
    pub fn upstream(&self, name: &str) -> String {
        let url = &self.mock.url;
        format!(
            r#"
            [upstreams.{name}]
            url = "{url}/api"
            [upstreams.{name}.oauth]
            grant = "authorization-code"
            authorize_url = "{url}/authorize"
            authorize_query = {{ access_type = "offline" }}
            token_url = "{url}/token"
            revoke_url = "{url}/revoke"
            client_id = "client"
            client_secret = "{{{{secrets.CLIENT_SECRET}}}}"
            scope = "read write"
            "#
        )
    }

    /// Has `user` agree to `link`, and gives the query that the browser is sent back with.
    pub fn consent(&self, link: &Value, user: &str) -> String {
        let (page, query) = link["url"].as_str().unwrap().split_once('?').unwrap();
        assert_eq!(page, format!("{}/authorize", self.mock.url));
        let asked = form(query.as_bytes());
        let fixed = ["response_type", "client_id", "scope", "access_type", "code_challenge_method"];
        assert_eq!(fixed.map(|name| asked[name].as_str()), ["code", "client", "read write", "offline", "S256"]);
        assert_eq!(asked["redirect_uri"], link["redirect_uri"]);
        let (state, code) = (asked["state"].clone(), format!("code-{}", asked["code_challenge"]));
        self.books().codes.insert(code.clone(), (asked, user.to_owned()));
        format!("state={state}&code={code}&iss=mock")
    }

    /// A refresh token that some other program was given.
    pub fn issue(&self, user: &str) -> String {
        self.books().next_pair(user).1.0["refresh_token"].as_str().unwrap().to_owned()
    }
}

impl Books {
    pub fn has_consent(&self, user: &str) -> bool {
        self.families.contains_key(user)
    }

    pub fn withdraw(&mut self, user: &str) {
        self.families.remove(user);
    }

    fn answer(&mut self, request: &Received) -> Answer {
        if request.uri().path().starts_with("/api") {
            return self.api(request.headers()["authorization"].to_str().unwrap());
        }
        let form = form(request.body());
        if self.is_down {
            return (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"error": "invalid_grant"})));
        } else if (form["client_id"].as_str(), form["client_secret"].as_str()) != ("client", CLIENT_SECRET) {
            return (StatusCode::UNAUTHORIZED, Json(json!({"error": "invalid_client"})));
        } else if request.uri().path() == "/revoke" {
            self.withdraw(parts(&form["token"]).0);
            return (StatusCode::OK, Json(json!({})));
        }
        let user = match form["grant_type"].as_str() {
            "authorization_code" => self.redeem(&form),
            "refresh_token" => self.refresh(&form["refresh_token"]),
            other => panic!("unexpected grant {other}"),
        };
        let refusal = json!({"error": "invalid_grant", "error_description": form.get("refresh_token")});
        user.map_or((StatusCode::BAD_REQUEST, Json(refusal)), |user| self.next_pair(&user))
    }

    fn api(&self, authorization: &str) -> Answer {
        assert!(authorization.starts_with("Bearer t0ken-access."));
        let (user, number) = parts(authorization);
        if self.families.get(user) != Some(&number) || self.expired.contains(user) {
            return (StatusCode::UNAUTHORIZED, Json(json!({})));
        }
        let refresh = (!self.gives_no_refresh_token).then(|| format!("t0ken-refresh.{user}.{number}"));
        (StatusCode::OK, Json(json!({"user": user, "echo": [authorization, refresh]})))
    }

    fn redeem(&mut self, form: &Form) -> Option<String> {
        let (asked, user) = self.codes.remove(&form["code"])?;
        let verifier = &form["code_verifier"];
        let is_proven = asked["code_challenge"] == BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier));
        (is_proven && (43..=128).contains(&verifier.len()) && asked["redirect_uri"] == form["redirect_uri"])
            .then_some(user)
    }

    fn refresh(&mut self, token: &str) -> Option<String> {
        let (user, number) = parts(token);
        self.refreshes += 1;
        if *self.families.get(user)? != number {
            self.reuses += 1;
            self.withdraw(user);
            return None;
        }
        Some(user.to_owned())
    }

    fn next_pair(&mut self, user: &str) -> Answer {
        self.expired.remove(user);
        let number = self.families.entry(user.to_owned()).and_modify(|number| *number += 1).or_insert(1);
        let mut answer = json!({"access_token": format!("t0ken-access.{user}.{number}"), "token_type": "Bearer"});
        if !self.gives_no_refresh_token {
            (answer["refresh_token"], answer["expires_in"]) =
                (json!(format!("t0ken-refresh.{user}.{number}")), json!(3600));
        }
        (StatusCode::OK, Json(answer))
    }
}

/// A token's user and number.
fn parts(token: &str) -> (&str, u32) {
    let [_, user, number] = Vec::from_iter(token.split('.'))[..] else { panic!("{token} is not a token") };
    (user, number.parse().unwrap())
}
