//! Keeps the write-ahead log short.
//!
//! SQLite's own checkpoints would delay a commit's answer, ignore a failed sync, and let the log
//! grow for as long as readers overlap.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use sqlx::SqliteConnection;

use crate::sql::{Link, Statement, only};

/// The log is folded into the database once it is longer than this, and then cut back to this.
/// Writing over a file that is already there syncs faster than adding to one.
pub(super) const LOG_BYTES: u64 = 16 << 20;
/// How long a checkpoint waits for readers, and so holds up commits.
pub(super) const PATIENCE: Duration = Duration::from_millis(500);
/// The time between tries, while they fail.
const REST: Duration = Duration::from_secs(5);

pub(super) struct Wal {
    path: PathBuf,
    /// A log that cannot grow must be folded whatever its length, so that its room is used again.
    pub is_out_of_room: bool,
    /// Whether the log has been written to since it was last folded.
    pub is_written: bool,
    failed_at: Option<Instant>,
}

pub(super) fn path_of(database: &Path) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push("-wal");
    path.into()
}

impl Wal {
    pub fn of(database: &Path) -> Self {
        Self { path: path_of(database), is_out_of_room: false, is_written: false, failed_at: None }
    }

    pub async fn fold_if_long(&mut self, connection: &mut SqliteConnection) {
        if !self.is_written || self.failed_at.is_some_and(|failed| failed.elapsed() < REST) {
            return;
        }
        if !std::mem::take(&mut self.is_out_of_room) && fs::metadata(&self.path).is_ok_and(|log| log.len() <= LOG_BYTES)
        {
            return;
        }
        let answer = connection.fetch(Statement::new("PRAGMA wal_checkpoint(RESTART)")).await;
        let cause = match answer.and_then(|rows| only(rows)?.next::<i64>()) {
            Ok(0) => {
                (self.is_written, self.failed_at) = (false, None);
                return;
            }
            Ok(_) => "a long read is in the way".to_owned(),
            Err(error) => error.to_string(),
        };
        tracing::warn!("cannot fold the write-ahead log into the database yet: {cause}");
        self.failed_at = Some(Instant::now());
    }
}
