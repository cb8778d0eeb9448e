//! Where the admin token comes from: the environment, or a private file in the data folder.

use std::{env, fs, io, io::Write, path::Path};

use anyhow::{Context, Result, bail, ensure};
use wharfie_model::text;

const VARIABLE: &str = "WHARFIE_ADMIN_TOKEN";
const METRICS_VARIABLE: &str = "WHARFIE_METRICS_TOKEN";

/// The token that the operator chose, if there is one.
pub fn from_environment() -> Result<Option<String>> {
    let Some(value) = env::var_os(VARIABLE) else { return Ok(None) };
    checked(&value.to_string_lossy(), VARIABLE, "unset it").map(Some)
}

/// The token that opens `/metrics` alone, if the operator has chosen one.
pub fn for_metrics(admin_token: &str) -> Result<Option<String>> {
    let Some(value) = env::var_os(METRICS_VARIABLE).filter(|value| !value.to_string_lossy().trim().is_empty()) else {
        return Ok(None);
    };
    let token = checked(&value.to_string_lossy(), METRICS_VARIABLE, "unset it")?;
    ensure!(token != admin_token, "{METRICS_VARIABLE} is the admin token, which opens everything; choose another");
    Ok(Some(token))
}

/// The token in `path`, which is generated if the file is absent.
pub fn from_file(path: &Path) -> Result<String> {
    match fs::read(path) {
        Ok(bytes) => checked(text::read(path.display(), &bytes)?, &path.display().to_string(), "delete it"),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            generate(path).with_context(|| format!("cannot write the admin token to {}", path.display()))
        }
        Err(error) => Err(error).with_context(|| format!("cannot read the admin token from {}", path.display())),
    }
}

fn checked(text: &str, source: &str, removal: &str) -> Result<String> {
    let token = text.trim();
    if token.is_empty() {
        bail!("{source} is empty; put a long random token in it, or {removal} to have one generated");
    }
    ensure!(
        token.bytes().all(|byte| byte.is_ascii_graphic()),
        "{source} holds a character that cannot be sent in a header; use only ASCII letters, digits and punctuation"
    );
    Ok(token.to_owned())
}

fn generate(path: &Path) -> io::Result<String> {
    let token = format!("wharfie_{}", hex::encode(rand::random::<[u8; 32]>()));
    // A temporary file is private from its first moment, and a crash cannot leave half a token.
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    writeln!(file, "{token}")?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(token)
}
