//! The attribute macros of `wharfie-sdk`. Use them through that crate.

mod export;

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Error, FnArg, Ident, Item, LitStr, Result, ReturnType, Signature, Type, parse::Parser, spanned::Spanned};

/// Makes a function a handler of jobs.
///
/// It may take `&Context`, then a payload: any `Deserialize` type for JSON, or `Body` for raw bytes.
/// It returns nothing, or a `Result` of a `Serialize` type, a `Body` or an `Outcome` of either.
///
/// With `queue = "name"` it handles that queue. Without, it handles every queue that has no handler
/// of its own.
#[proc_macro_attribute]
pub fn task(options: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let (options, item) = (TokenStream::from(options), TokenStream::from(item));
    let export = export::task(&options, &item);
    let registration = register(options, item.clone()).unwrap_or_else(Error::into_compile_error);
    // The item stays even after a mistake, so that its callers raise no further errors.
    quote!(#item #registration #export).into()
}

/// Makes a function answer the requests to the worker's `reply = true` hooks. A worker has one at most.
///
/// It may take `&Context`, then a `Request`, a `Body`, or any `Deserialize` type for a JSON body. It
/// returns nothing, a `Response`, or a `Result` of a `Response`, a `Body` or a `Serialize` type.
#[proc_macro_attribute]
pub fn reply(options: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let item = TokenStream::from(item);
    let export = export_reply(options.into(), item.clone()).unwrap_or_else(Error::into_compile_error);
    quote!(#item #export).into()
}

/// Makes the worker a connector. It goes on the one `impl Connector for …`.
#[proc_macro_attribute]
pub fn connector(options: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let item = TokenStream::from(item);
    let export = export::connector(options.into(), item.clone()).unwrap_or_else(Error::into_compile_error);
    quote!(#item #export).into()
}

/// The two kinds of handler.
#[derive(Clone, Copy)]
enum Role {
    Task,
    Reply,
}

fn export_reply(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !options.is_empty() {
        return Err(Error::new_spanned(options, "`#[reply]` has no options; one function answers every reply hook"));
    }
    let (_, run) = adapt(item, Role::Reply)?;
    Ok(quote!(::wharfie_sdk::__export_reply!(#run);))
}

fn register(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let queue = match parse_queue(options)? {
        Some(queue) => quote!(::core::option::Option::Some(#queue)),
        None => quote!(::core::option::Option::None),
    };
    let (name, run) = adapt(item, Role::Task)?;
    Ok(quote! {
        ::wharfie_sdk::__private::submit! {
            ::wharfie_sdk::__private::Handler {
                queue: #queue,
                name: ::core::concat!(::core::module_path!(), "::", ::core::stringify!(#name)),
                run: #run,
            }
        }
    })
}

/// The function's name, and a closure that decodes its input, calls it and encodes its answer.
fn adapt(item: TokenStream, role: Role) -> Result<(Ident, TokenStream)> {
    let Item::Fn(function) = syn::parse2(item)? else {
        return Err(Error::new(Span::call_site(), "this attribute goes on a function"));
    };
    let signature = &function.sig;
    check_plain(signature)?;

    // Hygienic, so that they cannot shadow a handler of the same name.
    let [context, payload] = ["__context", "__payload"].map(|name| Ident::new(name, Span::mixed_site()));
    let arguments = arguments(signature, role, &context, &payload)?;
    let name = &signature.ident;
    let answer_span = match &signature.output {
        ReturnType::Type(_, answer) => answer.span(),
        ReturnType::Default => name.span(),
    };
    let answer = match role {
        Role::Task => Ident::new("Answer", answer_span),
        Role::Reply => Ident::new("ReplyAnswer", answer_span),
    };
    let call = quote_spanned!(answer_span=> ::wharfie_sdk::__private::#answer::encode(#name(#(#arguments),*)));
    Ok((name.clone(), quote!(|#context, #payload| #call)))
}

fn parse_queue(options: TokenStream) -> Result<Option<LitStr>> {
    let mut queue = None;
    let parser = syn::meta::parser(|option| {
        if !option.path.is_ident("queue") {
            return Err(option.error("unknown option; the only one is `queue = \"name\"`"));
        }
        let name: LitStr = option.value()?.parse()?;
        if name.value().is_empty() {
            return Err(Error::new(name.span(), "the queue's name is empty; give one from wharfie.toml"));
        }
        match queue.replace(name) {
            Some(_) => Err(option.error("a handler names one queue; for another, add a second `#[task]` attribute")),
            None => Ok(()),
        }
    });
    parser.parse2(options)?;
    Ok(queue)
}

fn check_plain(signature: &Signature) -> Result<()> {
    if let Some(keyword) = &signature.asyncness {
        return Err(Error::new_spanned(
            keyword,
            "a handler cannot be `async`; each job has an instance to itself, so block",
        ));
    }
    if signature.generics.type_params().next().is_some() || signature.generics.const_params().next().is_some() {
        return Err(Error::new_spanned(&signature.generics, "a handler cannot be generic; name the payload's type"));
    }
    Ok(())
}

/// The expression that supplies each of the handler's arguments.
fn arguments(signature: &Signature, role: Role, context: &Ident, payload: &Ident) -> Result<Vec<TokenStream>> {
    let mut has_payload = false;
    let supply = |(index, input): (usize, &FnArg)| {
        let FnArg::Typed(input) = input else {
            return Err(Error::new_spanned(input, "a handler cannot take `self`; make it a free function"));
        };
        if has_payload {
            return Err(Error::new_spanned(input, "a handler takes at most `&Context` and then one payload"));
        }
        let kind = ungrouped(&input.ty);
        has_payload = !matches!(kind, Type::Reference(_));
        match kind {
            Type::Reference(to) if index == 0 && is_context(&to.elem) => Ok(quote!(#context)),
            Type::Reference(_) => Err(Error::new_spanned(
                kind,
                "only a first `&Context` is borrowed; take the payload by value, like `String` or `Body`",
            )),
            _ if is_context(kind) && index == 0 && signature.inputs.len() > 1 => {
                Err(Error::new_spanned(kind, "take the context by reference: `&Context`"))
            }
            Type::Tuple(unit) if unit.elems.is_empty() => Ok(quote!(())),
            _ if matches!(role, Role::Reply) => Ok(quote_spanned! {kind.span()=>
                <#kind as ::wharfie_sdk::FromRequest>::from_request(#payload)?
            }),
            _ => Ok(quote_spanned! {kind.span()=>
                <#kind as ::wharfie_sdk::FromPayload>::from_payload(#context, #payload)?
            }),
        }
    };
    signature.inputs.iter().enumerate().map(supply).collect()
}

/// Looks through the invisible brackets that `macro_rules!` puts around a type.
fn ungrouped(kind: &Type) -> &Type {
    if let Type::Group(group) = kind { ungrouped(&group.elem) } else { kind }
}

/// Goes by the name's ending, which lets an import be renamed, as in `Context as JobContext`.
fn is_context(kind: &Type) -> bool {
    let Type::Path(kind) = ungrouped(kind) else { return false };
    kind.path.segments.last().is_some_and(|last| last.ident.to_string().ends_with("Context"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misuse_is_refused_with_its_remedy() {
        let cases = [
            (quote!(), quote! { struct Greet; }, "goes on a function"),
            (quote!(qeue = "a"), quote! { fn f() {} }, "the only one is `queue"),
            (quote!(queue = ""), quote! { fn f() {} }, "name is empty"),
            (quote!(queue = "a", queue = "b"), quote! { fn f() {} }, "second `#[task]`"),
            (quote!(), quote! { async fn f() {} }, "cannot be `async`"),
            (quote!(), quote! { fn f<T>(t: T) {} }, "cannot be generic"),
            (quote!(), quote! { fn f(&self) {} }, "free function"),
            (quote!(), quote! { fn f(name: &str) {} }, "by value"),
            (quote!(), quote! { fn f(ctx: Context, order: Order) {} }, "by reference"),
            (quote!(), quote! { fn f(order: Order, ctx: &Context) {} }, "and then one payload"),
        ];
        for (options, item, remedy) in cases {
            let message = register(options, item).unwrap_err().to_string();
            assert!(message.contains(remedy), "{message}");
        }
    }
}
