//! Rebuilds the crate when a migration is added, since `sqlx::migrate!` cannot notice that.

fn main() {
    println!("cargo:rerun-if-changed=migrations");
}
