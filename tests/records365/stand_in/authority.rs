//! The part of Entra ID that the bridge meets: tokens for the client, and signed ones for pushes.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use super::Books;

pub const CLIENT_ID: &str = "00000000-0000-0000-0000-000000000001";
pub const CLIENT_SECRET: &str = "example-secret";
pub const AUDIENCE: &str = "api://records365";
/// The Ed25519 key pair of RFC 8037's examples.
pub const PRIVATE_KEY: &str = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60";
const PUBLIC_KEY: &str = "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo";

pub fn keys() -> Response {
    Json(json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "x": PUBLIC_KEY}]})).into_response()
}

pub fn sign(claims: &Value, private_key: &str) -> String {
    let pkcs8 = hex::decode(format!("302e020100300506032b657004220420{private_key}")).unwrap();
    jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), claims, &EncodingKey::from_ed_der(&pkcs8)).unwrap()
}

impl Books {
    pub(super) fn issue_token(&mut self, tenant: &str, form: &Value) -> Response {
        let wanted = json!({"grant_type": "client_credentials", "client_id": CLIENT_ID,
            "client_secret": CLIENT_SECRET, "scope": format!("{AUDIENCE}/.default")});
        if *form != wanted || self.tenants_without_consent.contains(tenant) {
            let refusal = json!({"error": "invalid_client", "error_description": format!("no use for {form}")});
            return (StatusCode::UNAUTHORIZED, Json(refusal)).into_response();
        }
        self.tokens_issued += 1;
        let token = format!("access-token-{}", self.tokens_issued);
        self.tokens.insert(format!("Bearer {token}"), tenant.to_owned());
        Json(json!({"access_token": token, "expires_in": 3600})).into_response()
    }
}
