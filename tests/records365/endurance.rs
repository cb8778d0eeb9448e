//! Many files through faults and kills, and one large file through little memory. Variables set the sizes.

use std::{io::Write, time::Instant};

use rustix::process::Signal;

use super::{stand_in::Chaos, *};
use crate::support::setting;

fn file(index: usize) -> (String, String) {
    (format!("{}/{index}.txt", index / 200), format!("file {index}\n").repeat(index % 97))
}

#[tokio::test]
async fn every_file_arrives_intact_through_faults_and_kills() {
    let (count, kills) = (setting::<usize>("TEST_RECORDS365_FILES", 300), setting("TEST_RECORDS365_KILLS", 2));
    let db = if setting("TEST_RECORDS365_POSTGRES", 0) == 1 { Db::Postgres } else { Db::Sqlite };
    let (site, stand_in) = site_with_stand_in(db, "").await;
    for (path, text) in (0..count).map(file) {
        let path = files(&site).join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    stand_in.books().chaos = Some(Chaos::new(setting("TEST_RECORDS365_SEED", 7), 50));
    let (began, mut server) = (Instant::now(), start(&site).await);
    deploy_folder(&server, "").await;
    connect(&server, "files", "folder", (CONNECTOR, TENANT), json!({"max_retries": 20})).await;

    let until_arrived = async |wanted: usize| {
        let arrived = || stand_in.with(CONNECTOR, |connector| connector.items.len() + connector.binaries.len());
        // The time limit starts again whenever something has arrived.
        while let Some(before) = Some(arrived()).filter(|before| *before < wanted) {
            eventually(&format!("more than {before} arrive"), async || (arrived() > before).then_some(())).await;
        }
    };
    for kill in 1..=kills {
        until_arrived(2 * count * kill / (kills + 2)).await;
        server.stop(Signal::KILL).await;
        server = start(&site).await;
    }
    until_arrived(2 * count).await;
    for queue in ["folder.fetch", DELIVERIES] {
        assert_eq!(server.drained(queue).await["dead"], 0);
    }

    let books = stand_in.books();
    let connector = &books.connectors[CONNECTOR];
    assert_eq!([connector.items.len(), connector.binaries.len()], [count; 2]);
    for (index, (path, text)) in (0..count).map(file).enumerate() {
        let item: Value = connector.items[&path].parse().unwrap();
        assert_eq!(item["title"], format!("{index}.txt"));
        assert_eq!(connector.binaries[&path], (sum_of(text), format!("{index}.txt")));
    }
    println!("{count} files and {kills} kills in {:.0?}, with {:?}", began.elapsed(), books.injected);
    assert!(books.injected.len() >= 4, "{:?}", books.injected);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_large_binary_takes_either_way_in_far_less_memory() {
    let megabytes = setting("TEST_RECORDS365_MEGABYTES", 120);
    let (site, stand_in) = site_with_stand_in(Db::Sqlite, "").await;
    stand_in.with(OTHER_CONNECTOR, |connector| connector.has_no_storage = true);
    fs::write(files(&site).join("small"), "warms the server up").unwrap();
    let server = start(&site).await;
    deploy_folder(&server, "").await;
    let ways = [("storage", CONNECTOR, TENANT), ("raw", OTHER_CONNECTOR, OTHER_TENANT)];
    for (name, connector, tenant) in ways {
        connect(&server, name, "folder", (connector, tenant), json!({"binary_skip_threshold": "4 GiB"})).await;
        stand_in.until(connector, "the small file arrives", |it| it.binaries.contains_key("small")).await;
    }

    let (staged, mut hasher) = (site.home().join("large"), Sha256::new());
    let (mut large, mut megabyte) = (fs::File::create(&staged).unwrap(), vec![0; 1_000_000]);
    for index in 0..megabytes {
        megabyte[index * 997 % 1_000_000] = 1;
        large.write_all(&megabyte).unwrap();
        hasher.update(&megabyte);
    }
    let (sum, before): (Sum, _) = (hasher.finalize().into(), server.memory("VmRSS"));
    fs::rename(staged, files(&site).join("large")).unwrap();
    for (name, connector, _) in ways {
        assert!(server.post(&format!("/v1/connections/{name}/sync"), &json!({})).await.status < 300);
        stand_in.until(connector, "the large file arrives", |it| it.binaries.contains_key("large")).await;
        assert_eq!(stand_in.with(connector, |it| it.binaries["large"].0), sum);
    }
    let growth = server.memory("VmHWM").saturating_sub(before);
    println!("{megabytes} MB took {} MiB more than the {} MiB before", growth >> 20, before >> 20);
    assert!(growth < 100 << 20, "{growth} bytes");
}
