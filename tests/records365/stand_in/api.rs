//! What each route of the Connector API, and the storage behind it, does with a request.

use std::collections::HashMap;

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{Books, Fault, Received};

/// An answer, or the way in which the request breaks the protocol.
type Served = Result<Response, String>;

impl Received {
    /// Queries spell their fields with a capital.
    fn text(&self, field: &str) -> &str {
        let found =
            self.fields.as_object().and_then(|all| all.iter().find(|(name, _)| name.eq_ignore_ascii_case(field)));
        found.and_then(|(_, value)| value.as_str()).unwrap_or_default()
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    fn storage_key(&self) -> String {
        hex::encode(["connectorId", "itemExternalId", "binaryExternalId"].map(|field| self.text(field)).join("\n"))
    }
}

fn answer(response: impl IntoResponse) -> Served {
    Ok(response.into_response())
}

impl Books {
    pub(super) fn serve(&mut self, route: &str, request: &Received) -> Served {
        let tenant = request.header("authorization").and_then(|token| self.tokens.get(token));
        if route != "storage" && tenant.is_none() {
            return answer(Fault::Status(401));
        }
        if route == "ConnectorConfigurations" {
            return answer(Json(&self.configurations));
        }
        let connector = self.connectors.get_mut(request.text("connectorId")).ok_or("no such connector")?;
        if route != "storage" && tenant != Some(&connector.tenant) {
            return Err("the token is of another tenant".into());
        }
        connector.calls += 1;
        let scripted = connector.script.get_mut(route).and_then(|faults| faults.pop_front());
        let fault = scripted.or(connector.refusal.filter(|_| route != "Notifications"));
        let Some(fault) = fault.or_else(|| self.chaos.as_mut()?.draw(route)) else { return self.act(route, request) };
        *self.injected.entry(fault).or_default() += 1;
        if fault == Fault::DropAfter {
            self.act(route, request)?;
        }
        answer(fault)
    }

    fn act(&mut self, route: &str, request: &Received) -> Served {
        let (id, item) = (request.text("connectorId"), request.text("itemExternalId"));
        let connector = self.connectors.get_mut(id).unwrap();
        match (request.head.method.as_str(), route) {
            ("POST", "Items") => keep(&mut connector.items, request.text("externalId"), &request.fields),
            ("POST", "Aggregations") => keep(&mut connector.aggregations, request.text("externalId"), &request.fields),
            ("PUT", "AuditEvents") => {
                keep(&mut connector.audit_events, request.text("eventExternalId"), &request.fields)
            }
            ("POST", "Binaries/GetSASToken") if connector.has_no_storage => answer(Fault::Status(405)),
            ("POST", "Binaries/GetSASToken" | "Binaries") if !connector.items.contains_key(item) => {
                Err("the binary came before its record".into())
            }
            ("POST", "Binaries/GetSASToken") => {
                let url = format!("{}/storage?connectorId={id}&sig={}", self.url, request.storage_key());
                let address = json!({"url": url, "maxFileSize": connector.max_file_size.unwrap_or(5 << 30)});
                answer((StatusCode::ACCEPTED, Json(address)))
            }
            ("PUT", "storage") => {
                let headers = ["x-ms-blob-type", "content-length", "authorization"].map(|name| request.header(name));
                if headers != [Some("BlockBlob"), Some(&request.size.to_string()), None] {
                    return Err(format!("an upload with {headers:?}"));
                }
                let name = percent_decode_str(request.header("x-ms-meta-itembinary_filename").unwrap_or_default());
                self.stored
                    .insert(request.text("sig").into(), (request.sum, request.size, name.decode_utf8_lossy().into()));
                answer(StatusCode::CREATED)
            }
            ("POST", "Binaries/NotifyBinarySubmission") => {
                let (sum, size, name) = self.stored.get(&request.storage_key()).ok_or("nothing was uploaded")?;
                if request.fields["fileSize"] != *size {
                    return Err(format!("{size} bytes were uploaded"));
                }
                connector.binaries.insert(item.into(), (*sum, name.clone()));
                answer(StatusCode::OK)
            }
            ("POST", "Binaries") => {
                connector.binaries.insert(item.into(), (request.sum, request.text("fileName").into()));
                answer(StatusCode::OK)
            }
            ("GET", "Notifications") => answer(Json(&connector.notifications)),
            ("POST", "Notifications") => {
                let place = connector.notifications.iter().position(|one| one["id"] == request.text("notificationId"));
                let Some(place) = place else { return answer(Fault::Status(404)) };
                connector.notifications.remove(place);
                connector.acknowledgements.push(request.fields.clone());
                answer(StatusCode::OK)
            }
            _ => Err("no such route".into()),
        }
    }
}

/// The same submission a second time is a conflict.
fn keep(kept: &mut HashMap<String, String>, id: &str, body: &Value) -> Served {
    let json = body.to_string();
    if kept.get(id) == Some(&json) {
        return answer(Fault::Status(409));
    }
    kept.insert(id.into(), json);
    answer(Json(json!({})))
}
