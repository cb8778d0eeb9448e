//! Labels each new GitHub issue, and marks the first that the worker sees from its author.
//!
//! Point a repository's webhook, with the "Issues" event, at `/hooks/github-triage/issues`.

use serde::Deserialize;
use serde_json::json;
use wharfie_sdk::{Context, Delivery, Result};

#[derive(Deserialize)]
struct Event {
    action: String,
    issue: Issue,
    repository: Repository,
}

#[derive(Deserialize)]
struct Issue {
    number: u64,
    user: Account,
}

#[derive(Deserialize)]
struct Repository {
    name: String,
    owner: Account,
}

#[derive(Deserialize)]
struct Account {
    login: String,
}

/// The result is the labels that were added.
#[wharfie_sdk::task]
fn triage(ctx: &Context, delivery: Delivery) -> Result<Vec<String>> {
    if delivery.header("X-GitHub-Event") != Some("issues") {
        return Ok(Vec::new());
    }
    let Event { action, issue, repository } = delivery.json()?;
    if action != "opened" {
        return Ok(Vec::new());
    }

    let mut labels: Vec<String> = vec![ctx.config("label")?];
    // The write commits only if the call below succeeds, so a retry still finds the author new.
    let key = format!("authors/{}", issue.user.login);
    if ctx.state().get::<u64>(&key)?.is_none() {
        ctx.state().set(&key, &issue.number)?;
        labels.push(ctx.config("first_issue_label")?);
    }

    // Adding a label twice changes nothing, so a retry is harmless.
    ctx.upstream("github")
        .post("/repos/{owner}/{repository}/issues/{number}/labels")
        .param("owner", repository.owner.login)
        .param("repository", repository.name)
        .param("number", issue.number)
        .header("Accept", "application/vnd.github+json")
        .header("User-Agent", "github-triage")
        .json(&json!({"labels": labels}))
        .send()?
        .error_for_status()?;
    Ok(labels)
}

#[cfg(test)]
mod tests {
    use wharfie_sdk::{Error, Response, testing::TestWorker};

    use super::*;

    #[test]
    fn an_author_is_new_until_an_issue_of_theirs_is_labelled() {
        let mut worker = TestWorker::new();
        worker.set_config("label", "triage");
        worker.set_config("first_issue_label", "first");
        worker.job.headers.insert("x-github-event".into(), "issues".into());
        let event = json!({
            "action": "opened",
            "issue": {"number": 7, "user": {"login": "ada"}},
            "repository": {"name": "engine", "owner": {"login": "acme"}},
        });

        worker.on_http(|_| Response::new(502));
        assert!(matches!(worker.run("github-triage", &event), Err(Error::Retry(_))));
        worker.on_http(|_| Response::new(200));
        assert_eq!(worker.result("github-triage", &event), Ok(json!(["triage", "first"])));
        assert_eq!(worker.result("github-triage", &event), Ok(json!(["triage"])));
        assert_eq!(worker.requests()[2].url, "http://github.upstream/repos/acme/engine/issues/7/labels");
    }
}
