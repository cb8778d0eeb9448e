//! A connector for GitHub: repositories are channels, issues are records, and an issue's text is its binary.

mod api;
mod changes;
mod issue;
#[cfg(test)]
mod tests;

use std::io::Write;

use serde::Deserialize;
use wharfie_sdk::{
    Context,
    connector::{Binary, Channel, Channels, Connector, Next, Notification, Page, Period, Result, Stop, Wake},
};

use crate::{changes::Cursor, issue::Issue};

struct GitHubIssues;

#[derive(Deserialize)]
struct Repository {
    full_name: String,
}

#[wharfie_sdk::connector]
impl Connector for GitHubIssues {
    fn discover(ctx: &Context, channels: &Channels) -> Result<Next> {
        // GitHub ignores the case of these names.
        let add = |name: &String| channels.add(&Channel::new(name.to_lowercase(), name));
        if let Some(names) = ctx.config::<Option<Vec<String>>>("repositories")? {
            names.iter().for_each(add);
            return Ok(Next::done());
        }
        let query = channels.cursor()?.unwrap_or_else(|| "per_page=100".to_owned());
        let (repositories, next) = api::list::<Repository>(ctx, "/user/repos", &query)?;
        repositories.iter().for_each(|repository| add(&repository.full_name));
        next.map_or(Ok(Next::done()), |query| Next::more(&query))
    }

    fn synchronise(ctx: &Context, channel: &Channel, page: &Page) -> Result<Next> {
        let mut cursor: Cursor = page.cursor()?.unwrap_or_default();
        if cursor.advance(ctx, &channel.id, Period::default(), page)? {
            Next::more(&cursor)
        } else {
            Next::caught_up(&cursor.rewound())
        }
    }

    fn backfill(ctx: &Context, channel: &Channel, period: Period, page: &Page) -> Result<Next> {
        let mut cursor = page.cursor()?.unwrap_or_else(|| Cursor::at(period.since));
        if cursor.advance(ctx, &channel.id, period, page)? { Next::more(&cursor) } else { Ok(Next::done()) }
    }

    fn fetch(ctx: &Context, binary: &Binary, out: &mut dyn Write) -> Result<()> {
        let issue: Issue = api::get(ctx, &format!("/repos/{}", binary.record.replace('#', "/issues/")))?.json()?;
        match binary.record_version.as_deref() {
            Some(wanted) if issue.is_older_than(wanted) => {
                Err(Stop::retry("GitHub gave an older version of the issue"))
            }
            // The next poll brings the new version, with a binary of its own.
            Some(wanted) if issue.version() != wanted => Err(Stop::Gone),
            _ => Ok(out.write_all(issue.text().as_bytes())?),
        }
    }

    fn notify(_: &Context, notification: &Notification) -> Result<Wake> {
        #[derive(Deserialize)]
        struct Event {
            repository: Repository,
        }

        Ok(match notification.header("x-github-event") {
            Some("issues" | "issue_comment") => match notification.body.json() {
                Ok(Event { repository }) => Wake::Channels(vec![repository.full_name.to_lowercase()]),
                Err(_) => Wake::All,
            },
            Some("repository" | "installation_repositories") | None => Wake::All,
            Some(_) => Wake::Channels(Vec::new()),
        })
    }
}
