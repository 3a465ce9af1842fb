//! `#[async_trait]`, as in the crate of that name, but with one lifetime for all that a method borrows.
//!
//! That crate gives each borrow a lifetime and relates them in a `where` clause. Under such a clause
//! rustc cannot reuse its proofs of `Send`, so it walks every type behind `self` again for each method
//! (<https://github.com/rust-lang/rust/issues/157595>). Go back to that crate once it can.
//!
//! A trait and its implementations must use the same macro.

use proc_macro::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Block, FnArg, ImplItem, Item, Lifetime, ParenthesizedGenericArguments, Pat, Receiver,
    ReceiverKind, ReturnType, Signature, TraitItem, TypeFnPtr, TypeReference, parse_macro_input,
    parse_quote,
};

/// Makes each `async fn` return a boxed future, which is `Send` unless the argument is `?Send`.
#[proc_macro_attribute]
pub fn async_trait(argument: TokenStream, item: TokenStream) -> TokenStream {
    let is_send = match argument.to_string().replace(' ', "").as_str() {
        "" => true,
        "?Send" => false,
        _ => return quote!(compile_error!("the only argument is `?Send`");).into(),
    };
    let mut item = parse_macro_input!(item as Item);
    match &mut item {
        Item::Trait(definition) => {
            for member in &mut definition.items {
                if let TraitItem::Fn(method) = member {
                    box_future(&mut method.sig, method.default.as_mut(), is_send);
                }
            }
        }
        Item::Impl(implementation) => {
            for member in &mut implementation.items {
                if let ImplItem::Fn(method) = member {
                    box_future(&mut method.sig, Some(&mut method.block), is_send);
                }
            }
        }
        _ => return quote!(compile_error!("only a trait or an impl has async methods");).into(),
    }
    item.into_token_stream().into()
}

fn box_future(signature: &mut Signature, body: Option<&mut Block>, is_send: bool) {
    if signature.asyncness.take().is_none() {
        return;
    }
    let output = match &signature.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, output) => output.to_token_stream(),
    };
    if let Some(body) = body {
        let (arguments, statements) = (take_arguments(signature), &body.stmts);
        body.stmts = parse_quote! {
            ::std::boxed::Box::pin(async move {
                // An async block has no return type to write, so this sets one for `return` to coerce to.
                if let ::std::option::Option::Some(never) = ::std::option::Option::None::<#output> {
                    return never;
                }
                #(#arguments)*
                #(#statements)*
            })
        };
    }
    for input in &mut signature.inputs {
        NameBorrows.visit_fn_arg_mut(input);
    }
    signature.generics.params.insert(0, parse_quote!('call));
    let send = is_send.then(|| quote!(+ ::std::marker::Send));
    signature.output = parse_quote! {
        -> ::std::pin::Pin<::std::boxed::Box<dyn ::std::future::Future<Output = #output> #send + 'call>>
    };
}

/// Statements that move every argument into the future, used or not, as `async fn` does.
fn take_arguments(signature: &mut Signature) -> Vec<impl ToTokens + use<>> {
    let take = |(index, input): (usize, &mut FnArg)| match input {
        FnArg::Receiver(Receiver { self_token, .. }) => quote!(let _ = &#self_token;),
        FnArg::Typed(argument) => {
            let name = format_ident!("__argument_{index}");
            let pattern: Pat = std::mem::replace(&mut argument.pat, parse_quote!(#name));
            quote!(let #name = #name; let #pattern = #name;)
        }
    };
    signature.inputs.iter_mut().enumerate().map(take).collect()
}

/// Gives `&T` and `'_` the lifetime of the call.
struct NameBorrows;

impl VisitMut for NameBorrows {
    fn visit_receiver_mut(&mut self, receiver: &mut Receiver) {
        if let ReceiverKind::Reference(_, lifetime, _) = &mut receiver.kind {
            lifetime.get_or_insert_with(|| parse_quote!('_));
        }
        visit_mut::visit_receiver_mut(self, receiver);
    }

    fn visit_type_reference_mut(&mut self, reference: &mut TypeReference) {
        reference.lifetime.get_or_insert_with(|| parse_quote!('_));
        visit_mut::visit_type_reference_mut(self, reference);
    }

    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        if lifetime.ident == "_" {
            *lifetime = parse_quote!('call);
        }
    }

    // A callback's arguments are borrowed for each call of it.
    fn visit_parenthesized_generic_arguments_mut(&mut self, _: &mut ParenthesizedGenericArguments) {
    }

    fn visit_type_fn_ptr_mut(&mut self, _: &mut TypeFnPtr) {}
}
