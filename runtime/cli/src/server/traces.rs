//! Sends spans to a collector by OTLP over HTTP, if the standard `OTEL_*` variables ask for that.
//!
//! The SDK keeps them in a bounded queue, drops what does not fit, and exports from a thread of its own.

use std::{
    env, fmt,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use opentelemetry::{Key, KeyValue, global::BoxedTracer, trace::TracerProvider};
use opentelemetry_http::{HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tokio::{runtime::Handle, task::spawn_blocking, time::timeout};
use wharfie_engine::Traces;
use wharfie_outbound::{Errand, Outbound};

/// The standard's default.
const EXPORT_TIME: Duration = Duration::from_secs(10);
/// How long a node that is stopping waits for its last spans to be taken.
const LAST_EXPORT_TIME: Duration = Duration::from_secs(2);
const ANSWER_BYTES: usize = 64 << 10;

/// Exports spans until it is stopped.
pub struct Export(Option<SdkTracerProvider>);

impl Export {
    /// The variables are often set for a whole cluster, so one that cannot be followed stops only the traces.
    pub fn start(outbound: &Outbound, node: i64) -> Self {
        Self(provider(outbound, node).unwrap_or_else(|error| {
            tracing::error!("no traces are sent: {error:#}");
            None
        }))
    }

    pub fn traces(&self) -> Traces {
        let tracer = self.0.as_ref().map(|provider| BoxedTracer::new(Box::new(provider.tracer("wharfie"))));
        tracer.map(Traces::new).unwrap_or_default()
    }

    pub async fn stop(self) {
        if let Some(provider) = self.0 {
            _ = spawn_blocking(move || provider.shutdown_with_timeout(LAST_EXPORT_TIME)).await;
        }
    }
}

fn provider(outbound: &Outbound, node: i64) -> Result<Option<SdkTracerProvider>> {
    let is_wanted = match variable("OTEL_TRACES_EXPORTER") {
        Some(exporters) => exporters.split(',').any(|exporter| exporter.trim() == "otlp"),
        None => otlp_variable("ENDPOINT").is_some(),
    };
    if !is_wanted || variable("OTEL_SDK_DISABLED").as_deref() == Some("true") {
        return Ok(None);
    }
    for (setting, supported) in [("PROTOCOL", "http/protobuf"), ("COMPRESSION", "none")] {
        ensure!(
            otlp_variable(setting).is_none_or(|value| value == supported),
            "set OTEL_EXPORTER_OTLP_TRACES_{setting} to {supported}, which is all that is supported"
        );
    }
    ensure!(
        otlp_variable("ENDPOINT").is_none_or(|url| url.starts_with("http://") || url.starts_with("https://")),
        "the collector's endpoint must start with http:// or https://, like http://localhost:4318"
    );
    let millis = otlp_variable("TIMEOUT").and_then(|millis| millis.parse().ok()).filter(|millis| *millis > 0);
    let collector = Collector {
        outbound: outbound.clone(),
        runtime: Handle::current(),
        time: millis.map_or(EXPORT_TIME, Duration::from_millis),
        is_failing: AtomicBool::new(false),
    };
    let exporter = SpanExporter::builder().with_http().with_http_client(collector).build()?;
    Ok(Some(SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource(node)).build()))
}

/// What the variables say of this service, over what it knows of itself.
fn resource(node: i64) -> Resource {
    let given = Resource::builder().build();
    let is_given = |key| given.get(&Key::new(key)).is_some_and(|value| !value.as_str().starts_with("unknown_service"));
    let own = [
        ("service.name", "wharfie".to_owned()),
        ("service.version", env!("CARGO_PKG_VERSION").to_owned()),
        ("service.instance.id", node.to_string()),
    ];
    let own = own.into_iter().filter(|(key, _)| !is_given(*key)).map(|(key, value)| KeyValue::new(key, value));
    Resource::builder().with_attributes(own).build()
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty())
}

fn otlp_variable(setting: &str) -> Option<String> {
    ["TRACES_", ""].into_iter().find_map(|signal| variable(&format!("OTEL_EXPORTER_OTLP_{signal}{setting}")))
}

struct Collector {
    outbound: Outbound,
    /// The exporter's thread has none.
    runtime: Handle,
    time: Duration,
    /// So that an outage is logged once.
    is_failing: AtomicBool,
}

impl Collector {
    async fn post(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let (outbound, time, url) = (self.outbound.clone(), self.time, request.uri().to_string().parse()?);
        let request = request.map(|body| Full::new(body).map_err(|never| match never {}).boxed_unsync());
        let posting = async move {
            let errand = Errand { title: "the collector", is_named: true, timeout: time, most_bytes: ANSWER_BYTES };
            timeout(time, outbound.run_errand(&errand, &url, request)).await
        };
        Ok(self.runtime.spawn(posting).await?.context("the collector did not answer in time")??)
    }
}

#[async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let answer = self.post(request).await;
        let fault = match &answer {
            Ok(response) if response.status().is_success() => None,
            Ok(response) => Some(format!("the collector answered {}", response.status())),
            Err(error) => Some(error.to_string()),
        };
        match (self.is_failing.swap(fault.is_some(), Ordering::Relaxed), fault) {
            (false, Some(fault)) => tracing::warn!("spans cannot be sent, and may be dropped: {fault}"),
            (true, None) => tracing::info!("spans are being sent again"),
            _ => {}
        }
        Ok(answer?)
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collector").finish_non_exhaustive()
    }
}
