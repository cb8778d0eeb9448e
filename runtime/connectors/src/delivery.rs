//! The jobs that a destination gets.

use std::sync::Arc;

use wharfie_engine::{Connection, Error, Queue, keys::job_key};
use wharfie_model::{
    connection::CONNECTION_HEADER,
    content::{BadItem, Delivery, Item},
    edition::Part,
    id::JobId,
    job::{Body, Headers, JobOptions, Lineage, NewJob},
    time::Time,
};

use crate::{
    notes::{encode, number_of},
    step::{Flow, Step},
};

/// The way from one run to its connection's destination.
pub struct Outlet {
    connection: Arc<Connection>,
    channel: Option<String>,
    queue: Arc<Queue>,
    lineage: Lineage,
    now: Time,
}

impl Step<'_, '_> {
    pub fn outlet(&self) -> Flow<Outlet> {
        let (connection, channel) = (self.connection.clone(), self.channel.clone());
        let destination = connection.definition.destination.as_ref();
        let name =
            destination.ok_or_else(|| Error::Conflict("the connection has no destination; give it one".into()))?;
        let queue = self.connectors.sources.queue(&connection.namespace, &name.queue());
        let queue = queue.map_err(|missing| Error::NotFound(format!("the destination is missing: {missing}")))?;
        Ok(Outlet {
            connection,
            channel,
            queue,
            lineage: self.run.job().lineage_of_children(),
            now: self.connectors.now(),
        })
    }
}

impl Outlet {
    /// The job that delivers `item`. All that concerns one record has one key.
    pub fn job(&self, id: JobId, item: Item) -> Result<NewJob, BadItem> {
        let (record, part) = match &item {
            Item::Record(entry) | Item::Aggregation(entry) => (&entry.id, Some(Part::Whole)),
            Item::Binary(binary) => (&binary.record, Some(Part::Attachment(number_of(&binary.id)))),
            Item::AuditEvent(event) => (&event.record, None),
            Item::Removal { id } => (id, Some(Part::End)),
        };
        let (record, name) = (record.clone(), &self.connection.name);
        let key = job_key(record.clone());
        let worker = &self.connection.definition.worker;
        let is_own_queue = self.queue.worker.as_ref().is_some_and(|consumer| consumer.manifest.name == *worker);
        let options = JobOptions {
            key: Some(key),
            connection: is_own_queue.then(|| name.clone()),
            headers: Headers::from([(CONNECTION_HEADER.to_owned(), name.to_string())]),
            ..JobOptions::default()
        };
        let payload = Body::json(encode(&Delivery { connection: name.clone(), channel: self.channel.clone(), item }));
        let mut new = NewJob::new(id, self.queue.id(), payload, options, Some(self.lineage), self.now)
            .map_err(|fault| BadItem { id: record, cause: fault.to_string() })?;
        Arc::make_mut(&mut new.job).keys.part = part;
        Ok(new)
    }
}
