//! Making, changing and deleting connections as Records365 says.
//!
//! A connection's destination holds the time of what was applied last, so the two change in one
//! commit. A deleted connector leaves its time in the bridge's state.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wharfie_engine::{Error, Result, Wish, Worker};
use wharfie_model::{
    BadInput,
    change::Change,
    connection::ConnectionDefinition,
    content::PropertyValue,
    manifest::Config,
    name::{Name, Scope},
    quoted,
    secret::ExposeSecret,
    time::Time,
};

use super::{
    Sender, Subject, connection_name, is_lasting, secrets,
    shapes::{self, Configuration, EncryptedField, Notification, one_id},
};
use crate::{
    record,
    records365::{
        NAME, Records365, Target,
        api::Api,
        settings::{AsOf, serves},
    },
};

/// Whole numbers up to this are exact in a double.
const LARGEST_EXACT: f64 = (1_u64 << 53) as f64;

#[derive(Serialize, Deserialize)]
struct Deletion {
    told_at: Time,
}

impl Records365 {
    /// Makes the connection of a listed connector, if it is `api`'s and a worker serves its type.
    pub(super) async fn adopt(&self, api: &Api, configuration: Configuration) -> Result<()> {
        if self.worker_for(&configuration).is_err() {
            return Ok(());
        }
        let sender = Sender { tenant: one_id("tenant", [&configuration.tenant_id])?, registrations: vec![api] };
        let (timestamp, connector_config) = (configuration.modified_date.or(Some(Time(0))), Some(configuration));
        let told = Notification { timestamp, connector_config, ..Notification::default() };
        let Ok(subject) = self.subject_of(&sender, &told).await? else { return Ok(()) };
        self.configure(&subject, told.configuration()?).await.map_err(|error| match error {
            Error::Bad(bad) => bad.at(format_args!("connector {}", subject.connector)).into(),
            other => other,
        })
    }

    pub(super) async fn configure(&self, subject: &Subject<'_>, configuration: &Configuration) -> Result<()> {
        let as_of =
            AsOf { changed_at: configuration.modified_date.unwrap_or(subject.told_at), told_at: subject.told_at };
        if self.was_deleted_since(subject, as_of.changed_at).await? {
            return Ok(());
        }
        let (connections, name) = (&self.engine.connections, self.name_for(subject)?);
        let worker = match &subject.connection {
            Some(connection) => connections.worker_of(connection)?,
            None => self.worker_for(configuration)?,
        };
        let wish = |before: Option<&ConnectionDefinition>| {
            let mut wish = before.map_or_else(|| Wish::new(worker.manifest.name.clone()), Wish::from);
            let target = before.and_then(Target::of).unwrap_or_else(|| Target {
                connector: subject.connector.clone(),
                tenant: subject.tenant.clone(),
                registration: subject.api.name.clone(),
                as_of: None,
                secrets_as_of: Default::default(),
            });
            if target.as_of < Some(as_of) {
                wish.destination = Some(Target { as_of: Some(as_of), ..target }.destination()?);
                wish.is_enabled = configuration.status.eq_ignore_ascii_case("Enabled");
                wish.config = config_of(configuration, &worker);
                wish.content.filters = configuration.filters.translate()?;
            }
            Ok(wish)
        };
        match connections.change(&self.namespace, &name, wish).await {
            // The deletion may have looked for the connection just before it was made.
            Ok(_) if self.was_deleted_since(subject, as_of.changed_at).await? => self.delete_connection(&name).await,
            // Going on as before might submit what the tenant has just ruled out.
            Err(error) if is_lasting(&error) && subject.connection.is_some() => {
                connections.set_enabled(&self.namespace, &name, false).await?;
                Err(BadInput::Invalid(format!("{error} (the connection is disabled meanwhile)")).into())
            }
            changed => changed.map(|_| self.disabled_connectors.release(&subject.connector)),
        }
    }

    pub(super) async fn delete(&self, subject: &Subject<'_>) -> Result<()> {
        let target = subject.connection.as_ref().and_then(|connection| Target::of(&connection.definition));
        if target.and_then(|target| target.as_of).is_some_and(|as_of| as_of.changed_at > subject.told_at) {
            return Ok(());
        }
        if !self.was_deleted_since(subject, subject.told_at).await? {
            let write = record::write(&Deletion { told_at: subject.told_at }, None);
            self.engine.bridges.commit(Change::write(self.scope(), deletion_key(subject), write)).await??;
        }
        self.delete_connection(&self.name_for(subject)?).await
    }

    pub(super) async fn set_secrets(&self, subject: &Subject<'_>, told: &Notification) -> Result<()> {
        if self.was_deleted_since(subject, subject.told_at).await? {
            return Ok(());
        }
        if subject.connection.is_none() {
            self.configure(subject, told.configuration()?).await?;
        }
        let (connections, client) = (&self.engine.connections, &subject.api.registration);
        let connection = connections.get(&self.namespace, &self.name_for(subject)?).await?;
        let (worker, mut values) = (connections.worker_of(&connection)?, Vec::new());
        for EncryptedField { field, value } in shapes::read::<Vec<_>>("the list of secrets", told.context.clone())? {
            let value = secrets::decrypt(&value, &client.client_id, client.client_secret.expose_secret());
            let value = value.ok_or_else(|| {
                let (field, name) = (quoted(&field), &subject.api.name);
                BadInput::Invalid(format!(
                    "{field} was not encrypted with the client secret of registration \"{name}\""
                ))
            })?;
            values.push((secret_named(&field, &worker)?, value));
        }
        let amend = |wish: &mut Wish| {
            let Some(mut target) = Target::in_destination(wish.destination.as_ref()) else { return Ok(()) };
            for (name, value) in &values {
                if target.secrets_as_of.get(name).is_none_or(|told_at| *told_at < subject.told_at) {
                    target.secrets_as_of.insert(name.clone(), subject.told_at);
                    wish.secrets.insert(name.clone(), Some(value.clone()).filter(|it| !it.expose_secret().is_empty()));
                }
            }
            wish.destination = Some(target.destination()?);
            Ok(())
        };
        connections.amend(&self.namespace, &connection.name, amend).await.map(drop)
    }

    pub(super) fn scope(&self) -> Scope {
        Scope::of_server(self.namespace.clone(), NAME)
    }

    fn name_for(&self, subject: &Subject) -> Result<Name, BadInput> {
        subject.connection.as_ref().map_or_else(|| connection_name(&subject.connector), |found| Ok(found.name.clone()))
    }

    fn worker_for(&self, Configuration { connector_type_id: kind, .. }: &Configuration) -> Result<Arc<Worker>> {
        let mut workers = self.engine.bridges.known_workers(&self.namespace).into_iter();
        workers.find(|worker| serves(worker, kind)).ok_or_else(|| {
            let kind = quoted(kind);
            Error::NotFound(format!(
                "no worker serves that connector type; deploy one with connector_type = {kind} in [bridges.records365]"
            ))
        })
    }

    async fn was_deleted_since(&self, subject: &Subject<'_>, time: Time) -> Result<bool> {
        let (deletion, _) = record::read(&self.engine.bridges, &self.scope(), &deletion_key(subject)).await?;
        Ok(deletion.is_some_and(|Deletion { told_at }| told_at >= time))
    }

    async fn delete_connection(&self, name: &Name) -> Result<()> {
        match self.engine.connections.delete(&self.namespace, name).await {
            Err(Error::NotFound(_)) => Ok(()),
            deleted => deleted,
        }
    }
}

/// It holds the tenant, so that none can keep another's connector from being made.
fn deletion_key(Subject { tenant, connector, .. }: &Subject) -> String {
    format!("deleted/{}/{connector}", tenant.to_ascii_lowercase())
}

/// Records365 adds properties of its own, which are left out if the schema would refuse them.
fn config_of(configuration: &Configuration, worker: &Worker) -> Config {
    let schema = worker.manifest.connections.schema.as_ref().map(|schema| schema.source());
    let closed = schema.filter(|schema| schema["additionalProperties"] == false);
    let taken = configuration.properties.iter();
    let taken = taken.filter(|property| closed.is_none_or(|schema| schema["properties"].get(&property.name).is_some()));
    let values = taken.filter_map(|property| {
        let value = match property.typed()? {
            PropertyValue::Text(text) => Value::from(text),
            PropertyValue::Number(whole) if whole.fract() == 0.0 && whole.abs() <= LARGEST_EXACT => {
                (whole as i64).into()
            }
            PropertyValue::Number(number) => number.into(),
            PropertyValue::Boolean(truth) => truth.into(),
            PropertyValue::Time(time) => time.to_string().into(),
        };
        Some((property.name.clone(), value))
    });
    values.collect()
}

/// The secret under `[connections]` that `field` stands for: `ApiKey` for `API_KEY`. Only those are
/// a tenant's to set, since any other would take the place of the namespace's.
fn secret_named(field: &str, worker: &Worker) -> Result<Name, BadInput> {
    let letters = |name: &str| String::from_iter(name.chars().filter(char::is_ascii_alphanumeric)).to_ascii_lowercase();
    let declared = &worker.manifest.connections.secrets;
    declared.get(field).or_else(|| declared.iter().find(|name| letters(name) == letters(field))).cloned().ok_or_else(
        || {
            let (worker, field) = (&worker.manifest.name, quoted(field));
            BadInput::Invalid(format!(
                "worker \"{worker}\" takes no secret {field}; add it to `secrets` under [connections]"
            ))
        },
    )
}
