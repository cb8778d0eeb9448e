//! A manifest's `[bridges.dropzone]` section.

use serde::Deserialize;
use toml::Spanned;
use wharfie_engine::Worker;
use wharfie_model::{BadInput, manifest::Fault, name::Name, quoted};

use crate::dropzone::{
    NAME,
    zones::{check_zone_name, recipient_named},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Section {
    /// The zones whose payloads become jobs.
    consume: Vec<Spanned<Consume>>,
    /// The zones that the worker may answer into.
    drop_into: Vec<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Consume {
    /// A zone whose payloads become jobs.
    zone: Spanned<String>,
    /// The recipient whose payloads are taken. Default: `*`.
    recipient: Option<Spanned<String>>,
    /// The worker's queue that takes them. Default: the only one.
    queue: Option<Spanned<Name>>,
}

/// What ties one worker to zones.
#[derive(Clone, PartialEq)]
pub struct Binding {
    pub worker: Name,
    pub feeds: Vec<Feed>,
    pub drop_into: Vec<String>,
}

/// One recipient's line, and the queue that takes its payloads.
#[derive(Clone, PartialEq)]
pub struct Feed {
    pub zone: String,
    pub recipient: Option<String>,
    pub queue: Name,
    /// The zones whose being jammed stops it. They depend on the other workers too.
    pub waits_for: Vec<String>,
}

impl Binding {
    /// Nothing if the manifest has no section.
    pub fn read(worker: &Worker) -> Result<Option<Self>, BadInput> {
        worker.manifest.bridges.read(NAME, |section: Section| {
            let mut feeds = Vec::<Feed>::new();
            for entry in section.consume {
                let (place, Consume { zone, recipient, queue }) = (entry.span(), entry.into_inner());
                let (zone, recipient) = (zone_name(zone)?, recipient.map(recipient_name).transpose()?.flatten());
                let what = format!("zone {}", quoted(&zone));
                if feeds.iter().any(|feed| feed.zone == zone && feed.recipient == recipient) {
                    let help = "remove this entry, or give it another recipient";
                    return Err(Fault::new(format!("{what} is consumed twice for one recipient"), place, help));
                }
                feeds.push(Feed {
                    queue: worker.manifest.fed_queue(&what, queue, place)?,
                    zone,
                    recipient,
                    waits_for: Vec::new(),
                });
            }
            let drop_into = section.drop_into.into_iter().map(zone_name).collect::<Result<_, _>>()?;
            Ok(Self { worker: worker.manifest.name.clone(), feeds, drop_into })
        })
    }
}

fn zone_name(name: Spanned<String>) -> Result<String, Fault> {
    let help = "name the zone as its clients do";
    check_zone_name(name.get_ref()).map_err(|bad| Fault::new(bad.to_string(), name.span(), help))?;
    Ok(name.into_inner())
}

fn recipient_name(name: Spanned<String>) -> Result<Option<String>, Fault> {
    let help = "leave `recipient` out for the general line";
    let recipient = recipient_named(Some(name.get_ref())).map_err(|bad| Fault::new(bad.to_string(), name.span(), help));
    Ok(recipient?.map(str::to_owned))
}
