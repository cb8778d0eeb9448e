//! The `wharfie` binary: the server, the tools that build workers, and a client for the API.

mod client;
mod commands;
mod exit;
mod output;
mod project;
mod server;
mod token_record;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if let Some(code) = wharfie_sandbox::compile_if_asked() {
        return code;
    }
    exit::report(commands::Cli::from_arguments().run())
}
