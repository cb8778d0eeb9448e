use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::PathBuf,
    time::{Duration, UNIX_EPOCH},
};

use tempfile::TempDir;
use wharfie_sdk::{
    connector::{Channel, Entry, Item, Period, Result, Stop},
    testing::{TestConnector, TestPage},
};

use crate::Folder;

struct Rig {
    home: TempDir,
    folder: TestConnector<Folder>,
}

impl Rig {
    fn with(paths: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut rig = Self { home: TempDir::new().unwrap(), folder: TestConnector::new() };
        let root = rig.path("");
        rig.folder.set_config("root", &root);
        paths.into_iter().for_each(|path| rig.write(path.as_ref(), "one"));
        rig
    }

    fn path(&self, path: &str) -> PathBuf {
        self.home.path().join("files").join(path)
    }

    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    fn date(&self, path: &str, seconds: u64) {
        File::open(self.path(path)).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
    }

    /// Leaves an empty directory in its place, as unmounting does.
    fn unmount(&self, path: &str) {
        fs::rename(self.path(path), self.home.path().join("away")).unwrap();
        fs::create_dir(self.path(path)).unwrap();
    }

    fn remount(&self, path: &str) {
        fs::rename(self.home.path().join("away"), self.path(path)).unwrap();
    }

    fn page(&mut self) -> Result<TestPage> {
        self.folder.next_page(&Channel::default())
    }

    fn pass(&mut self) -> TestPage {
        self.folder.synchronise(&Channel::default()).unwrap()
    }

    fn changes(&mut self) -> Vec<String> {
        let sign = |item: &Item| match item {
            Item::Removal { id } => format!("-{id}"),
            Item::Aggregation(directory) => format!("{}/", directory.id),
            other => other.id().into(),
        };
        self.pass().items.iter().map(sign).collect()
    }
}

#[test]
fn new_changed_and_removed_files_are_reported_once_whatever_their_times() {
    let mut rig = Rig::with(["a/b/c.txt", "a.txt", "z"]);
    assert_eq!(rig.changes(), ["a/", "a/b/", "a/b/c.txt", "a.txt", "z"]);
    assert_eq!(rig.changes(), [""; 0]);

    rig.write("a.txt", "two");
    rig.write("a/old", "one");
    rig.date("a/old", 1);
    fs::remove_dir_all(rig.path("a/b")).unwrap();
    fs::remove_file(rig.path("z")).unwrap();
    rig.write("z/y", "one");
    assert_eq!(rig.changes(), ["-a/b", "-a/b/c.txt", "a/old", "a.txt", "-z", "z/", "z/y"]);

    rig.folder.reset();
    fs::remove_file(rig.path("a.txt")).unwrap();
    assert_eq!(rig.changes(), ["a/", "a/old", "-a.txt", "z/", "z/y"]);
}

#[test]
fn a_large_tree_that_changes_between_pages_ends_up_as_it_is() {
    let name =
        |number: usize| if number < 4_500 { format!("big/{number:04}") } else { format!("c{}/{number}", number % 40) };
    let mut files = BTreeSet::from_iter((0..6_000).map(name));
    let (mut rig, mut reported) = (Rig::with(&files), BTreeSet::new());
    let mut follow = |page: TestPage| {
        for item in &page.items {
            match item {
                Item::Record(record) => assert!(reported.insert(record.id.clone()), "{} came twice", record.id),
                Item::Removal { id } => assert!(reported.remove(id), "{id} was never there"),
                _ => {}
            }
        }
        page.has_more
    };
    for round in 0..14 {
        follow(rig.page().unwrap());
        assert!(round > 0 || rig.folder.state_keys().iter().any(|key| key.starts_with("listing/")));
        for number in (round * 431..).take(300) {
            files.remove(&name(number));
            fs::remove_file(rig.path(&name(number))).unwrap();
        }
        for path in (0..100).map(|number| format!("{}+{round}", name((round * 997 + number * 53) % 6_000))) {
            rig.write(&path, "one");
            files.insert(path);
        }
    }
    follow(rig.pass());
    follow(rig.pass());
    assert_eq!(reported, files);

    (0..4).for_each(|_| assert_eq!(rig.changes(), [""; 0]));
    let keys = |rig: &Rig| rig.folder.state_keys().join(" ");
    let settled = keys(&rig);
    assert!(!rig.page().unwrap().has_more);
    assert!(keys(&rig) == settled && !settled.contains("listing/"), "{settled}");
}

#[test]
fn nothing_is_removed_or_said_to_be_gone_while_a_mount_is_away() {
    let mut rig = Rig::with((0..2_100).map(|number| format!("volume/{number}")));
    let record = rig.pass().records()[0].clone();
    for (path, is_mid_pass) in [("", false), ("volume", false), ("", true), ("volume", true)] {
        if is_mid_pass {
            rig.folder.reset();
            assert!(rig.page().unwrap().has_more);
        }
        rig.unmount(path);
        match rig.folder.synchronise(&Channel::default()) {
            Ok(pass) => assert!(path == "volume" && pass.items.is_empty()),
            Err(stop) => assert!(path.is_empty() && matches!(stop, Stop::Retry(_))),
        }
        assert!(matches!(rig.folder.dispose(&record), Err(Stop::Retry(_))));
        assert!(matches!(rig.folder.fetch(&record, "content"), Err(Stop::Retry(_))));
        rig.remount(path);
        assert_eq!(rig.pass().removals(), [""; 0]);
    }
    fs::remove_dir_all(rig.path("volume")).unwrap();
    assert_eq!(rig.pass().removals().len(), 2_101);
}

#[test]
fn odd_names_are_kept_links_are_left_out_and_a_bad_name_is_rejected_once() {
    let mut rig = Rig::with(["100%\n.txt", "naïve file"]);
    symlink(".", rig.path("loop")).unwrap();
    symlink("naïve file", rig.path("twin")).unwrap();
    fs::write(rig.path("").join(OsStr::from_bytes(b"caf\xe9")), "one").unwrap();
    let pass = rig.pass();
    assert_eq!(Vec::from_iter(pass.items.iter().map(Item::id)), ["100%25%0A.txt", "naïve file"]);
    assert!(pass.rejected.len() == 1 && pass.rejected[0].1.contains("not UTF-8"));
    let body = rig.folder.fetch(pass.records()[0], "content").unwrap();
    assert_eq!((&*body.content_type, &*body.bytes), ("text/plain", &b"one"[..]));
    assert_eq!(rig.pass(), TestPage::default());
}

#[test]
fn only_the_version_that_was_reported_is_fetched_or_destroyed() {
    let mut rig = Rig::with(["a", "b", "c/d"]);
    let pass = rig.pass();
    let [a, b, _] = pass.records()[..] else { panic!("{pass:?}") };
    rig.write("a", "two");
    assert!(rig.folder.fetch(a, "content").is_err());
    for refused in [a.clone(), Entry::new("a", ""), Entry::new("c", ""), Entry::new("../files/b", "")] {
        assert!(matches!(rig.folder.dispose(&refused), Err(Stop::Fatal(_))), "{refused:?}");
    }
    assert_eq!([rig.folder.dispose(b), rig.folder.dispose(b)], [Ok(()), Err(Stop::Gone)]);
    assert_eq!(rig.folder.dispose(&Entry::new("c/d", "")), Ok(()));
    assert_eq!(rig.changes(), ["a", "-b", "-c/d"]);
    assert_eq!(rig.folder.fetch(a, "content"), Err(Stop::Gone));
}

#[test]
fn the_binary_of_a_file_that_is_away_is_given_up_only_once_a_pass_has_missed_it() {
    let mut rig = Rig::with(["a", "b"]);
    let record = rig.pass().records()[0].clone();
    let (here, away) = (rig.path("a"), rig.home.path().join("away"));
    fs::rename(&here, &away).unwrap();
    assert!(matches!(rig.folder.fetch(&record, "content"), Err(Stop::Retry(_))));
    // The kernel's time of a change may be some milliseconds coarse.
    std::thread::sleep(std::time::Duration::from_millis(20));
    fs::rename(&away, &here).unwrap();
    let record = rig.pass().records()[0].clone();
    assert_eq!(&*rig.folder.fetch(&record, "content").unwrap().bytes, b"one");

    fs::remove_file(&here).unwrap();
    assert_eq!(rig.changes(), ["-a"]);
    assert_eq!(rig.folder.fetch(&record, "content"), Err(Stop::Gone));
}

#[test]
fn a_backfill_has_the_files_last_changed_in_its_period() {
    let mut rig = Rig::with(["a", "b", "c"]);
    [("a", 99), ("b", 100), ("c", 200)].into_iter().for_each(|(path, seconds)| rig.date(path, seconds));
    let [since, until] = [100, 200].map(|seconds| wharfie_sdk::connector::Timestamp::from_second(seconds).ok());
    let found = rig.folder.backfill(&Channel::default(), Period { since, until }).unwrap();
    assert_eq!(Vec::from_iter(found.items.iter().map(Item::id)), ["b"]);
}
