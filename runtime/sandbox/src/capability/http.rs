//! `wasi:http`'s types, within bounds. Sending is in [`super::calls`].

use std::sync::Arc;

use wasmtime::{
    StoreContextMut,
    component::{Lift, Linker, LinkerInstance, Resource},
};
use wasmtime_wasi_http::{
    Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
    p2::bindings::http::types::{HostOutgoingRequest, Method, OutgoingRequest, Scheme},
};

use super::calls::Calls;
use crate::guest::Guest;

/// The most that one call makes the host hold: a set of headers, a part of a request line, or a
/// body's buffer.
pub const PIECE_BYTES: usize = 64 << 10;
/// A request is the largest resource: headers, method, scheme, authority, path and body.
const RESOURCE_BYTES: usize = 6 * PIECE_BYTES;
/// The guest's resources are counted after this many calls.
const CALLS_PER_COUNT: usize = 32;
const TYPES: &str = "wasi:http/types@0.2.12";

/// One attempt's side of `wasi:http`.
pub struct Http {
    ctx: WasiHttpCtx,
    /// Made on first use.
    hooks: Option<Hooks>,
    uses: usize,
    charged: usize,
}

impl Default for Http {
    fn default() -> Self {
        let mut ctx = WasiHttpCtx::new();
        ctx.set_field_size_limit(PIECE_BYTES);
        Self { ctx, hooks: None, uses: 0, charged: 0 }
    }
}

impl Http {
    pub fn calls(&self) -> Option<&Calls> {
        self.hooks.as_ref().map(|hooks| &*hooks.0)
    }

    /// Whether no call is on its way or has a body open. Each that is shares the hooks.
    pub fn is_quiet(&self) -> bool {
        self.hooks.as_ref().is_none_or(|hooks| Arc::strong_count(&hooks.0) == 1)
    }

    /// The next job's side, in an instance that still holds some `resources`.
    pub fn successor(&self, resources: usize) -> Self {
        Self { charged: self.charged.min(resources * RESOURCE_BYTES), ..Self::default() }
    }

    pub fn charged(&self) -> usize {
        self.charged
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        // What a call really keeps is hidden in the library, so the charge is the most that it could
        // be: a piece for each call, until a count of the resources gives less.
        let Http { ctx, hooks, uses, charged } = &mut self.http;
        let before = *charged;
        (*uses, *charged) = (*uses + 1, before + PIECE_BYTES);
        if uses.is_multiple_of(CALLS_PER_COUNT) {
            *charged = (*charged).min((self.resources.iter_mut().count() + 1) * RESOURCE_BYTES);
        }
        // This cannot fail the call. An eviction ends the attempt when it next yields.
        let _ = self.meter.hold(before, *charged);
        let hooks =
            hooks.get_or_insert_with(|| Hooks(Calls::new(self.host.clone(), self.log.clone(), self.meter.halt())));
        WasiHttpCtxView { ctx, hooks, table: &mut self.resources }
    }
}

struct Hooks(Arc<Calls>);

/// A run that is cancelled is dropped, not concluded, and its uploads must not pass for whole either.
impl Drop for Hooks {
    fn drop(&mut self) {
        self.0.end();
    }
}

type Sending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

impl WasiHttpHooks for Hooks {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Sending<()>,
    ) -> Sending<(http::Response<WasiBody>, Sending<()>)> {
        let sending = self.0.clone().send(request, options.unwrap_or_default());
        Box::new(async { Ok((sending.await?, Box::new(async { Ok(()) }) as Sending<()>)) })
    }

    /// The host may send the request somewhere else than the guest named.
    fn set_host_header(&mut self) -> bool {
        false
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
