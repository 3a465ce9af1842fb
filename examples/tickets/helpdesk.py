"""A toy helpdesk on the MCP Python SDK. It lets anyone sign in, and forgets all when it ends.

Usage: pip install mcp==2.4.1 && python helpdesk.py [PORT]
"""

import secrets
import sys
import time
from typing import Annotated, Literal

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from mcp.shared.auth import OAuthClientInformationFull as Client
from mcp.shared.auth import OAuthToken
from pydantic import AnyHttpUrl, BaseModel

PORT = int(sys.argv[1]) if len(sys.argv) > 1 else 8931
BASE = f"http://127.0.0.1:{PORT}"
SCOPES = ["tickets"]
# Short, so that renewals can be seen.
TOKEN_SECONDS = 10

tickets = {"T-1": "Thanks, it works again.", "T-2": "The export still stops at row 500."}


class Logins(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(self) -> None:
        self.clients: dict[str, Client] = {}
        self.codes: dict[str, AuthorizationCode] = {}
        self.access: dict[str, AccessToken] = {}
        self.refresh: dict[str, RefreshToken] = {}

    async def get_client(self, client_id: str) -> Client | None:
        return self.clients.get(client_id)

    async def register_client(self, client_info: Client) -> None:
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client: Client, params: AuthorizationParams) -> str:
        code = secrets.token_urlsafe()
        self.codes[code] = AuthorizationCode(
            code=code,
            scopes=SCOPES,
            expires_at=time.time() + 300,
            client_id=client.client_id,
            **params.model_dump(exclude={"state", "scopes"}),
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(
        self, client: Client, authorization_code: str
    ) -> AuthorizationCode | None:
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(
        self, client: Client, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return self.issue(client, authorization_code.resource)

    async def load_refresh_token(self, client: Client, refresh_token: str) -> RefreshToken | None:
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(
        self, client: Client, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        return self.issue(client, refresh_token.resource)

    async def load_access_token(self, token: str) -> AccessToken | None:
        return self.access.get(token)

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        self.access.pop(token.token, None)
        self.refresh.pop(token.token, None)

    def issue(self, client: Client, resource: str | None) -> OAuthToken:
        access, refresh = secrets.token_urlsafe(), secrets.token_urlsafe()
        self.access[access] = AccessToken(
            token=access,
            client_id=client.client_id,
            scopes=SCOPES,
            resource=resource,
            expires_at=int(time.time()) + TOKEN_SECONDS,
        )
        self.refresh[refresh] = RefreshToken(
            token=refresh, client_id=client.client_id, scopes=SCOPES, resource=resource
        )
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=TOKEN_SECONDS)


server = MCPServer(
    "helpdesk",
    auth_server_provider=Logins(),
    auth=AuthSettings(
        issuer_url=AnyHttpUrl(BASE),
        resource_server_url=AnyHttpUrl(f"{BASE}/mcp"),
        validate_token_resource=True,
        required_scopes=SCOPES,
        client_registration_options=ClientRegistrationOptions(enabled=True, valid_scopes=SCOPES),
    ),
)


class Closing(BaseModel):
    resolution: Literal["solved", "duplicate", "withdrawn"] = "solved"


def confirm(ticket: str) -> Elicit[Closing]:
    return Elicit(f"Close {ticket}?", Closing)


@server.tool()
def list_tickets() -> dict[str, str]:
    """Give each open ticket, with its customer's last message."""
    return tickets


@server.tool()
def close_ticket(ticket: str, closing: Annotated[Closing, Resolve(confirm)]) -> str:
    """Close a ticket, once a person has agreed."""
    del tickets[ticket]
    return f"{ticket} is closed as {closing.resolution}."


server.run("streamable-http", host="127.0.0.1", port=PORT)
