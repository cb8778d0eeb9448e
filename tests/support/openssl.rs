//! Keys and certificates, from the `openssl` program.

use std::{path::Path, process::Command};

/// Runs a line of arguments in `folder`, and gives what it prints.
pub fn run(folder: &Path, line: &str) -> String {
    let output = Command::new("openssl").args(line.split_whitespace()).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Writes `NAME.crt` and `NAME.key`: a certificate for 127.0.0.1 that is its own authority.
pub fn make_certificate(folder: &Path, name: &str) {
    let line = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} -out {name}.crt \
         -keyout {name}.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    );
    run(folder, &line);
}
