"""The hooks passed to `st.App`: the lifespan handler, the cookie middleware and the error handler."""

import asyncio
import secrets
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import streamlit as st
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response

from shortlist.launcher import parse_data_paths
from shortlist.messages.errors import InputError
from shortlist.ui.error_messages import format_error_message
from shortlist.ui.server import session
from shortlist.ui.server.session_store import BROWSER_COOKIE_NAME
from shortlist.ui.state import memory, preload
from shortlist.ui.state.jobs import INTERNAL_ERROR_MESSAGE

# The only files on the server that a user can open.
DATA_PATHS = parse_data_paths(sys.argv[1:])


async def _set_browser_cookie(request: Request, call_next: RequestResponseEndpoint) -> Response:
    """Add a random browser ID as a cookie to the response, if `request` is for an HTML page and has none."""
    response = await call_next(request)
    if BROWSER_COOKIE_NAME not in request.cookies and "text/html" in request.headers.get("accept", ""):
        is_https = request.url.scheme == "https"
        browser_id = secrets.token_urlsafe(32)
        response.set_cookie(BROWSER_COOKIE_NAME, browser_id, httponly=True, samesite="lax", secure=is_https)
        response.headers["Cache-Control"] = "no-store"  # a caching proxy could give one cookie to two browsers
    return response


MIDDLEWARE = [Middleware(BaseHTTPMiddleware, dispatch=_set_browser_cookie)]


def _get_app_url() -> str:
    """Return the app's URL from Streamlit's options, with "localhost" for a wildcard or IPv6 address."""
    scheme = "https" if st.get_option("server.sslCertFile") else "http"
    host = st.get_option("server.address")
    if not host or host == "0.0.0.0" or ":" in host:
        host = "localhost"
    port = st.get_option("server.port")
    path = st.get_option("server.baseUrlPath").strip("/")
    return f"{scheme}://{host}:{port}/{path}"


@asynccontextmanager
async def manage_lifespan(app: object) -> AsyncIterator[None]:
    """Start preloading, print the URL and open it unless headless, and run the cleanup loop until shutdown."""
    memory.use_single_heap()
    preload.start_preload()
    url = _get_app_url()
    print(f"\n  Shortlist is running. Press Ctrl+C to stop it.\n  URL: {url}\n", flush=True)
    if not st.get_option("server.headless"):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
    cleanup_task = asyncio.create_task(session.run_cleanup_loop())
    yield
    cleanup_task.cancel()


def show_error(error: Exception) -> bool:
    """Show a message for the uncaught `error`. Return True to hide the traceback, which Streamlit has logged."""
    message = format_error_message(error) if isinstance(error, InputError) else INTERNAL_ERROR_MESSAGE
    st.error(message, icon=":material/error:")
    return True
