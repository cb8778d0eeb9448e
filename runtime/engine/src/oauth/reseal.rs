//! Finding all that is sealed of consents, and sealing it anew under another key.

use std::collections::{BTreeMap, BTreeSet};

use wharfie_model::{definition::SealedSecret, name::Scope, state::Write};

use super::{
    CONSENTS_SCOPE, Consents, links,
    record::{Held, Record, decode, encode, place_of},
};
use crate::{Result, swap::write_if_unchanged};

const PAGE: usize = 256;

/// Reads a state value: gives the id of the key that seals it, if any does, and the value that is to replace it.
type Visit<'a> = &'a (dyn Fn(&str, &[u8]) -> Result<Option<(String, Option<String>)>> + Sync);

impl Consents {
    /// Seals anew the tokens and the unused links that one of `retired` has sealed. Gives how many it found under
    /// each key.
    pub(crate) async fn reseal(&self, retired: &[String]) -> Result<BTreeMap<String, u64>> {
        let mut counts = BTreeMap::new();
        let of_link = |key: &str, value: &[u8]| {
            let sealed: SealedSecret = decode(value)?;
            let resealed = self.secrets.resealed_at(retired, key, &sealed);
            Ok(Some((sealed.key, resealed.as_ref().map(encode).transpose()?)))
        };
        self.walk(links::scope(), &of_link, &mut counts).await?;
        for (namespace, known) in &self.definitions.refresh().await?.namespaces {
            let of_record = |key: &str, value: &[u8]| {
                let Record::Held(held) = decode(value)? else { return Ok(None) };
                let resealed = self.secrets.resealed_at(retired, &place_of(namespace, key), &held.tokens);
                let record = resealed.map(|tokens| Record::Held(Held { id: held.id, tokens, claim: held.claim }));
                Ok(Some((held.tokens.key, record.as_ref().map(encode).transpose()?)))
            };
            let workers = BTreeSet::from_iter(known.connections.values().map(|it| it.definition.worker.clone()));
            for worker in workers {
                self.walk(Scope::reserved(namespace.clone(), worker, CONSENTS_SCOPE), &of_record, &mut counts).await?;
            }
        }
        Ok(counts)
    }

    async fn walk(&self, scope: Scope, visit: Visit<'_>, counts: &mut BTreeMap<String, u64>) -> Result<()> {
        let mut after = None::<String>;
        loop {
            let page = self.store.state_keys(&scope, "", after.as_deref(), PAGE).await?;
            let places = Vec::from_iter(page.keys.iter().map(|key| (&scope, &**key)));
            let entries = self.store.states(&places).await?;
            for (key, entry) in page.keys.into_iter().zip(entries) {
                let Some(entry) = entry else { continue };
                let Some((sealed_by, next)) = visit(&key, &entry.value)? else { continue };
                *counts.entry(sealed_by).or_default() += 1;
                if let Some(next) = next {
                    let expires_in = entry.expires_at.map(|end| end.since(self.store.now()));
                    let write = Write::Set { value: next.into(), expires_in };
                    write_if_unchanged(&self.store, scope.clone(), key, Some(entry.version), write).await?;
                }
            }
            if page.next.is_none() {
                return Ok(());
            }
            after = page.next;
        }
    }
}
