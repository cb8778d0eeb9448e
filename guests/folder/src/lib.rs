//! A connector for the tree mounted as `files`: files are records, and directories are aggregations.
//!
//! Times alone cannot tell what is new, since a file that is moved in keeps its old one. So each pass
//! compares the whole tree with a snapshot in the connection's state.

#[cfg_attr(target_arch = "wasm32", path = "disk/wasi.rs")]
#[cfg_attr(not(target_arch = "wasm32"), path = "disk/native.rs")]
mod disk;
mod pass;
mod report;
mod snapshot;
#[cfg(test)]
mod tests;
mod tree;
mod walk;

use std::{
    fs::{self, File},
    io::{self, BufReader, ErrorKind, Write},
};

use wharfie_sdk::{
    Context,
    connector::{Binary, Channel, Connector, Disposal, Next, Page, Period, Result, Stop},
};

use crate::{
    report::{Report, path_of},
    tree::{Kind, Tree},
    walk::Walk,
};

const READ_BYTES: usize = 256 << 10;

struct Folder;

#[wharfie_sdk::connector]
impl Connector for Folder {
    fn synchronise(ctx: &Context, _: &Channel, page: &Page) -> Result<Next> {
        pass::next_page(ctx, &open(ctx)?, page)
    }

    fn backfill(ctx: &Context, _: &Channel, period: Period, page: &Page) -> Result<Next> {
        let tree = open(ctx)?;
        let (mut walk, mut report) = (Walk::resume(ctx, &tree, page.cursor()?)?, Report::new(page));
        while !report.is_full() {
            let Some(path) = walk.next_up_to(None)? else { return Ok(report.finish(Next::done())) };
            let Some(found) = walk.visit(&path, None)? else { continue };
            if let Some(fault) = &found.fault {
                report.fault(&path, fault);
            }
            // Every directory goes, since a file from the period may be in it.
            let is_wanted = |stat: &tree::Stat| {
                stat.kind == Kind::Directory || stat.modified.is_none_or(|modified| period.contains(modified))
            };
            if let Some(stat) = found.stat.filter(is_wanted) {
                report.entry(&path, &stat);
            }
        }
        Ok(report.finish(Next::more(&walk.suspend()?)?))
    }

    fn fetch(ctx: &Context, binary: &Binary, out: &mut dyn Write) -> Result<()> {
        let (tree, path) = (open(ctx)?, path_of(&binary.record)?);
        let check = || check_version(ctx, &tree, &path, binary.record_version.as_deref().unwrap_or_default());
        check()?;
        let file = File::open(tree.locate(&path)).map_err(|error| cannot("open", &path, &error))?;
        io::copy(&mut BufReader::with_capacity(READ_BYTES, file), out)?;
        check()
    }

    fn dispose(ctx: &Context, record: &Disposal) -> Result<()> {
        let (tree, path) = (open(ctx)?, path_of(&record.id)?);
        let decided_on = match &record.version {
            Some(version) => Some(version.clone()),
            None => snapshot::find(ctx, &path)?.map(|known| known.stamp),
        };
        if tree.stat(&path).is_ok_and(|stat| stat.kind == Kind::Directory) {
            return Err(Stop::fatal(format_args!("{path:?} is a directory; dispose of its files one by one")));
        } else if decided_on != Some(version(ctx, &tree, &path)?) {
            return Err(Stop::fatal(format_args!(
                "{path:?} has changed since the version that was to be destroyed, so it is kept; decide on the new one"
            )));
        }
        fs::remove_file(tree.locate(&path)).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Stop::fatal(format_args!(
                "cannot remove {path:?}: {error}; mount it as files=DIR:rw, and let the server's user write there"
            )),
            _ => cannot("remove", &path, &error),
        })
    }
}

fn open(ctx: &Context) -> Result<Tree> {
    let root: String = ctx.config("root")?;
    Tree::open(&root).map_err(|error| cannot("open", &root, &error))
}

/// Stops a fetch whose file is not there in the `wanted` version. It is `Gone` only if a pass is sure to
/// send whatever is there later: to a pass, a file whose directory goes and comes back has not changed.
fn check_version(ctx: &Context, tree: &Tree, path: &str, wanted: &str) -> Result<()> {
    let cause = match tree.stat(path) {
        Ok(stat) if stat.kind == Kind::File && stat.version() == wanted => return Ok(()),
        Ok(stat) if stat.kind == Kind::File && stat.is_same_file_as(wanted) => return Err(Stop::Gone),
        Ok(_) => io::Error::other("something else has taken its place"),
        Err(error) => error,
    };
    let is_reported = snapshot::find(ctx, path)?.is_some_and(|known| known.stamp == wanted);
    Err(if is_reported { cannot("fetch", path, &cause) } else { Stop::Gone })
}

/// The version that the file at `path` has now. It is `Gone` only if a pass would report its removal too.
fn version(ctx: &Context, tree: &Tree, path: &str) -> Result<String> {
    let is_absent = |error: &io::Error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
    match tree.stat(path) {
        Ok(stat) if stat.kind == Kind::File => return Ok(stat.version()),
        Ok(_) => return Err(Stop::Gone),
        Err(error) if is_absent(&error) => {}
        Err(error) => return Err(cannot("look at", path, &error)),
    }
    let mut ancestors = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
    let nearest = ancestors.find(|above| tree.stat(above).is_ok_and(|stat| stat.kind == Kind::Directory)).unwrap_or("");
    let known = snapshot::find(ctx, nearest)?.map(|known| known.stamp);
    if tree.identity(nearest).ok() != known {
        tree.list(nearest, known.as_deref()).map_err(|error| cannot("look for", path, &error))?;
    }
    Err(Stop::Gone)
}

fn cannot(action: &str, path: &str, error: &io::Error) -> Stop {
    Stop::retry(format_args!("cannot {action} {path:?}: {error}"))
}
