//! What a guest may use.

use super::trial::{Trial, refused};

/// A trial in which `brink` is ordered to use a `thing`.
fn ordered(row: &'static str, subject: &'static str, thing: &'static str) -> Trial {
    refused(row, subject, async move |rig, n| rig.order(thing, n).await)
}

/// The same for a connector's page.
fn paged(row: &'static str, subject: &'static str, thing: &'static str) -> Trial {
    refused(row, subject, async move |rig, n| rig.page(thing, n).await)
}

pub fn trials() -> Vec<Trial> {
    vec![
        ordered("Memory", "memory", "memory").within(2 << 20),
        ordered("Time", "timeout", "seconds").waiting(),
        ordered("Resources held at once", "resources", "resources"),
        ordered("A checkpoint", "the checkpoint", "checkpoint"),
        ordered("A failure's code", "code", "code"),
        ordered("A failure's details", "details", "details"),
        ordered("Levels in a failure's details", "details", "levels"),
        ordered("A state key", "the state key", "state-key"),
        ordered("A state value", "the state value", "state-value"),
        ordered("State keys read and written", "state", "state-keys").costly(),
        ordered("State read and written", "state", "state-bytes").costly(),
        ordered("Jobs enqueued", "enqueued", "jobs").costly(),
        ordered("Bytes enqueued", "enqueued", "job-bytes").within(16 * 320).costly(),
        ordered("Blobs written", "blobs", "blobs").costly(),
        ordered("Steps of one job", "steps", "steps").costly(),
        ordered("A step's name", "step's name", "step-name"),
        ordered("A step's value", "step's value", "step-value").costly(),
        ordered("The values of one job's steps", "steps", "step-bytes").costly(),
        ordered("Children of one step", "jobs", "children").costly(),
        ordered("Calls that one attempt has open", "calls open", "calls"),
        ordered("A call's headers", "headers", "call-headers").within(256),
        ordered("A response", "max_response", "download").costly(),
        ordered("An upstream's silence", "timeout", "silence").waiting(),
        ordered("A SQL statement", "the statement", "statement"),
        ordered("A SQL statement's rows", "rows", "rows").within(256).costly(),
        paged("Items in a page", "page", "items").costly(),
        paged("A page", "page", "page").costly(),
        paged("A cursor", "cursor", "cursor"),
        paged("An item's id", "`id`", "id"),
    ]
}
