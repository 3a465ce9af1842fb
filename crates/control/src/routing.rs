//! axum wraps each type of handler in several generic services, which are slow to compile. These
//! routes box their handlers first, so that all share one type.

use std::sync::Arc;

use axum::extract::Request;
use axum::handler::Handler;
use axum::response::Response;
use axum::routing::{MethodFilter, MethodRouter, on};
use futures_util::future::BoxFuture;

use crate::app::App;

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Get,
    Post,
    Delete,
}

impl Verb {
    pub fn serve<T>(self, handler: impl Handler<T, Arc<App>>) -> MethodRouter<Arc<App>> {
        let method = match self {
            Self::Get => MethodFilter::GET,
            Self::Post => MethodFilter::POST,
            Self::Delete => MethodFilter::DELETE,
        };
        let call = move |request, app| Box::pin(handler.clone().call(request, app)) as Answer;
        on(method, Boxed(Arc::new(call)))
    }
}

pub fn get<T>(handler: impl Handler<T, Arc<App>>) -> MethodRouter<Arc<App>> {
    Verb::Get.serve(handler)
}

pub fn post<T>(handler: impl Handler<T, Arc<App>>) -> MethodRouter<Arc<App>> {
    Verb::Post.serve(handler)
}

type Answer = BoxFuture<'static, Response>;

#[derive(Clone)]
struct Boxed(Arc<dyn Fn(Request, Arc<App>) -> Answer + Send + Sync>);

impl Handler<(), Arc<App>> for Boxed {
    type Future = Answer;

    fn call(self, request: Request, app: Arc<App>) -> Answer {
        (self.0)(request, app)
    }
}
