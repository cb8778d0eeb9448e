//! `wharfie migrate`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use wharfie_store::{Contents, Location, Target};

use crate::{
    exit::unless_interrupted,
    output::{self, words},
    server::{
        self, KEY_FILE, TOKEN_FILE,
        settings::{self, Settings, Storage},
    },
};

#[derive(Args)]
pub struct Migrate {
    /// An empty PostgreSQL database
    #[arg(long, env = "WHARFIE_MIGRATE_TO", hide_env_values = true, value_name = "URL")]
    to: String,
    /// Copy the blobs to this folder, s3://BUCKET/PREFIX or az://CONTAINER/PREFIX [default: they stay where they are]
    #[arg(long, value_name = "DIR|URL")]
    to_blobs: Option<PathBuf>,
    #[command(flatten)]
    storage: Storage,
}

impl Migrate {
    pub async fn run(self) -> Result<()> {
        ensure!(
            settings::is_postgres(&self.to),
            "--to is not a PostgreSQL URL; write it like postgres://USER:PASSWORD@HOST/NAME"
        );
        let settings = self.storage.resolve()?;
        let moved = unless_interrupted(migrate(&settings, self.to, self.to_blobs.as_ref())).await;
        output::line(moved.with_context(|| format!("cannot migrate {}", settings.data.display()))?)?;
        output::note(next_steps(&settings, self.to_blobs));
        Ok(())
    }
}

/// Gives a line that says what was moved.
async fn migrate(settings: &Settings, url: String, to_blobs: Option<&PathBuf>) -> Result<String> {
    let Location::Sqlite(path) = &settings.store else {
        bail!(
            "the settings name a PostgreSQL database, and only SQLite is migrated; leave out --database and \
             WHARFIE_DATABASE, or move between PostgreSQL databases with `wharfie backup` and `wharfie restore`"
        );
    };
    // Opening the blob folder would create it, and so hide a mistyped name.
    let source = settings.blobs.location(&settings.data);
    let from =
        to_blobs.filter(|_| server::blob_store_exists(&source)).map(|_| server::blob_store(&source)).transpose()?;
    let contents = Contents::of_stopped(path, from.clone()).await?;
    let outline = contents.outline.clone();
    ensure!(
        outline.blobs == 0 || server::blob_store_exists(&source),
        "there are blobs, and no folder {}; name the server's blob store with --blobs",
        source.display()
    );
    let mut target = Target::claim(&Location::Postgres(url)).await?;
    let to = to_blobs.map(|place| server::blob_store(place)).transpose()?;
    let loaded = super::fill(&mut target, contents, to.as_ref()).await?;
    target.publish().await?;
    super::losses(&loaded.ending).into_iter().for_each(|losses| output::note(format_args!("warning: {losses}")));
    let rows = words::counted(outline.rows(), "row");
    Ok(format!("Moved {}. All {rows} arrived, by the count of each table.", super::summary(&outline)))
}

fn next_steps(settings: &Settings, to_blobs: Option<PathBuf>) -> String {
    let from_file = |name: &str, otherwise: &str| match settings.data.join(name) {
        file if file.exists() => format!("the text of {}, unless the server was given another", file.display()),
        _ => otherwise.to_owned(),
    };
    let blobs = match to_blobs {
        Some(place) => place.display().to_string(),
        None => format!(
            "{}, where the blobs still are; every node must reach it",
            settings.blobs.location(&settings.data).display()
        ),
    };
    format!(
        "Start each node with:\n  \
         WHARFIE_DATABASE     the URL that you gave to --to\n  \
         WHARFIE_ADMIN_TOKEN  {}\n  \
         WHARFIE_SECRETS_KEY  {}\n  \
         WHARFIE_BLOBS        {blobs}\n\
         The SQLite database is as it was. Start no server on it any more, or its jobs run twice.",
        from_file(TOKEN_FILE, "as before"),
        from_file(KEY_FILE, "as before"),
    )
}
