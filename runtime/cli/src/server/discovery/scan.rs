//! What each source offers at present. Files are polled, since network folders and swapped links send no events.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::Result;
use wharfie_model::name::Name;

use super::{
    environment::Environment,
    sources::{self, Offer, Source, Stamp},
};

pub struct Scanner {
    pub folder: Option<PathBuf>,
    pub environment: Arc<Environment>,
    files: BTreeMap<Source, Seen>,
    has_scanned: bool,
}

struct Seen {
    stamp: Option<Stamp>,
    /// What it held when it last stayed the same from one scan to the next.
    reading: Option<Result<Arc<Offer>, String>>,
    is_read: bool,
}

/// The sources at one moment.
#[derive(Default, PartialEq)]
pub struct Survey {
    /// The sources that can be deployed.
    pub offers: BTreeMap<Source, Arc<Offer>>,
    /// Those that cannot, and why.
    pub faults: BTreeMap<Source, String>,
    /// Every source, also a new one that is still being written, with the worker that it names if that is known.
    pub present: BTreeMap<Source, Option<Name>>,
}

impl Scanner {
    pub fn new(folder: Option<PathBuf>, environment: Environment) -> Self {
        Self { folder, environment: Arc::new(environment), files: BTreeMap::new(), has_scanned: false }
    }

    /// Blocks. Fails if the folder cannot be listed, which must not pass for an empty one.
    pub fn scan(&mut self) -> Result<Survey> {
        let listed = self.folder.as_deref().map(sources::in_folder).transpose()?.unwrap_or_default();
        let mut before = std::mem::take(&mut self.files);
        for source in listed.into_iter().chain(self.environment.sources()) {
            let (stamp, earlier) = (source.stamp(), before.remove(&source));
            let is_steady = earlier.as_ref().map_or(!self.has_scanned, |seen| seen.stamp == stamp);
            let (mut reading, was_read) = earlier.map_or((None, false), |seen| (seen.reading, seen.is_read));
            if is_steady && !was_read {
                let read = source.read(&self.environment);
                reading = Some(read.map(|(offer, _)| Arc::new(offer)).map_err(|error| format!("{error:#}")));
            }
            self.files.insert(source, Seen { stamp, reading, is_read: is_steady });
        }
        self.has_scanned = true;
        Ok(self.survey())
    }

    /// Has the next scan read the broken files again, since what kept them from being read may have passed.
    pub fn forget_faults(&mut self) {
        for seen in self.files.values_mut() {
            seen.is_read &= matches!(seen.reading, Some(Ok(_)));
        }
    }

    fn survey(&self) -> Survey {
        let mut survey = Survey::default();
        let mut claims = BTreeMap::<String, Vec<&Source>>::new();
        for (source, Seen { reading, .. }) in &self.files {
            let offer = reading.as_ref().and_then(|reading| reading.as_ref().ok());
            survey.present.insert(source.clone(), offer.map(|offer| offer.name.clone()));
            if let Some(Err(fault)) = reading {
                survey.faults.insert(source.clone(), fault.clone());
            }
            let Some(offer) = offer else { continue };
            survey.offers.insert(source.clone(), offer.clone());
            let job_types = offer.job_types.iter().map(|job_type| format!("job type {job_type:?}"));
            for claim in job_types.chain([format!("the worker name \"{}\"", offer.name)]) {
                claims.entry(claim).or_default().push(source);
            }
        }
        // Neither side wins a clash, so the outcome does not depend on which file came first.
        for (claim, sources) in claims.into_iter().filter(|(_, sources)| sources.len() > 1) {
            let named = Vec::from_iter(sources.iter().map(ToString::to_string)).join(" and ");
            for source in sources {
                survey.offers.remove(source);
                survey
                    .faults
                    .insert(source.clone(), format!("{claim} is given by {named}; remove or change one of them"));
            }
        }
        survey
    }
}
