//! OpenTelemetry spans for enqueues, runs and calls to the outside. Where they go is the binary's business.
//!
//! A trace passes from node to node in each job's own `traceparent` header. A span holds names, numbers and kinds
//! of failure, and nothing that a payload, a secret, a URL's path or a message could put there.

mod context;

use std::sync::Arc;

use http::{HeaderMap, Method, Response};
use opentelemetry::{
    Context, KeyValue, Value,
    global::BoxedTracer,
    trace::{SpanBuilder, SpanContext, SpanKind, Status, TraceContextExt},
};
use wharfie_model::{
    attempt::Ending,
    job::{Headers, Job},
    name::Name,
    sql::SqlError,
    upstream::CallError,
};
use wharfie_outbound::Call;

use crate::{Queue, Worker};

const KNOWN_METHODS: [Method; 7] =
    [Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::OPTIONS];

/// Starts spans. The default starts none, and touches no header.
#[derive(Clone, Default)]
pub struct Traces(Option<Arc<BoxedTracer>>);

/// It ends when the last of its clones is dropped, if not before.
#[derive(Clone)]
pub(crate) struct Span {
    tracer: Arc<BoxedTracer>,
    context: Context,
}

/// The span of a request that adds jobs. It counts as failed unless it is told that they were accepted.
pub struct Sending(Option<Box<Span>>);

impl Traces {
    /// Starts them with `tracer`.
    pub fn new(tracer: BoxedTracer) -> Self {
        Self(Some(Arc::new(tracer)))
    }

    /// For a request with these `headers` that adds `jobs` to `queue`. Each job joins its trace, unless it names another.
    pub fn send<'a>(
        &self,
        queue: &Queue,
        headers: &HeaderMap,
        jobs: impl IntoIterator<Item = &'a mut Headers>,
    ) -> Sending {
        let Some(tracer) = &self.0 else { return Sending(None) };
        let span = Span::sending(tracer, queue, context::of_request(headers));
        let mut count = 0_i64;
        for headers in jobs {
            count += 1;
            if context::of_job(headers).is_none() {
                span.pass_to(headers);
            }
        }
        if count != 1 {
            span.set("messaging.batch.message_count", count);
        }
        Sending(Some(Box::new(span)))
    }

    /// For a delivery to a hook, whose job has the request's `headers`.
    pub(crate) fn deliver(&self, queue: &Queue, hook: &Name, headers: &mut Headers) -> Sending {
        Sending(self.0.as_ref().map(|tracer| {
            let span = Span::sending(tracer, queue, context::of_job(headers));
            span.set("wharfie.hook", hook.to_string());
            span.pass_to(headers);
            Box::new(span)
        }))
    }

    /// The headers of a job that is to carry on the trace of one with `headers`.
    pub(crate) fn following(&self, headers: &Headers) -> Headers {
        self.carrying(|| context::of_job(headers))
    }

    /// The same for a job that answers a request.
    pub(crate) fn answering(&self, request: &HeaderMap) -> Headers {
        self.carrying(|| context::of_request(request))
    }

    fn carrying(&self, parent: impl FnOnce() -> Option<SpanContext>) -> Headers {
        let mut headers = Headers::new();
        if let Some(parent) = self.0.as_ref().and_then(|_| parent()) {
            context::put_on_job(&parent, &mut headers);
        }
        headers
    }

    /// For one run of `worker`: for a job of `queue`, or else to answer a request.
    pub(crate) fn run(&self, worker: &Worker, queue: Option<&Queue>, job: &Job) -> Option<Span> {
        let (tracer, name) = (self.0.as_ref()?, &worker.manifest.name);
        let mut attributes = vec![
            KeyValue::new("wharfie.namespace", worker.namespace.to_string()),
            KeyValue::new("wharfie.worker", name.to_string()),
            KeyValue::new("wharfie.worker.version", i64::from(worker.version.number)),
        ];
        attributes.extend(job.connection.as_ref().map(|it| KeyValue::new("wharfie.connection", it.to_string())));
        let builder = match queue {
            Some(queue) => {
                attributes.extend(messaging("process", queue));
                attributes.push(KeyValue::new("messaging.message.id", job.id.to_string()));
                SpanBuilder::from_name(format!("process {}", queue.name)).with_kind(SpanKind::Consumer)
            }
            None => SpanBuilder::from_name(format!("reply {name}")).with_kind(SpanKind::Server),
        };
        Some(Span::start(tracer, builder.with_attributes(attributes), &remote(context::of_job(&job.headers))))
    }
}

impl Sending {
    /// Ends it well.
    pub fn accepted(mut self) {
        self.0 = None;
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        if let Some(span) = &self.0 {
            span.fail("not accepted".into());
        }
    }
}

impl Span {
    fn start(tracer: &Arc<BoxedTracer>, builder: SpanBuilder, parent: &Context) -> Self {
        Self {
            tracer: tracer.clone(),
            context: Context::new().with_span(builder.start_with_context(&**tracer, parent)),
        }
    }

    fn sending(tracer: &Arc<BoxedTracer>, queue: &Queue, parent: Option<SpanContext>) -> Self {
        let namespace = KeyValue::new("wharfie.namespace", queue.namespace.to_string());
        let builder = SpanBuilder::from_name(format!("send {}", queue.name)).with_kind(SpanKind::Producer);
        Self::start(
            tracer,
            builder.with_attributes(messaging("send", queue).into_iter().chain([namespace])),
            &remote(parent),
        )
    }

    /// Puts a job that this run enqueues under it, unless the guest names another trace for that job.
    pub fn adopt(&self, headers: &mut Headers) {
        let own = self.context.span().span_context().trace_id();
        if context::of_job(headers).is_none_or(|named| named.trace_id() == own) {
            self.pass_to(headers);
        }
    }

    /// Ends a run's span.
    pub fn end(&self, ending: Ending) {
        let word = format!("{ending:?}").to_lowercase();
        self.set("wharfie.outcome", word.clone());
        if matches!(ending, Ending::Failed | Ending::Fatal) {
            self.fail(word);
        }
        self.context.span().end();
    }

    /// The span of a `call` that this run makes, which the call then names to its server.
    pub fn call(&self, call: &mut Call) -> Self {
        // Any other is the guest's own text.
        let method = KNOWN_METHODS.iter().find(|known| **known == *call.method()).map(Method::to_string);
        let mut attributes =
            vec![KeyValue::new("http.request.method", method.clone().unwrap_or_else(|| "_OTHER".into()))];
        if let Some((host, port)) = call.server() {
            attributes.extend([
                KeyValue::new("server.address", host.to_owned()),
                KeyValue::new("server.port", i64::from(port)),
            ]);
        }
        let upstream = call.target().split('/').next().unwrap_or_default();
        let span = self.client(method.as_deref().unwrap_or("HTTP"), upstream, attributes);
        context::put_on_request(span.context.span().span_context(), call.headers_mut());
        span
    }

    /// Ends a call's span.
    pub fn answered<B>(self, answer: &Result<Response<B>, CallError>) {
        match answer.as_ref().map(|response| response.status().as_u16()) {
            Ok(status) => {
                self.set("http.response.status_code", i64::from(status));
                if status >= 400 {
                    self.fail(status.to_string());
                }
            }
            Err(error) => self.fail(format!("{:?}", error.kind).to_lowercase()),
        }
    }

    fn client(&self, operation: &str, upstream: &str, mut attributes: Vec<KeyValue>) -> Self {
        attributes.push(KeyValue::new("wharfie.upstream", upstream.to_owned()));
        let builder = SpanBuilder::from_name(format!("{operation} {upstream}")).with_kind(SpanKind::Client);
        Self::start(&self.tracer, builder.with_attributes(attributes), &self.context)
    }

    fn pass_to(&self, headers: &mut Headers) {
        context::put_on_job(self.context.span().span_context(), headers);
    }

    fn set(&self, key: &'static str, value: impl Into<Value>) {
        self.context.span().set_attribute(KeyValue::new(key, value));
    }

    fn fail(&self, kind: String) {
        self.set("error.type", kind);
        self.context.span().set_status(Status::error(""));
    }
}

/// Does `work` on a SQL upstream, in a span of its own if the `run` has one.
pub(crate) async fn in_sql_span<T>(
    run: Option<&Span>,
    (operation, upstream): (&str, &str),
    work: impl Future<Output = Result<T, SqlError>>,
) -> Result<T, SqlError> {
    let span = run.map(|run| run.client(operation, upstream, vec![KeyValue::new("db.system.name", "postgresql")]));
    let done = work.await;
    if let (Some(span), Err(error)) = (span, &done) {
        // The database chooses the code, and a SQLSTATE has five characters.
        span.fail(error.code.clone().filter(|code| code.len() == 5).unwrap_or_else(|| "_OTHER".into()));
    }
    done
}

fn messaging(operation: &'static str, queue: &Queue) -> [KeyValue; 4] {
    [
        KeyValue::new("messaging.system", "wharfie"),
        KeyValue::new("messaging.operation.name", operation),
        KeyValue::new("messaging.operation.type", operation),
        KeyValue::new("messaging.destination.name", queue.name.to_string()),
    ]
}

fn remote(parent: Option<SpanContext>) -> Context {
    parent.map_or_else(Context::new, |parent| Context::new().with_remote_span_context(parent))
}
