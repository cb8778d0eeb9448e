//! WASI 0.2 with clocks, chance and output, but no files, environment, arguments or network.

use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::{guest::Guest, logbook::Stream};

/// Random bytes in one call, which cannot be interrupted.
const RANDOM_BYTES: u64 = 1 << 20;

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let ctx = self.wasi.get_or_insert_with(|| {
            WasiCtx::builder()
                .stdout(self.log.output(Stream::Stdout, &self.host))
                .stderr(self.log.output(Stream::Stderr, &self.host))
                .max_random_size(RANDOM_BYTES)
                .allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false)
                .build()
        });
        WasiCtxView { ctx, table: &mut self.resources }
    }
}
