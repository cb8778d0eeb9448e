//! The `[recording]` section.

use serde::Deserialize;
use toml::Spanned;

use super::{Fault, Size};
use crate::{recording::RecordingRules, time::Period};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Section {
    /// With `false`, only `wharfie jobs retry --record` records. Default: `true`.
    enabled: Option<bool>,
    /// Where a recording is cut short, from 1 KiB to 64 MiB, beside the job, its config and its log. Default: 8 MiB.
    max_size: Option<Spanned<Size>>,
    /// How long a recording is kept, up to 30 days. Default: 3d.
    keep: Option<Spanned<Period>>,
}

pub(super) fn check(section: Option<Section>) -> Result<RecordingRules, Fault> {
    let mut rules = RecordingRules::default();
    let Some(Section { enabled, max_size, keep }) = section else { return Ok(rules) };
    rules.is_on = enabled.unwrap_or(true);
    if let Some(size) = max_size {
        rules.max_size = size.get_ref().0;
        if !(1 << 10..=RecordingRules::LARGEST).contains(&rules.max_size) {
            let cause = format!("a recording's size of {} is out of range", size.get_ref());
            return Err(Fault::new(cause, size.span(), "give a size from 1 KiB to 64 MiB, like \"16 MiB\""));
        }
    }
    if let Some(keep) = keep {
        rules.keep = keep.get_ref().0;
        if rules.keep.is_zero() || rules.keep > RecordingRules::LONGEST {
            let cause = format!("a recording cannot be kept for {}", keep.get_ref());
            let help = "give a length of up to 30 days, like \"3d\"; `wharfie replay --save` keeps one for good";
            return Err(Fault::new(cause, keep.span(), help));
        }
    }
    Ok(rules)
}
