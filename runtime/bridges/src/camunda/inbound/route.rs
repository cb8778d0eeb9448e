//! One `[bridges.camunda.queues.NAME]` table, and the request that it makes of an event.

use std::{num::NonZeroU32, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use toml::Spanned;
use wharfie_feel::Expression;
use wharfie_model::{id::JobId, manifest::Fault, name::Name, quoted, time::Period};

use crate::{
    camunda::{
        client::millis,
        mapping::{Mapping, Unmapped},
    },
    foreign::section::label,
};

const TTL: Period = Period::seconds(3600);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RouteSection {
    /// The name of the message to publish.
    message: Option<Spanned<String>>,
    /// FEEL that gives text or a number. Default: empty.
    correlation_key: Option<Spanned<String>>,
    /// The same. Camunda drops a message whose name, key and id it still holds. Default: made of the job's id.
    message_id: Option<Spanned<String>>,
    /// How long Camunda holds the message, and so how long a retry is known as a repeat. Default: 1h.
    ttl: Option<Spanned<Period>>,
    /// In place of `message`: the id of the process to start.
    process: Option<Spanned<String>>,
    /// The process's version. Default: the latest.
    version: Option<Spanned<NonZeroU32>>,
    /// FEEL for the instance's business id, on clusters that have them.
    business_id: Option<Spanned<String>>,
    /// FEEL; only `true` matches. Default: always met.
    condition: Option<Spanned<String>>,
    /// With `false`, a job that does not match is dead. Default: `true`.
    consume_unmatched: Option<bool>,
    /// The variable that gets `{request: …}`.
    result_variable: Option<Spanned<String>>,
    /// FEEL that gives an object of variables. With neither key there are none.
    result_expression: Option<Spanned<String>>,
    /// Camunda's tenant. Default: that of the settings.
    tenant: Option<Spanned<String>>,
}

/// What becomes of one queue's jobs.
pub(crate) struct Route {
    pub(super) target: Target,
    pub(super) consume_unmatched: bool,
    condition: Option<Expression>,
    mapping: Mapping,
    tenant: Option<String>,
}

pub(super) enum Target {
    Message { name: String, correlation_key: Option<Expression>, id: Option<Expression>, ttl: Duration },
    Process { id: String, version: Option<NonZeroU32>, business_id: Option<Expression> },
}

impl RouteSection {
    pub fn route(&self, queue: &Spanned<Name>) -> Result<Route, Fault> {
        let given = |what, text: &Option<Spanned<String>>| text.as_ref().map(|text| label(what, text)).transpose();
        Ok(Route {
            target: self.target(queue)?,
            consume_unmatched: self.consume_unmatched.unwrap_or(true),
            condition: parsed(&self.condition)?,
            mapping: Mapping {
                variable: given("`result_variable`", &self.result_variable)?,
                expression: parsed(&self.result_expression)?,
            },
            tenant: given("`tenant`", &self.tenant)?,
        })
    }

    fn target(&self, queue: &Spanned<Name>) -> Result<Target, Fault> {
        let span = |text: &Option<Spanned<String>>| text.as_ref().map(Spanned::span);
        let of_message =
            span(&self.correlation_key).or(span(&self.message_id)).or(self.ttl.as_ref().map(Spanned::span));
        let of_process = span(&self.business_id).or(self.version.as_ref().map(Spanned::span));
        match (&self.message, &self.process, of_message, of_process) {
            (Some(name), None, _, None) => Ok(Target::Message {
                name: label("`message`", name)?,
                correlation_key: parsed(&self.correlation_key)?,
                id: parsed(&self.message_id)?,
                ttl: self.ttl.clone().map_or(TTL, Spanned::into_inner).0,
            }),
            (None, Some(id), None, _) => Ok(Target::Process {
                id: label("`process`", id)?,
                version: self.version.clone().map(Spanned::into_inner),
                business_id: parsed(&self.business_id)?,
            }),
            (Some(_), None, _, Some(place)) => Err(Fault::new("this goes only with `process`", place, "remove it")),
            (None, Some(_), Some(place), _) => Err(Fault::new("this goes only with `message`", place, "remove it")),
            _ => Err(Fault::new(
                format!("queue \"{queue}\" must either publish a message or start a process"),
                queue.span(),
                "give just one of `message` and `process`",
            )),
        }
    }
}

fn parsed(text: &Option<Spanned<String>>) -> Result<Option<Expression>, Fault> {
    let Some(text) = text else { return Ok(None) };
    let help = "write FEEL, like '=request.body.id'";
    let unfit = |error| Fault::new(format!("this expression cannot be used: {error}"), text.span(), help);
    Expression::parse(text.get_ref()).map(Some).map_err(unfit)
}

impl Route {
    /// Whether Camunda can tell a repeat of the request.
    pub(super) fn has_id(&self) -> bool {
        !matches!(self.target, Target::Process { business_id: None, .. })
    }

    /// The request for the `event` of `job`, unless the condition is not met. It is the same on every try.
    pub(super) fn request(&self, event: &Value, job: JobId, tenant: Option<&str>) -> Result<Option<Value>, String> {
        if evaluate("condition", self.condition.as_ref(), event)?.is_some_and(|verdict| verdict != true) {
            return Ok(None);
        }
        let text = |key, expression: &Option<Expression>| {
            evaluate(key, expression.as_ref(), event)?.map(|value| as_text(key, value)).transpose()
        };
        let mut request = match &self.target {
            Target::Message { name, correlation_key, id, ttl } => json!({
                "name": name,
                "correlationKey": text("correlation_key", correlation_key)?.unwrap_or_default(),
                "messageId": text("message_id", id)?.filter(|id| !id.is_empty()).unwrap_or_else(|| format!("wharfie-{job}")),
                "timeToLive": millis(*ttl),
            }),
            Target::Process { id, version, business_id } => json!({
                "processDefinitionId": id,
                "processDefinitionVersion": version,
                "businessId": text("business_id", business_id)?,
            }),
        };
        let variables =
            self.mapping.apply(event).map_err(|(Unmapped::Unevaluated(cause) | Unmapped::Unfit(cause))| cause)?;
        (request["variables"], request["tenantId"]) = (variables.into(), self.tenant.as_deref().or(tenant).into());
        Ok(Some(request))
    }
}

fn evaluate(key: &str, expression: Option<&Expression>, event: &Value) -> Result<Option<Value>, String> {
    expression.map(|it| it.evaluate(event).map_err(|error| format!("the queue's `{key}` failed: {error}"))).transpose()
}

fn as_text(key: &str, value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(format!(
            "the queue's `{key}` gave {}, and must give text or a number; check it against this job's payload",
            quoted(&value.to_string())
        )),
    }
}
