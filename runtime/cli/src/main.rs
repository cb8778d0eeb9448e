//! The `wharfie` binary: the server, the tools that build workers, and a client for the API.

mod client;
mod commands;
mod exit;
mod output;
mod project;
mod server;
mod token_record;

use std::{env, process::ExitCode};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if env::args_os().nth(1).is_some_and(|first| first == server::process::COMPILE_COMMAND) {
        return wharfie_sandbox::compile_main(env::args_os().skip(2));
    }
    exit::report(commands::Cli::from_arguments().run())
}
