//! What Camunda is told of a job's end, once the result and error expressions have had their say.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use wharfie_engine::RelayEnd;
use wharfie_model::{
    failure::Failure,
    relay::Relayed,
    time::{Period, Time},
};

use super::{CHECKPOINT_VARIABLE, Expressions, activated::Ticket};
use crate::{
    camunda::{
        client::millis,
        mapping::{Mapping, Unmapped, Variables, check_size, object_from, scope_of},
    },
    foreign::carried::{Carried, json_of},
};

/// Camunda keeps this many UTF-16 units of a message.
const MESSAGE_UNITS: usize = 6000;

pub(super) enum Command {
    Complete(Variables),
    /// With no retries left, it raises an incident.
    Fail {
        retries: u32,
        message: String,
        backoff: Option<Duration>,
        variables: Variables,
    },
    Throw {
        code: String,
        message: Option<String>,
        variables: Variables,
    },
    /// A failure that spends no retry.
    HandBack {
        retries: u32,
        delay: Duration,
        variables: Variables,
    },
}

/// A failure, before the error expression sees it.
struct Mishap<'e> {
    is_fatal: bool,
    message: String,
    described: Option<&'e Failure>,
}

/// What an error expression asks for.
#[derive(Deserialize)]
#[serde(tag = "errorType", rename_all_fields = "camelCase")]
enum Verdict {
    #[serde(rename = "bpmnError")]
    Throw {
        #[serde(alias = "code")]
        error_code: Option<String>,
        #[serde(alias = "message")]
        error_message: Option<String>,
        variables: Option<Variables>,
    },
    #[serde(rename = "jobError")]
    Fail {
        error_message: Option<String>,
        variables: Option<Variables>,
        retries: Option<i32>,
        retry_backoff: Option<Period>,
    },
    #[serde(rename = "ignoreError")]
    Ignore { variables: Option<Variables> },
}

impl Command {
    pub fn after(end: &RelayEnd, ticket: &Ticket, expressions: &Expressions, now: Time) -> Self {
        let failed =
            |is_fatal, message: &str| Mishap { is_fatal, message: message.into(), described: end.failure.as_deref() };
        let outcome = match &end.outcome {
            Relayed::Later { at, checkpoint } => {
                let carried = checkpoint.iter().map(|left| (CHECKPOINT_VARIABLE.into(), json!(Carried::from(left))));
                let variables = carried.collect();
                return match check_size(&variables) {
                    Ok(()) => Self::HandBack { retries: ticket.retries.max(1), delay: at.since(now), variables },
                    Err(cause) => Self::incident(&format!("the handler's checkpoint cannot be kept: {cause}")),
                };
            }
            Relayed::Done(body) => {
                let response = json_of(body);
                output(&response, ticket, expressions).map(|variables| (response, variables))
            }
            Relayed::Failed(message) => Err(failed(false, message)),
            Relayed::Fatal(message) => Err(failed(true, message)),
        };
        let (command, response) = match outcome {
            Ok((response, variables)) => (Self::Complete(variables), response),
            Err(mishap) => (mishap.into_command(ticket), Value::Null),
        };
        match command.overruled(response, ticket, expressions) {
            Ok(overruling) => overruling.unwrap_or(command),
            Err(cause) => Self::incident(&cause),
        }
    }

    pub fn incident(message: &str) -> Self {
        Mishap { is_fatal: true, message: message.into(), described: None }.into_command(&Ticket::default())
    }

    /// What the error expression puts in this command's place.
    fn overruled(&self, response: Value, ticket: &Ticket, expressions: &Expressions) -> Result<Option<Self>, String> {
        let Some(expression) = expressions.parse("errorExpression", ticket.error_expression.as_deref())? else {
            return Ok(None);
        };
        // As in Camunda's runtime, any variables hide the response that they came from.
        let mut scope = scope_of(if self.variables().is_empty() { response } else { self.variables().clone().into() });
        scope["job"] = json!({"retries": ticket.retries});
        let value = expression.evaluate(&scope).map_err(|error| format!("the error expression failed: {error}"))?;
        let entries = object_from("the error expression", value)?;
        if entries.is_empty() {
            return Ok(None);
        }
        let verdict = serde_json::from_value::<Verdict>(entries.into()).map_err(|error| {
            format!("the error expression must give null, bpmnError(…), jobError(…) or ignoreError(…): {error}")
        })?;
        let command = verdict.into_command();
        command.iter().try_for_each(|command| check_size(command.variables()))?;
        Ok(command)
    }

    fn variables(&self) -> &Variables {
        let (Self::Complete(variables)
        | Self::Fail { variables, .. }
        | Self::Throw { variables, .. }
        | Self::HandBack { variables, .. }) = self;
        variables
    }

    /// What the health board counts it as.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Complete(_) => "completed",
            Self::Fail { retries: 0, .. } => "incident",
            Self::Fail { .. } => "failed",
            Self::Throw { .. } => "thrown",
            Self::HandBack { .. } => "put off",
        }
    }

    /// The last segment of its route, and its body.
    pub fn into_request(self) -> (&'static str, Value) {
        let (route, mut request, variables) = match self {
            Self::Complete(variables) => ("completion", json!({}), variables),
            Self::Fail { retries, message, backoff, variables } => {
                let request = json!({"retries": retries, "errorMessage": message, "retryBackOff": backoff.map(millis)});
                ("failure", request, variables)
            }
            Self::Throw { code, message, variables } => {
                ("error", json!({"errorCode": code, "errorMessage": message}), variables)
            }
            Self::HandBack { retries, delay, variables } => {
                let message = "the handler asked to run again later";
                (
                    "failure",
                    json!({"retries": retries, "errorMessage": message, "retryBackOff": millis(delay)}),
                    variables,
                )
            }
        };
        request["variables"] = variables.into();
        (route, request)
    }
}

fn output(response: &Value, ticket: &Ticket, expressions: &Expressions) -> Result<Variables, Mishap<'static>> {
    let mishap = |is_fatal, message| Mishap { is_fatal, message, described: None };
    let expression = expressions.parse("resultExpression", ticket.result_expression.as_deref());
    let mapping = Mapping {
        variable: ticket.result_variable.clone(),
        expression: expression.map_err(|cause| mishap(true, cause))?,
    };
    mapping.apply(response).map_err(|unmapped| match unmapped {
        Unmapped::Unevaluated(cause) => mishap(false, cause),
        Unmapped::Unfit(cause) => mishap(true, cause),
    })
}

impl Mishap<'_> {
    fn into_command(self, ticket: &Ticket) -> Command {
        let message = shortened(self.message);
        let mut error = json!({"type": if self.is_fatal { "fatal" } else { "retry" }, "message": message});
        if let Some(Failure { code, details }) = self.described {
            (error["code"], error["variables"]) = (code.as_str().into(), details.clone());
        }
        let retries = if self.is_fatal { 0 } else { ticket.retries.saturating_sub(1) };
        Command::Fail {
            retries,
            message,
            backoff: ticket.backoff,
            variables: Variables::from_iter([("error".into(), error)]),
        }
    }
}

impl Verdict {
    fn into_command(self) -> Option<Command> {
        Some(match self {
            Self::Throw { error_code, error_message, variables } => Command::Throw {
                code: error_code?,
                message: error_message.map(shortened),
                variables: variables.unwrap_or_default(),
            },
            Self::Fail { error_message, variables, retries, retry_backoff } => {
                let (message, mut variables) =
                    (shortened(error_message.unwrap_or_default()), variables.unwrap_or_default());
                variables.insert("error".into(), message.as_str().into());
                let retries = retries.unwrap_or(0).max(0).unsigned_abs();
                Command::Fail { retries, message, backoff: Some(retry_backoff.unwrap_or_default().0), variables }
            }
            Self::Ignore { variables } => Command::Complete(variables.unwrap_or_default()),
        })
    }
}

fn shortened(mut message: String) -> String {
    let mut units = 0;
    let first_past = message.char_indices().find(|(_, letter)| {
        units += letter.len_utf16();
        units > MESSAGE_UNITS
    });
    message.truncate(first_past.map_or(message.len(), |(at, _)| at));
    message
}

#[cfg(test)]
mod tests {
    use wharfie_model::job::Body;

    use super::*;

    /// The route and the request for a job with three retries and a back-off of a second.
    fn told(outcome: Relayed, result: &str, error: &str) -> (&'static str, Value) {
        let [result_expression, error_expression] = [result, error].map(|text| (!text.is_empty()).then(|| text.into()));
        let backoff = Some(Duration::from_secs(1));
        let ticket = Ticket { retries: 3, backoff, result_expression, error_expression, ..Ticket::default() };
        let failure = Some(Box::new(Failure { code: "429".into(), details: json!({"wait": "20"}) }));
        let end = RelayEnd { failure, ..outcome.into() };
        Command::after(&end, &ticket, &Expressions::default(), Time(0)).into_request()
    }

    fn done() -> Relayed {
        Relayed::Done(Body::json(r#"{"id": 7, "kind": "camunda.function.type"}"#))
    }

    fn failed() -> Relayed {
        Relayed::Failed("slow down".into())
    }

    #[test]
    fn output_variables_hide_the_response_from_the_error_expression() {
        let check = r#"=if id = 7 then bpmnError("RAW") else if response.n = 7 then bpmnError("MAPPED") else null"#;
        assert_eq!(told(done(), "", check).1["errorCode"], "RAW");
        assert_eq!(told(done(), "={n: id}", check).1["errorCode"], "MAPPED");
        assert_eq!(told(done(), "={m: id}", check), ("completion", json!({"variables": {"m": 7}})));
    }

    #[test]
    fn a_job_error_is_sent_as_it_is_given() {
        let error = r#"=jobError("busy", {a: 1}, job.retries - 1, duration("PT" + error.variables.wait + "S"))"#;
        let request = json!({"retries": 2, "errorMessage": "busy", "retryBackOff": 20_000, "variables": {"a": 1, "error": "busy"}});
        assert_eq!(told(failed(), "", error), ("failure", request));
        let request = told(failed(), "", r#"=jobError("no")"#).1;
        assert_eq!([&request["retries"], &request["retryBackOff"]], [0, 0]);
    }

    #[test]
    fn an_empty_verdict_leaves_the_failure_as_it_was() {
        for error in ["=null", "={}", r#"={errorType: "bpmnError", errorCode: null}"#] {
            assert_eq!(told(failed(), "", error), told(failed(), "", ""), "{error}");
        }
    }

    #[test]
    fn a_value_of_the_wrong_shape_or_size_is_an_incident() {
        let large = Relayed::Done(Body::json(json!({"id": "x".repeat(800_000)}).to_string()));
        for (outcome, result, error) in [
            (done(), "=id", ""),
            (done(), "={k: kind}", ""),
            (done(), "", "={a: 1}"),
            (failed(), "", "=\"text\""),
            (large, "={a: id, b: id}", ""),
        ] {
            let (route, request) = told(outcome, result, error);
            assert_eq!((route, &request["retries"]), ("failure", &json!(0)), "{result} {error}");
        }
    }

    #[test]
    fn a_message_is_cut_between_characters() {
        assert_eq!(shortened(format!("a{}", "😀".repeat(4000))).encode_utf16().count(), MESSAGE_UNITS - 1);
    }
}
