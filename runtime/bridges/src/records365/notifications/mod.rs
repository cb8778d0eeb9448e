//! What notifications do, whether they were pushed or fetched. Each may come late, or more than once.

mod configurations;
mod errands;
mod filters;
mod poll;
mod push;
mod secrets;
mod shapes;

use std::{sync::Arc, time::Duration};

use foldhash::HashSet;
use wharfie_engine::{Connection, Error, Result, access::Actor};
use wharfie_model::{BadInput, id::JobId, name::Name, quoted, time::Time};

pub(super) use self::push::routes;
use self::shapes::{Notification, one_id};
use super::{NAME, Records365, Target, api::Api};

/// Whom a notification is known to come from.
struct Sender<'a> {
    tenant: Name,
    /// The registrations that it may speak for, of which there is at least one.
    registrations: Vec<&'a Api>,
}

enum Handled {
    Done,
    /// This disposal has not ended.
    UnderWay(JobId),
    /// It concerns what is not its sender's, as this says.
    Foreign(String),
}

/// What a notification is about.
struct Subject<'a> {
    connector: Name,
    tenant: Name,
    api: &'a Api,
    connection: Option<Arc<Connection>>,
    told_at: Time,
}

impl Subject<'_> {
    fn connection(&self) -> Result<&Connection> {
        self.connection.as_deref().ok_or_else(|| {
            let connector = &self.connector;
            Error::NotFound(format!(
                "connector {connector} has no connection; save its configuration in Records365 again"
            ))
        })
    }
}

/// Whether trying again would fail in the same way.
fn is_lasting(error: &Error) -> bool {
    !matches!(error, Error::Store(_) | Error::Unavailable(_) | Error::Internal(_))
}

fn connection_name(connector: &Name) -> Result<Name, BadInput> {
    format!("{NAME}-{connector}").parse()
}

impl Records365 {
    /// Gives a disposal up to `wait` to end.
    async fn handle(
        &self,
        sender: &Sender<'_>,
        notification: &Notification,
        wait: Option<Duration>,
    ) -> Result<Handled> {
        let handled = Actor::part(NAME).perform(self.dispatch(sender, notification, wait)).await;
        let (kind, cause) = match &handled {
            Ok(Handled::UnderWay(_)) => return handled,
            Ok(Handled::Done) => ("handled", String::new()),
            Ok(Handled::Foreign(cause)) => ("refused", format!(": {cause}")),
            Err(error) => ("failed", format!(": {error}")),
        };
        let detail = format!("{} of tenant {}{cause}", quoted(&notification.notification_type), sender.tenant);
        if !cause.is_empty() {
            tracing::warn!(bridge = NAME, "{kind}: {detail}");
        }
        self.engine.bridges.health.record(NAME, "notifications", kind, 1, detail);
        handled
    }

    async fn dispatch(&self, sender: &Sender<'_>, told: &Notification, wait: Option<Duration>) -> Result<Handled> {
        if told.notification_type == "Ping" {
            return Ok(Handled::Done);
        }
        let subject = match self.subject_of(sender, told).await? {
            Ok(subject) => subject,
            Err(cause) => return Ok(Handled::Foreign(cause.into())),
        };
        match told.notification_type.as_str() {
            "ConnectorConfigCreated" | "ConnectorConfigAdded" | "ConnectorConfigUpdated" => {
                self.configure(&subject, told.configuration()?).await?;
            }
            "ConnectorConfigDeleted" => self.delete(&subject).await?,
            "ConnectorSecret" => self.set_secrets(&subject, told).await?,
            "ContentRegistration" => self.backfill(&subject, told).await?,
            "ItemDestroyed" => return self.dispose(&subject, told, wait).await,
            other => {
                return Err(BadInput::Invalid(format!("there is no type of notification {}", quoted(other))).into());
            }
        }
        Ok(Handled::Done)
    }

    /// The inner error says why the notification is not for `sender` to send.
    async fn subject_of<'a>(
        &self,
        sender: &Sender<'a>,
        told: &Notification,
    ) -> Result<Result<Subject<'a>, &'static str>> {
        let configuration = told.connector_config.as_ref();
        let connector = one_id("connector", [&told.connector_id].into_iter().chain(configuration.map(|it| &it.id)))?;
        let tenants = [told.tenant_id.as_ref(), configuration.and_then(|it| it.tenant_id.as_ref())];
        if tenants.into_iter().flatten().any(|tenant| !tenant.eq_ignore_ascii_case(&sender.tenant)) {
            return Ok(Err("the notification is of another tenant than the token"));
        }
        let found = self.connection_to(&connector).await?;
        let wanted = match &found {
            Some((_, target)) if !target.tenant.eq_ignore_ascii_case(&sender.tenant) => {
                return Ok(Err("the connector is of another tenant than the token"));
            }
            Some((_, target)) => Some(&target.registration),
            None => configuration.and_then(|configuration| self.registration_named_by(configuration)),
        };
        let named = |name: &str| sender.registrations.iter().find(|api| *api.name == *name);
        let api = match wanted {
            Some(name) => named(name),
            None => named("default").or(sender.registrations.first()),
        };
        let Some(api) = api else { return Ok(Err("the connector is of another registration than the token")) };
        let (connection, told_at) = (found.map(|(connection, _)| connection), told.timestamp);
        let told_at = told_at.unwrap_or_else(|| self.engine.bridges.now());
        Ok(Ok(Subject { connector, tenant: sender.tenant.clone(), api, connection, told_at }))
    }

    fn registration_named_by(&self, configuration: &shapes::Configuration) -> Option<&Name> {
        self.apis.keys().find(|name| name.eq_ignore_ascii_case(&configuration.connector_type_configuration_id))
    }

    /// The connection that the bridge made for `connector`, or else one that an operator made.
    async fn connection_to(&self, connector: &Name) -> Result<Option<(Arc<Connection>, Target)>> {
        let connections = &self.engine.connections;
        let own = match connections.current(&self.namespace, &connection_name(connector)?).await {
            Err(Error::NotFound(_)) => None,
            found => Some(found?),
        };
        Ok(own.iter().chain(connections.known(&self.namespace).values()).find_map(|connection| {
            let target = Target::of(&connection.definition)?;
            target.connector.eq_ignore_ascii_case(connector).then(|| (connection.clone(), target))
        }))
    }

    /// Those that have a connection, in lower case.
    fn connectors_known(&self) -> HashSet<String> {
        let connections = self.engine.connections.known(&self.namespace);
        let targets = connections.values().filter_map(|connection| Target::of(&connection.definition));
        targets.map(|target| target.connector.to_ascii_lowercase()).collect()
    }
}
