//! The `[hooks.NAME]` sections.

use serde::Deserialize;
use toml::Spanned;

use super::{fault::Fault, triggers::Targets};
use crate::{
    hook::{Hook, Verify},
    name::Name,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HookSection {
    verify: Option<Verify>,
    queue: Option<Spanned<Name>>,
    #[serde(default)]
    reply: bool,
}

pub(super) fn check(name: &Name, section: Spanned<HookSection>, targets: &Targets<'_>) -> Result<Hook, Fault> {
    let (span, section, what) = (section.span(), section.into_inner(), format!("hook \"{name}\""));
    let Some(verify) = section.verify else {
        let cause = format!("{what} does not say how its callers are checked");
        return Err(Fault::new(cause, span, "to accept any caller, add: verify = \"none\""));
    };
    let queue = match (section.reply, section.queue) {
        (false, queue) => Some(targets.queue(&what, queue, span)?),
        (true, None) => None,
        (true, Some(queue)) => {
            let help = "remove `queue`, and have the handler enqueue; or remove `reply`";
            return Err(Fault::new(format!("{what} both replies and feeds a queue"), queue.span(), help));
        }
    };
    Ok(Hook { verify, queue })
}
