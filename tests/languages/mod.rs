//! One suite for guests in every language, and the reuse of instances.

mod reuse;
mod suite;

use crate::{
    javascript::quirks,
    support::{Site, guests, projects},
};

#[tokio::test]
async fn a_rust_guest_passes_the_suite() {
    suite::check(&Site::bare(None).with_guest("polyglot").await, guests::component("polyglot")).await;
}

/// A site for one of the guests that do the same in another language, and its component.
async fn polyglot(name: &str) -> (Site, Vec<u8>) {
    let component = projects::build(&guests::repository().join("tests/guests").join(name), "polyglot").await;
    (Site::bare(None).with_component(name, &component).await, component)
}

/// One test for both, since two would each build the component.
#[tokio::test]
async fn a_javascript_guest_passes_the_suite_and_has_no_quirks() {
    let (site, component) = polyglot("polyglot-js").await;
    suite::check(&site, component.clone()).await;
    quirks::check(&Site::bare(None).with_component("polyglot-js", &component).await, component).await;
}

#[tokio::test]
async fn a_python_guest_passes_the_suite() {
    let (site, component) = polyglot("polyglot-py").await;
    suite::check(&site, component).await;
}
