//! Asking before a command changes many jobs for good.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use clap::Args;

use crate::{exit::Status, output::escape};

#[derive(Args)]
pub struct Consent {
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    /// Succeeds if the user wants `action`, which reads like "delete every dead job".
    pub fn to(&self, action: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return Err(Status::Usage.because(format!("this would {action}; pass --yes to go ahead")));
        }
        write!(io::stderr(), "This will {}. Go ahead? [y/N] ", escape::inline(action))?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "not confirmed, so nothing was changed");
        Ok(())
    }
}
