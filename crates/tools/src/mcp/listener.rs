//! Takes what a server says unasked: that its tools have changed, or a question.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::model::{
    ClientCapabilities, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationCapability,
    FormElicitationCapability, Implementation, ProtocolVersion, SubscriptionFilter,
    UrlElicitationCapability,
};
use rmcp::service::{InboundStreamOrigin, NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, Peer, RoleClient};
use serde_json::json;

use super::open_call::OpenCalls;

/// Whether a server's tools may have changed since they were listed.
#[derive(Clone, Default)]
pub struct Changes(Arc<AtomicBool>);

impl Changes {
    pub fn note(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn take(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }

    /// A stateless server tells of changes only on a stream that is opened for that.
    pub async fn follow(self, peer: Peer<RoleClient>) {
        let mut filter = SubscriptionFilter::new();
        filter.tools_list_changed = Some(true);
        let Ok(mut subscription) = peer.listen(filter).await else {
            return;
        };
        while let Ok(Some(_)) = subscription.next().await {
            self.note();
        }
    }
}

/// Of one session.
#[derive(Clone)]
pub struct Listener {
    pub changes: Changes,
    pub calls: Arc<OpenCalls>,
}

impl ClientHandler for Listener {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.changes.note();
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let origin = match context.extensions.get() {
            Some(InboundStreamOrigin::OutboundRequest(id)) => Some(id),
            _ => None,
        };
        let response = context
            .ct
            .run_until_cancelled(self.calls.ask(json!(request), origin));
        let response = response.await.flatten();
        serde_json::from_value(response.unwrap_or_else(|| json!({ "action": "cancel" })))
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }

    fn get_info(&self) -> ClientConfig {
        let elicitation = ElicitationCapability::default()
            .with_form(FormElicitationCapability::new())
            .with_url(UrlElicitationCapability::new());
        let mut capabilities = ClientCapabilities::default();
        capabilities.elicitation = Some(elicitation);
        let client = Implementation::new("nightdesk", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(capabilities, client)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }
}
