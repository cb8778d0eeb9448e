//! WASI 0.2 with clocks, chance, output and the manifest's folders, but no environment, arguments or sockets.

use wasmtime::component::{Linker, ResourceTable};
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_io::IoView;
use wharfie_model::{attempt::LogLevel, manifest::Access};

use crate::{guest::Guest, host::Folder, logbook::Stream};

/// Random bytes in one call, which cannot be interrupted.
const RANDOM_BYTES: u64 = 1 << 20;

pub fn link(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    // As linked above, each stream would make the whole context just to find its table.
    wasmtime_wasi_io::add_to_linker_async(linker.allow_shadowing(true))?;
    linker.allow_shadowing(false);
    Ok(())
}

impl IoView for Guest {
    fn table(&mut self) -> &mut ResourceTable {
        &mut self.resources
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let ctx = self.wasi.get_or_insert_with(|| {
            let mut wasi = WasiCtx::builder();
            wasi.stdout(self.log.output(Stream::Stdout, &self.host))
                .stderr(self.log.output(Stream::Stderr, &self.host))
                .max_random_size(RANDOM_BYTES)
                .allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false);
            if let Some(ambient) = self.host.ambient() {
                crate::ambient::install(&ambient, &mut wasi);
            }
            for Folder { name, path, access } in self.host.outside().folders() {
                let permissions = if access == Access::Write { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
                if let Err(error) = wasi.preopened_dir(path, format!("/{name}"), permissions) {
                    let message =
                        format!("the folder mounted as \"{name}\" cannot be opened, so /{name} is absent: {error}");
                    self.log.add(self.host.now(), LogLevel::Error, message);
                }
            }
            wasi.build()
        });
        WasiCtxView { ctx, table: &mut self.resources }
    }
}
