//! Publishing one queue's jobs: many at once, each answered by the broker's confirm.
//!
//! While the broker is away a job waits here, in the attempt that it has begun.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use lapin::{
    Channel, Confirmation, ErrorKind, ExchangeKind,
    options::{BasicPublishOptions, ConfirmSelectOptions, ExchangeDeclareOptions},
    protocol::{AMQPErrorKind, AMQPHardError, AMQPSoftError},
    types::FieldTable,
};
use serde_json::json;
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;
use wharfie_model::{
    attempt::Outcome,
    job::{Body, Job},
    quoted,
};

use super::{
    broker::{Brokers, Link, explain},
    message::Outgoing,
    section::Target,
};
use crate::{foreign::pause_after_errors, part::Part};

const BATCH: usize = 1_024;
const WATCH_EVERY: Duration = Duration::from_secs(1);
/// How long a job waits after the broker has declined it, as it does while a queue is full.
const AFTER_NACK: Duration = Duration::from_secs(5);

/// The handle of a task that owns the connection, and ends with it.
pub(super) struct Publisher {
    target: Target,
    requests: mpsc::Sender<Request>,
    _task: AbortOnDropHandle<()>,
}

struct Request {
    message: Outgoing,
    reply: oneshot::Sender<Outcome>,
}

impl Publisher {
    pub fn start(brokers: Brokers, target: Target, part: Arc<Part>) -> Self {
        let (requests, waiting) = mpsc::channel(BATCH);
        let sender = Sender { brokers, target: target.clone(), part };
        Self { target, requests, _task: AbortOnDropHandle::new(tokio::spawn(sender.run(waiting))) }
    }

    /// Returns once the broker has answered for the job's message, however long it is away.
    pub async fn publish(&self, job: &Job) -> Outcome {
        let message = match Outgoing::of(job, &self.target) {
            Ok(message) => message,
            Err(cause) => return Outcome::Fatal(cause),
        };
        let (reply, outcome) = oneshot::channel();
        _ = self.requests.send(Request { message, reply }).await;
        outcome.await.unwrap_or_else(|_| Outcome::Retry("the publisher hit an internal fault; see the log".into()))
    }
}

struct Sender {
    brokers: Brokers,
    target: Target,
    part: Arc<Part>,
}

impl Sender {
    async fn run(self, mut waiting: mpsc::Receiver<Request>) {
        let (mut unanswered, mut errors) = (Vec::new(), 0_u32);
        loop {
            let cause = match self.open().await {
                Ok((link, ())) => {
                    let cause = tokio::select! {
                        biased;
                        error = self.send_all(&link, &mut waiting, &mut unanswered, &mut errors) => explain(&error),
                        () = self.watch(&link) => "the connection is closed".into(),
                    };
                    format!("cannot publish to broker \"{}\": {cause}", self.target.broker)
                }
                Err(cause) => cause,
            };
            self.part.report(Some(cause));
            errors = errors.saturating_add(1);
            sleep(pause_after_errors(errors)).await;
        }
    }

    async fn open(&self) -> Result<(Link, ()), String> {
        let exchange = self.target.exchange.clone();
        let prepare = |channel: Channel| async move {
            // The default exchange always exists, and may not be asked for.
            if !exchange.is_empty() {
                let only_look = ExchangeDeclareOptions { passive: true, ..ExchangeDeclareOptions::default() };
                channel.exchange_declare(exchange, ExchangeKind::Direct, only_look, FieldTable::default()).await?;
            }
            channel.confirm_select(ConfirmSelectOptions::default()).await
        };
        self.brokers.open(&self.target.broker, &self.part.title, "publish to", prepare).await
    }

    /// Reports on a link until it has closed, which an idle publisher would not notice otherwise.
    async fn watch(&self, link: &Link) {
        let blocked = || format!("broker \"{}\" blocks publishers, for lack of memory or disk", self.target.broker);
        while link.is_open() {
            self.part.report(link.is_blocked().then(blocked));
            sleep(WATCH_EVERY).await;
        }
        // A message in flight learns the broker's reason, and gets the time to.
        sleep(WATCH_EVERY).await;
    }

    /// Publishes until the link fails, and leaves what is then `unanswered` there.
    async fn send_all(
        &self,
        link: &Link,
        waiting: &mut mpsc::Receiver<Request>,
        unanswered: &mut Vec<Request>,
        errors: &mut u32,
    ) -> lapin::Error {
        // A broker refuses a message by closing the channel on all. Sent one by one, the rest get through.
        loop {
            unanswered.retain(|request| !request.reply.is_closed());
            let count = if unanswered.is_empty() { waiting.recv_many(unanswered, BATCH).await } else { 1 };
            if count == 0 {
                return std::future::pending().await;
            }
            match self.send(link, unanswered, count).await {
                Ok(()) => *errors = 0,
                Err(error) => return error,
            }
        }
    }

    /// Publishes the first `count` requests, and takes out those that it can answer.
    async fn send(&self, link: &Link, requests: &mut Vec<Request>, count: usize) -> lapin::Result<()> {
        let publishing = requests[..count].iter().map(|Request { message, reply }| async move {
            // Its job was cancelled while it waited for a link.
            if reply.is_closed() {
                return Ok(None);
            }
            let (exchange, key) = (self.target.exchange.clone(), message.routing_key.clone());
            let options = BasicPublishOptions { mandatory: true, immediate: false };
            let sent = link.channel.basic_publish(exchange, key, options, &message.body, message.properties.clone());
            sent.await?.await.map(Some)
        });
        let answers: Vec<lapin::Result<_>> = join_all(publishing).await;
        // The client hands a returned message to whichever confirm comes next, so only its id tells whose it is.
        let returned = Vec::from_iter(answers.iter().flatten().flatten().filter_map(|answer| match answer {
            Confirmation::Ack(returned) | Confirmation::Nack(returned) => returned.as_ref(),
            Confirmation::NotRequested => None,
        }));
        let (later, mut published, mut failure) = (requests.split_off(count), 0, None);
        for (request, answer) in std::mem::take(requests).into_iter().zip(&answers) {
            let id = request.message.properties.message_id();
            failure = failure.or(answer.as_ref().err());
            let outcome = match answer {
                Ok(None) => continue,
                Ok(_) if returned.iter().any(|it| it.properties.message_id() == id) => self.unroutable(&request),
                Ok(Some(Confirmation::Ack(_))) => {
                    published += 1;
                    self.done(&request)
                }
                Ok(_) => self.declined(),
                Err(error) if count == 1 && is_refusal(error) => self.refused(error),
                Err(_) => {
                    requests.push(request);
                    continue;
                }
            };
            _ = request.reply.send(outcome);
        }
        requests.extend(later);
        self.part.count("published", published);
        failure.cloned().map_or(Ok(()), Err)
    }

    fn done(&self, request: &Request) -> Outcome {
        let (exchange, key) = (self.target.exchange.as_str(), request.message.routing_key.as_str());
        Outcome::Done(Body::json(json!({ "exchange": exchange, "routing_key": key }).to_string()))
    }

    fn unroutable(&self, request: &Request) -> Outcome {
        let (exchange, key) = (quoted(self.target.exchange.as_str()), quoted(request.message.routing_key.as_str()));
        let cause = format!("exchange {exchange} has no queue for routing key {key}; bind one in the broker");
        self.part.note("unroutable", &cause);
        Outcome::Retry(cause)
    }

    fn declined(&self) -> Outcome {
        let error = format!("broker \"{}\" declined the message; a queue there may be full", self.target.broker);
        self.part.note("declined", &error);
        Outcome::Throttled { delay: AFTER_NACK, error }
    }

    fn refused(&self, error: &lapin::Error) -> Outcome {
        let cause = format!("broker \"{}\" refused the message: {}", self.target.broker, explain(error));
        self.part.note("refused", &cause);
        Outcome::Retry(cause)
    }
}

/// Whether an error is about the message, and not about the broker or its exchange.
fn is_refusal(error: &lapin::Error) -> bool {
    match error.kind() {
        ErrorKind::ProtocolError(error) => !matches!(
            error.kind(),
            AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND)
                | AMQPErrorKind::Hard(AMQPHardError::CONNECTIONFORCED | AMQPHardError::INTERNALERROR)
        ),
        ErrorKind::SerialisationError(_) => true,
        _ => false,
    }
}
