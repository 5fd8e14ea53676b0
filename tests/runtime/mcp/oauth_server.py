"""An SDK server with OAuth endpoints that authorize every client: `oauth_server.py PORT`.

It serves streamable HTTP at /mcp, and the legacy SSE transport at /sse.
"""

import secrets
import sys
import time

import uvicorn
from mcp.server.auth.provider import AccessToken, AuthorizationCode, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken


class OAuthProvider:
    def __init__(self):
        self.clients = {}
        self.codes = {}
        self.tokens = {"static-token"}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex()
        request_fields = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 300, client_id=client.client_id, **request_fields
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        token = secrets.token_hex()
        self.tokens.add(token)
        return OAuthToken(access_token=token)

    async def load_access_token(self, token):
        return AccessToken(token=token, client_id="any", scopes=[]) if token in self.tokens else None


def main(port):
    origin = f"http://127.0.0.1:{port}"
    provider = OAuthProvider()
    settings = AuthSettings(
        issuer_url=origin,
        resource_server_url=f"{origin}/mcp",
        validate_token_resource=False,
        client_registration_options=ClientRegistrationOptions(enabled=True),
    )
    server = MCPServer("guarded", auth_server_provider=provider, auth=settings, log_level="CRITICAL")

    @server.tool()
    def repeat_character(times: int) -> str:
        return "x" * times

    @server.tool()
    def revoke_tokens() -> str:
        provider.tokens.intersection_update({"static-token"})
        return "Revoked."

    streamable, sse = server.streamable_http_app(), server.sse_app()

    async def app(scope, receive, send):
        is_sse = scope.get("path", "").startswith(("/sse", "/messages"))
        await (sse if is_sse else streamable)(scope, receive, send)

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="critical")


if __name__ == "__main__":
    main(int(sys.argv[1]))
