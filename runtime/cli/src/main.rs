//! The `wharfie` binary.

mod output;
mod server;
mod token_record;

use std::{env, process::ExitCode};

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Run the server
    Serve(server::settings::Given),
}

fn main() -> ExitCode {
    if env::args_os().nth(1).is_some_and(|first| first == server::process::COMPILE_COMMAND) {
        return wharfie_sandbox::compile_main(env::args_os().skip(2));
    }
    let Command::Serve(given) = Command::parse();
    let serve = || {
        server::process::start_logging("info")?;
        let settings = given.resolve()?;
        tokio::runtime::Runtime::new()?.block_on(server::run(&settings, async |_| std::future::pending().await))
    };
    let Err(error) = serve() else { return ExitCode::SUCCESS };
    output::note(format_args!("error: {error:#}"));
    ExitCode::FAILURE
}
