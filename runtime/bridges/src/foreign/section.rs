//! The values that every such bridge's section of a manifest has.

use toml::Spanned;
use wharfie_model::{BadInput, job::check_label, manifest::Fault};

const CONCURRENCY: usize = 64;
const MOST_CONCURRENCY: usize = 10_000;

pub(crate) fn concurrency(given: Option<&Spanned<usize>>) -> Result<usize, Fault> {
    match given {
        None => Ok(CONCURRENCY),
        Some(count) if (1..=MOST_CONCURRENCY).contains(count.get_ref()) => Ok(*count.get_ref()),
        Some(count) => {
            let help = format!("give a number from 1 to {MOST_CONCURRENCY}");
            Err(Fault::new("`concurrency` is out of range", count.span(), help))
        }
    }
}

/// A name that the other system knows something by.
pub(crate) fn label(what: &str, text: &Spanned<String>) -> Result<String, Fault> {
    let unfit = |fault: BadInput| Fault::new(fault.to_string(), text.span(), "write it as the other system has it");
    check_label(what, text.get_ref()).map_err(unfit).map(|()| text.get_ref().clone())
}
