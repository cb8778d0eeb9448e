//! One suite for guests in every language, and the reuse of instances.

mod reuse;
mod suite;

use std::fs;

use crate::{
    javascript::quirks,
    support::{Site, guests, javascript},
};

#[tokio::test]
async fn a_rust_guest_passes_the_suite() {
    suite::check(&Site::bare(None), guests::component("polyglot")).await;
}

/// One test for both, since to build and compile the component takes far longer than either.
#[tokio::test]
async fn a_javascript_guest_passes_the_suite_and_has_no_quirks() {
    let project = guests::repository().join("tests/guests/polyglot-js");
    let component = javascript::build(&project, "polyglot").await;
    let (first, second) = (Site::bare(None), Site::bare(None));
    suite::check(&first, component.clone()).await;
    fs::create_dir(second.data()).unwrap();
    fs::rename(first.cache(), second.cache()).unwrap();
    quirks::check(&second, &project, component).await;
}

#[tokio::test]
async fn a_python_guest_passes_the_suite() {
    let site = Site::bare(None);
    suite::check(&site, crate::python::build_copy(&site, "tests/guests/polyglot-py").await).await;
}
