"""Entra's token endpoint, for one application with a secret and a federated token."""

import secrets
import uuid
from urllib.parse import parse_qsl

from .web import Refusal, Reply, Request, gateway_error

JWT_BEARER = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"


def _error(status: int, kind: str, number: int, text: str) -> Refusal:
    trace = f"Trace ID: {uuid.uuid4()} Correlation ID: {uuid.uuid4()}"
    return Refusal(
        status, {"error": kind, "error_description": f"AADSTS{number}: {text} {trace}", "error_codes": [number]}
    )


class Entra:
    def __init__(self, authority: str, resource: str) -> None:
        self.authority, self.resource = authority, resource
        self.tenant, self.client = str(uuid.uuid4()), str(uuid.uuid4())
        self.secret, self.federated_token = secrets.token_hex(20), secrets.token_hex(40)
        self.tokens: set[str] = set()

    def answer(self, request: Request) -> Reply:
        tenant, _, route = request.path.lstrip("/").partition("/")
        if tenant != self.tenant:
            raise _error(
                400,
                "invalid_tenant",
                90002,
                f"Tenant '{tenant}' not found. Check to make sure you have the correct tenant ID.",
            )
        base = f"{self.authority}/{tenant}"
        match request.method, route:
            case "GET", "v2.0/.well-known/openid-configuration":
                endpoints = {
                    "token_endpoint": f"{base}/oauth2/v2.0/token",
                    "authorization_endpoint": f"{base}/oauth2/v2.0/authorize",
                }
                return Reply(200, {"issuer": f"{base}/v2.0", **endpoints})
            case "POST", "oauth2/v2.0/token":
                return self._issue(dict(parse_qsl(request.text)))
        return Reply(404)

    def _issue(self, form: dict[str, str]) -> Reply:
        if form.get("grant_type") != "client_credentials":
            raise _error(
                400,
                "unsupported_grant_type",
                70003,
                f"The app requested an unsupported grant type '{form.get('grant_type')}'.",
            )
        if form.get("client_id") != self.client:
            raise _error(
                400,
                "unauthorized_client",
                700016,
                f"Application with identifier '{form.get('client_id')}' was not found in the directory.",
            )
        if "client_assertion" in form:
            if (form.get("client_assertion_type"), form["client_assertion"]) != (JWT_BEARER, self.federated_token):
                raise _error(
                    401,
                    "invalid_client",
                    700211,
                    "No matching federated identity record found for presented assertion.",
                )
        elif form.get("client_secret") != self.secret:
            raise _error(
                401,
                "invalid_client",
                7000215,
                "Invalid client secret provided. Ensure the secret being sent is the client secret value.",
            )
        if form.get("scope") != f"{self.resource}/.default":
            raise _error(
                400,
                "invalid_resource",
                500011,
                f"The resource principal named {form.get('scope')} was not found in the tenant.",
            )
        token = secrets.token_hex(40)
        self.tokens.add(token)
        return Reply(200, {"token_type": "Bearer", "expires_in": 3599, "ext_expires_in": 3599, "access_token": token})

    def authenticate(self, request: Request) -> None:
        challenge = {
            "WWW-Authenticate": f'Bearer authorization_uri="{self.authority}/{self.tenant}", error="invalid_token"'
        }
        if "authorization" not in request.headers:
            raise gateway_error(
                401, "AuthenticationFailed", "Authentication failed. The 'Authorization' header is missing.", challenge
            )
        kind, _, token = request.headers["authorization"].partition(" ")
        if kind != "Bearer" or token not in self.tokens:
            raise gateway_error(401, "InvalidAuthenticationToken", "The access token is invalid.", challenge)
