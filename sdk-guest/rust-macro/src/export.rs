//! What gives a component its `task` and `source` exports.

use std::hash::{DefaultHasher, Hash, Hasher};

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, Item, Result};

const WIT: &str = include_str!("../wit/worker.wit");

/// Adds `task` to the component's type. The SDK has the function itself.
pub fn task(options: &TokenStream, item: &TokenStream) -> TokenStream {
    // The linker joins sections of one name, so each use needs a name of its own.
    let (place, mut hasher) = (proc_macro::Span::call_site(), DefaultHasher::new());
    (place.file(), place.line(), place.column(), options.to_string(), item.to_string()).hash(&mut hasher);
    let suffix = format!("-{:x}", hasher.finish());
    let wit = format!("{WIT}\nworld task-export {{ export task; }}");
    quote! {
        ::wharfie_sdk::__declare_task! {
            path: [],
            inline: #wit,
            world: "task-export",
            type_section_suffix: #suffix,
        }
    }
}

pub fn connector(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !options.is_empty() {
        return Err(Error::new_spanned(options, "`#[connector]` has no options; see [connector] in wharfie.toml"));
    }
    match syn::parse2(item)? {
        Item::Impl(block) if !block.generics.params.is_empty() => {
            Err(Error::new_spanned(block.generics, "a connector cannot be generic; implement it for one type"))
        }
        Item::Impl(block) if block.trait_.is_some() => {
            let connector = block.self_ty;
            Ok(quote!(::wharfie_sdk::__export_connector!(#connector);))
        }
        _ => Err(Error::new(Span::call_site(), "this attribute goes on `impl Connector for …`")),
    }
}
