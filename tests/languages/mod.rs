//! One suite for guests in every language, and the reuse of instances.

mod reuse;
mod suite;

use crate::support::{guests, javascript};

#[tokio::test]
async fn a_rust_guest_passes_the_suite() {
    suite::check(guests::component("polyglot")).await;
}

#[tokio::test]
async fn a_javascript_guest_passes_the_suite() {
    suite::check(javascript::build(&guests::repository().join("tests/guests/polyglot-js"), "polyglot").await).await;
}

#[tokio::test]
async fn a_python_guest_passes_the_suite() {
    let site = crate::support::Site::bare(None);
    suite::check(crate::python::build_copy(&site, "tests/guests/polyglot-py").await).await;
}
