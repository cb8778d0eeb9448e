//! The table of routes, and finding a request's in it.

use std::borrow::Cow;

use axum::http::Method;
use percent_encoding::percent_decode_str;
use wharfie_model::BadInput;

/// What a route does, under the name that the security info gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum Action {
    Heartbeat,
    DropoffPayload,
    PickupPayload,
    PayloadInquiry,
    GetStatistics,
    SetMetrics,
    SetReference,
    GetReference,
    DropReference,
    ListReferences,
    SetBlob,
    GetBlob,
    DropBlob,
    ListBlobs,
    GetSecurityInfo,
    Clear,
    Reset,
    Shutdown,
}

impl Action {
    pub fn needs_admin(self) -> bool {
        matches!(self, Self::GetSecurityInfo | Self::Clear | Self::Reset | Self::Shutdown)
    }
}

pub struct Route {
    pub action: Action,
    pub method: Method,
    /// What follows `/dropzone/api/`.
    pub path: &'static str,
}

const fn route(action: Action, method: Method, path: &'static str) -> Route {
    Route { action, method, path }
}

/// The busiest come first.
pub static ROUTES: [Route; 18] = [
    route(Action::DropoffPayload, Method::POST, "payload/dropoff/{zone}"),
    route(Action::PickupPayload, Method::GET, "payload/pickup/{zone}"),
    route(Action::PayloadInquiry, Method::GET, "payload/inquiry/{zone}"),
    route(Action::Heartbeat, Method::GET, "heartbeat"),
    route(Action::GetStatistics, Method::GET, "statistics/{zone}"),
    route(Action::SetMetrics, Method::POST, "metrics/{zone}"),
    route(Action::SetReference, Method::POST, "reference/set/{zone}/{key}"),
    route(Action::GetReference, Method::GET, "reference/get/{zone}/{key}"),
    route(Action::DropReference, Method::DELETE, "reference/drop/{zone}/{key}"),
    route(Action::ListReferences, Method::GET, "reference/list/{zone}"),
    route(Action::SetBlob, Method::POST, "blob/set/{zone}/{key}"),
    route(Action::GetBlob, Method::GET, "blob/get/{zone}/{key}"),
    route(Action::DropBlob, Method::DELETE, "blob/drop/{zone}/{key}"),
    route(Action::ListBlobs, Method::GET, "blob/list/{zone}"),
    route(Action::GetSecurityInfo, Method::GET, "securityinfo"),
    route(Action::Clear, Method::GET, "clear/{zone}"),
    route(Action::Reset, Method::GET, "reset"),
    route(Action::Shutdown, Method::GET, "shutdown"),
];

/// A route with the names in its path. Those that it does not have are empty.
pub struct Call<'a> {
    pub route: &'static Route,
    pub zone: Cow<'a, str>,
    pub key: Cow<'a, str>,
    /// The names as they were sent.
    escaped: [&'a str; 2],
}

impl<'a> Call<'a> {
    /// A method matches only itself, so HEAD finds no route.
    pub fn of(method: &Method, path: &'a str) -> Option<Self> {
        // A client whose base URL ends in a slash sends `//api`.
        let (api, path) = path.strip_prefix("/dropzone")?.trim_start_matches('/').split_once('/')?;
        let path = path.strip_suffix('/').unwrap_or(path);
        let mut routes = ROUTES.iter().filter(|route| route.method == method && api.eq_ignore_ascii_case("api"));
        routes.find_map(|route| {
            let (mut segments, mut escaped) = (path.split('/'), [""; 2]);
            for expected in route.path.split('/') {
                let segment = segments.next().filter(|segment| !segment.is_empty())?;
                match expected {
                    "{zone}" => escaped[0] = segment,
                    "{key}" => escaped[1] = segment,
                    literal if literal.eq_ignore_ascii_case(segment) => {}
                    _ => return None,
                }
            }
            let [zone, key] = escaped.map(|name| percent_decode_str(name).decode_utf8_lossy());
            segments.next().is_none().then_some(Self { route, zone, key, escaped })
        })
    }

    /// Refuses names that lost something in being decoded, since two of them could then pass for one.
    pub fn check_names(&self) -> Result<(), BadInput> {
        if self.escaped.iter().all(|name| percent_decode_str(name).decode_utf8().is_ok()) {
            return Ok(());
        }
        Err(BadInput::Invalid("a name in the path is not UTF-8; encode it as UTF-8 before escaping it".into()))
    }
}
