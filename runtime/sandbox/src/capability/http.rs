//! `wasi:http`: a guest may build requests, within bounds, and every one is denied.

use wasmtime::{
    StoreContextMut,
    component::{Lift, Linker, LinkerInstance, Resource},
};
use wasmtime_wasi_http::{
    Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
    p2::bindings::http::types::{HostOutgoingRequest, Method, OutgoingRequest, Scheme},
};

use crate::guest::{Guest, RESOURCES};

/// The most that one call makes the host hold: a set of headers, a part of a request line, or a
/// body's buffer.
const PIECE_BYTES: usize = 32 << 10;
/// A request is the largest resource: headers, method, scheme, authority, path and body.
const MOST_BYTES: usize = RESOURCES * 6 * PIECE_BYTES;
const TYPES: &str = "wasi:http/types@0.2.12";

/// One attempt's side of `wasi:http`.
pub struct Http {
    ctx: WasiHttpCtx,
    hooks: DenyAll,
    charged: usize,
}

impl Default for Http {
    fn default() -> Self {
        let mut ctx = WasiHttpCtx::new();
        ctx.set_field_size_limit(PIECE_BYTES);
        Self { ctx, hooks: DenyAll, charged: 0 }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        // What a call really keeps is hidden in the library, so each is charged the most that it could.
        if self.http.charged < MOST_BYTES {
            self.http.charged += PIECE_BYTES;
            // This cannot fail the call. An eviction ends the attempt when it next yields.
            let _ = self.meter.hold(0, PIECE_BYTES);
        }
        WasiHttpCtxView { ctx: &mut self.http.ctx, hooks: &mut self.http.hooks, table: &mut self.resources }
    }
}

struct DenyAll;

type Sending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

impl WasiHttpHooks for DenyAll {
    fn send_request(
        &mut self,
        _: http::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Sending<()>,
    ) -> Sending<(http::Response<WasiBody>, Sending<()>)> {
        Box::new(async { Err(Error::HttpRequestDenied) })
    }

    fn p2_outgoing_body_buffer_chunks(&mut self) -> usize {
        1
    }

    /// The library buffers one chunk more than it is asked to.
    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        PIECE_BYTES / 2
    }
}

pub fn link(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)?;

    // The library keeps these texts at any length.
    let mut types = linker.allow_shadowing(true).instance(TYPES)?;
    let method = |method: &Method| if let Method::Other(name) = method { name.len() } else { 0 };
    let scheme = |scheme: &Option<Scheme>| if let Some(Scheme::Other(name)) = scheme { name.len() } else { 0 };
    let text = |text: &Option<String>| text.as_ref().map_or(0, String::len);
    bound(&mut types, "set-method", method, |http, request, value| http.set_method(request, value))?;
    bound(&mut types, "set-scheme", scheme, |http, request, value| http.set_scheme(request, value))?;
    bound(&mut types, "set-authority", text, |http, request, value| http.set_authority(request, value))?;
    bound(&mut types, "set-path-with-query", text, |http, request, value| http.set_path_with_query(request, value))?;
    linker.allow_shadowing(false);
    Ok(())
}

type Setter<T> = fn(&mut WasiHttpCtxView<'_>, Resource<OutgoingRequest>, T) -> wasmtime::Result<Result<(), ()>>;

/// Replaces a request's setter with one that refuses a long value.
fn bound<T: Lift + 'static>(
    types: &mut LinkerInstance<'_, Guest>,
    name: &str,
    size: fn(&T) -> usize,
    set: Setter<T>,
) -> wasmtime::Result<()> {
    types.func_wrap(
        &format!("[method]outgoing-request.{name}"),
        move |mut store: StoreContextMut<'_, Guest>, (request, value): (Resource<OutgoingRequest>, T)| {
            let is_short = size(&value) <= PIECE_BYTES;
            Ok((if is_short { set(&mut store.data_mut().http(), request, value)? } else { Err(()) },))
        },
    )
}
