//! Steps that use too much of something. Only the host's limits end those that never return.

use std::{hint::black_box, io::Write, thread, time::Duration};

use wharfie_sdk::Context;

/// Touches `mib` MiB and never frees them.
pub fn hold(mib: usize) {
    for _ in 0..mib {
        black_box(vec![1_u8; 1 << 20].leak());
    }
}

pub fn spin() -> ! {
    loop {
        black_box(());
    }
}

pub fn sleep() -> ! {
    loop {
        thread::sleep(Duration::from_secs(24 * 60 * 60));
    }
}

pub fn allocate() -> ! {
    loop {
        hold(1);
    }
}

#[inline(never)]
#[expect(unconditional_recursion)]
pub fn recurse(depth: u64) -> u64 {
    // Using the result keeps the optimiser from making a loop of this.
    black_box(recurse(black_box(depth) + 1))
}

pub fn flood_log(ctx: &Context) -> ! {
    flood(|turn, filler| ctx.info(format_args!("{turn} {filler}")))
}

pub fn flood_stdout() -> ! {
    flood(|turn, filler| writeln!(std::io::stdout(), "{turn} {filler}"))
}

pub fn flood_state(ctx: &Context) -> ! {
    flood(|turn, filler| ctx.state().set(&format!("flood/{turn}"), filler))
}

pub fn flood_children(ctx: &Context) -> ! {
    let queue = ctx.job().queue();
    // Should one ever commit by mistake, it is a script that does nothing.
    flood(|_, filler| ctx.enqueue(&queue, serde_json::json!({"filler": filler})))
}

fn flood<Ignored>(act: impl Fn(u64, &str) -> Ignored) -> ! {
    let filler = "x".repeat(1024);
    let mut turn = 0;
    loop {
        act(turn, &filler);
        turn += 1;
    }
}
