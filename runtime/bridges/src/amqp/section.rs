//! The `[bridges.amqp]` section of a manifest.

use std::{collections::BTreeMap, ops::Range};

use lapin::types::ShortString;
use serde::Deserialize;
use toml::Spanned;
use wharfie_engine::{Bridges, Worker};
use wharfie_model::{BadInput, manifest::Fault, name::Name, quoted};

use super::BRIDGE;

const PREFETCH: u16 = 2_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    /// A broker from the settings. Default: `default`.
    broker: Option<Spanned<Name>>,
    /// The broker's queues whose messages become jobs.
    #[serde(default)]
    subscriptions: BTreeMap<Spanned<String>, SubscriptionSection>,
    /// The worker's queues whose jobs are published.
    #[serde(default)]
    queues: BTreeMap<Spanned<Name>, QueueSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SubscriptionSection {
    /// The broker that has the queue. Default: the section's.
    broker: Option<Spanned<Name>>,
    /// The worker's queue that takes the jobs. Default: the guest's only one.
    queue: Option<Spanned<Name>>,
    /// Messages that the broker may send ahead to each node, from 1 to 65,535. Default: 2000.
    prefetch: Option<Spanned<i64>>,
    /// Where the job's key is: `"routing_key"`, `{ header = "Tenant" }` or `{ pointer = "/customer/id" }`. A message
    /// with no such value has no key.
    key: Option<KeyFrom>,
    /// Set `false` if senders give different messages the same id. Default: `true`.
    drop_repeats: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct QueueSection {
    /// The broker to publish to. Default: the section's.
    broker: Option<Spanned<Name>>,
    /// Required. `""` is the default exchange, and needs a `routing_key`.
    exchange: Spanned<String>,
    /// The key of every message. Default: the job's `amqp-routing-key` header, or else the queue's name.
    routing_key: Option<Spanned<String>>,
}

/// Where in a message its job's key is.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum KeyFrom {
    RoutingKey,
    Header(String),
    Pointer(Pointer),
}

/// The unescaped steps of a JSON pointer into the body.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Pointer(pub Vec<String>);

impl TryFrom<String> for Pointer {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        wharfie_model::hook::pointer_steps(&text)
            .map(Self)
            .ok_or("this is not a JSON pointer; put a slash before each step")
    }
}

/// A broker's queue, and what becomes of its messages.
#[derive(Clone, PartialEq)]
pub(super) struct Source {
    pub broker: Name,
    pub name: ShortString,
    /// The queue that they join as jobs.
    pub queue: Name,
    pub prefetch: u16,
    pub key: Option<KeyFrom>,
    pub drops_repeats: bool,
}

/// Where a queue's jobs are published.
#[derive(Clone)]
pub(super) struct Target {
    pub broker: Name,
    pub exchange: ShortString,
    /// Without one, each job may give its own.
    pub routing_key: Option<ShortString>,
    pub queue: Name,
}

/// What one worker asks for.
#[derive(Default)]
pub(super) struct Plan {
    pub sources: Vec<Source>,
    pub targets: BTreeMap<Name, Target>,
}

/// Reads workers' sections, and judges those of new ones.
pub(super) struct Planner {
    pub bridges: Bridges,
    pub brokers: Vec<Name>,
}

impl Planner {
    /// What a deployed worker asks for.
    pub fn plan(&self, worker: &Worker) -> Plan {
        let read = worker.manifest.bridges.read(BRIDGE, |section: Section| section.plan(worker));
        let (namespace, name) = (&worker.namespace, &worker.manifest.name);
        let plan = read.inspect_err(
            |fault| tracing::error!(%namespace, worker = %name, "it is not connected to a broker: {fault}"),
        );
        plan.ok().flatten().unwrap_or_default()
    }

    /// The queues and exchanges that a worker would use, each as `BROKER/NAME`.
    pub fn claims(&self, worker: &Worker) -> Result<Vec<String>, BadInput> {
        let plan = worker.manifest.bridges.read(BRIDGE, |section: Section| section.plan(worker))?.unwrap_or_default();
        let sources = plan.sources.iter().map(|source| (&source.broker, &source.name));
        let targets = plan.targets.values().map(|target| match &target.routing_key {
            // The default exchange leads straight to the queue that the key names.
            Some(queue) if target.exchange.as_str().is_empty() => (&target.broker, queue),
            _ => (&target.broker, &target.exchange),
        });
        Ok(sources.chain(targets).map(|(broker, name)| format!("{broker}/{}", name.as_str())).collect())
    }

    /// Refuses a section that is wrong in itself, or beside the settings and the other workers.
    pub fn check(&self, worker: &Worker) -> Result<(), BadInput> {
        let judge = |section: Spanned<Section>| {
            let (place, section) = (section.span(), section.get_ref());
            if section.subscriptions.is_empty() && section.queues.is_empty() {
                let help = "add [bridges.amqp.subscriptions.NAME] or [bridges.amqp.queues.NAME]";
                return Err(Fault::new("[bridges.amqp] has no subscription and no queue", place, help));
            }
            let plan = section.plan(worker)?;
            let subscribing = section.subscriptions.iter().map(|(name, it)| (&it.broker, name.span()));
            let publishing = section.queues.iter().map(|(name, it)| (&it.broker, name.span()));
            subscribing
                .chain(publishing)
                .try_for_each(|(own, place)| self.check_broker(worker, section, own, place))?;
            self.check_clashes(worker, section, &plan)
        };
        worker.manifest.bridges.read(BRIDGE, judge).map(drop)
    }

    fn check_broker(
        &self,
        worker: &Worker,
        section: &Section,
        own: &Option<Spanned<Name>>,
        place: Range<usize>,
    ) -> Result<(), Fault> {
        let broker = section.broker(own);
        if self.brokers.contains(&broker) {
            return Ok(());
        }
        let help = match Vec::from_iter(self.brokers.iter().map(|name| &**name)).join(", ") {
            _ if !worker.namespace.is_default() => "ask the operator for its name".into(),
            none if none.is_empty() => {
                "start Wharfie with WHARFIE_AMQP_URL, or [amqp.brokers.NAME] in its settings file".into()
            }
            names => format!("set `broker` to one of: {names}"),
        };
        let place = own.as_ref().or(section.broker.as_ref()).map_or(place, Spanned::span);
        Err(Fault::new(format!("there is no broker \"{broker}\""), place, help))
    }

    /// Two workers on one queue would each get a share of its messages.
    fn check_clashes(&self, worker: &Worker, section: &Section, plan: &Plan) -> Result<(), Fault> {
        let others = self.bridges.known_workers(&worker.namespace);
        for other in others.iter().filter(|other| other.manifest.name != worker.manifest.name) {
            let theirs = self.plan(other).sources;
            let is_taken = |own: &Source| theirs.iter().any(|it| it.broker == own.broker && it.name == own.name);
            if let Some((name, _)) = section.subscriptions.keys().zip(&plan.sources).find(|(_, own)| is_taken(own)) {
                let cause =
                    format!("worker \"{}\" already subscribes to {}", other.manifest.name, quoted(name.get_ref()));
                return Err(Fault::new(cause, name.span(), "bind a queue for each worker in the broker"));
            }
        }
        Ok(())
    }
}

impl Section {
    fn plan(&self, worker: &Worker) -> Result<Plan, Fault> {
        let sources = self.subscriptions.iter().map(|(name, section)| self.source(worker, name, section));
        let targets = self.queues.iter().map(|(name, it)| Ok((name.get_ref().clone(), self.target(name, it)?)));
        Ok(Plan { sources: sources.collect::<Result<_, _>>()?, targets: targets.collect::<Result<_, Fault>>()? })
    }

    fn source(&self, worker: &Worker, name: &Spanned<String>, section: &SubscriptionSection) -> Result<Source, Fault> {
        if name.get_ref().is_empty() {
            return Err(Fault::new("this subscription has no name", name.span(), "give that of the broker's queue"));
        }
        let prefetch = section.prefetch.as_ref().map(|count| {
            let unfit = || Fault::new("`prefetch` is out of range", count.span(), "give a number from 1 to 65535");
            u16::try_from(*count.get_ref()).ok().filter(|count| *count > 0).ok_or_else(unfit)
        });
        let what = format!("subscription {}", quoted(name.get_ref()));
        Ok(Source {
            broker: self.broker(&section.broker),
            name: short("the queue's name", name)?,
            queue: worker.manifest.fed_queue(&what, section.queue.clone(), name.span())?,
            prefetch: prefetch.transpose()?.unwrap_or(PREFETCH),
            key: section.key.clone(),
            drops_repeats: section.drop_repeats.unwrap_or(true),
        })
    }

    fn target(&self, name: &Spanned<Name>, section: &QueueSection) -> Result<Target, Fault> {
        // There a job's own routing key could reach any of the broker's queues.
        if section.exchange.get_ref().is_empty() && section.routing_key.is_none() {
            let help = "add `routing_key`, with the name of the broker's queue";
            return Err(Fault::new("the default exchange needs a routing key", section.exchange.span(), help));
        }
        Ok(Target {
            broker: self.broker(&section.broker),
            exchange: short("the exchange's name", &section.exchange)?,
            routing_key: section.routing_key.as_ref().map(|key| short("the routing key", key)).transpose()?,
            queue: name.get_ref().clone(),
        })
    }

    fn broker(&self, own: &Option<Spanned<Name>>) -> Name {
        own.clone().or_else(|| self.broker.clone()).map_or_else(Name::default_namespace, Spanned::into_inner)
    }
}

fn short(what: &str, text: &Spanned<String>) -> Result<ShortString, Fault> {
    let help = "give at most 255 bytes, with no control character";
    let fit = ShortString::try_new(text.get_ref()).ok().filter(|text| !text.as_str().contains(char::is_control));
    fit.ok_or_else(|| Fault::new(format!("{what} cannot be sent to a broker"), text.span(), help))
}
