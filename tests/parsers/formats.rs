//! Components' sections, recordings, backups and masks.

use std::fs;

use rand::RngExt;
use serde_json::Value;
use sha2::{Digest, Sha256};
use wharfie_outbound::Mask;
use wharfie_replay::Bundle;
use wharfie_sandbox::{embed_manifest, embedded_manifest};

use super::damage::{damaged, damaged_texts, random};
use crate::{
    release::{BACKUP, releases},
    support::{Ran, Site, guests::tiny, setting, wharfie},
};

#[test]
fn a_manifest_can_be_embedded_in_whatever_passes_for_a_component() {
    let passing = damaged(&tiny("a", ""), 2000).into_iter().filter(|file| embedded_manifest(file).is_ok());
    let again = Vec::from_iter(passing.map(|file| embed_manifest(&file, "é").unwrap()));
    assert!(again.len() > 10 && again.iter().all(|file| embedded_manifest(file) == Ok(Some("é"))));
}

#[test]
fn a_damaged_recording_is_refused() {
    let bundle = Bundle { recording: "tape 1".into(), manifest: Some("a\nb".into()), component: Some("code".into()) };
    let whole = bundle.encode().unwrap();
    for file in damaged(&whole, 2000) {
        assert_eq!(Bundle::decode(&file).is_ok(), file == whole, "{file:?}");
    }
}

#[test]
fn a_secret_shows_neither_as_it_is_nor_in_json_whatever_is_around_it() {
    let surroundings = damaged_texts("é \"pass… wörd 12\" …", 100);
    for (secret, around) in damaged_texts("pass/wörd \"12\" 3456", 100).zip(surroundings).filter(|it| it.0.len() > 12)
    {
        let in_json = Value::from(secret.as_str()).to_string();
        let mut text = format!("{around}{secret}{around}{in_json}{around}");
        let length = text.len();
        Mask::of([secret.as_str()]).apply(&mut text);
        assert!(text.len() == length && !text.contains(&secret) && !text.contains(&in_json), "{secret:?} in {text:?}");
    }
}

/// The checksum tells accidents. This gets past it, to the reader of the rows.
#[tokio::test]
async fn a_backup_with_damaged_rows_and_a_good_checksum_is_restored_or_leaves_nothing() {
    /// The checksum's header and text, and the archive's end.
    const TAIL: usize = 4 * 512;
    let whole = fs::read(releases().pop().unwrap().join(BACKUP)).unwrap();
    let mut archive = tar::Archive::new(&whole[..]);
    let entries = archive.entries().unwrap().map(Result::unwrap);
    let tables =
        Vec::from_iter(entries.filter(|entry| entry.path_bytes().starts_with(b"tables/")).map(|entry| {
            entry.raw_file_position() as usize..(entry.raw_file_position() + entry.size().min(40)) as usize
        }));
    let (mut random, mut refusals) = (random(), 0);
    for _ in 0..12 * setting("TEST_DAMAGE", 1) {
        let (site, mut file) = (Site::bare(None), whole.clone());
        let table = tables[random.random_range(0..tables.len())].clone();
        file[random.random_range(table)] = random.random();
        let digest = hex::encode(Sha256::digest(&file[..whole.len() - TAIL]));
        file[whole.len() - TAIL + 512..][..digest.len()].copy_from_slice(digest.as_bytes());
        fs::write(site.home().join(BACKUP), file).unwrap();
        let ran = Ran::of(wharfie(site.home()).args(["restore", BACKUP, "--data", "data"])).await;
        assert!(ran.status <= 1 && !ran.stderr.contains("checksum"), "{}", ran.stderr);
        assert_eq!(site.data().join("wharfie.db").exists(), ran.status == 0, "{}", ran.stderr);
        refusals += ran.status;
    }
    assert!(refusals > 0);
}
