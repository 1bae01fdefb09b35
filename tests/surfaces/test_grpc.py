"""A real gRPC client and service, with nginx and deploy/grpc.conf between them."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import grpc
import pytest

from tests.support import ROOT, eventually, require
from tests.support.ports import free_port, listens

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off; client_body_temp_path .; proxy_temp_path .;
  fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  upstream backend {{ server 127.0.0.1:{back}; }}
  server {{ listen 127.0.0.1:{front} http2; {locations} }}
}}
"""
RULES = """
@reason("Orders are kept: ≥ 100% of them.")
forbid (principal, action, resource in Resource::"https://api.example.com/shop.Orders/Delete");
@escalate
forbid (principal, action, resource in Resource::"https://api.example.com/shop.Orders/Refund");
"""


@contextmanager
def shop(folder, gateway_url):
    """Gives a channel, and the metadata of each call that reached the service."""
    reached = []

    def echo(request, context):
        reached.append(dict(context.invocation_metadata()))
        return request

    methods = dict.fromkeys(("Get", "Delete", "Refund"), grpc.unary_unary_rpc_method_handler(echo))
    methods["Sync"] = grpc.stream_stream_rpc_method_handler(echo)
    with ExitStack() as stack:
        handlers = [grpc.method_handlers_generic_handler("shop.Orders", methods)]
        server = grpc.server(stack.enter_context(ThreadPoolExecutor(2)), handlers)
        back, front = server.add_insecure_port("127.0.0.1:0"), free_port()
        server.start()
        stack.callback(server.stop, None)
        locations = (ROOT / "deploy/grpc.conf").read_text()
        locations = locations.replace("http://127.0.0.1:8470", gateway_url)
        (folder / "nginx.conf").write_text(
            NGINX.format(front=front, back=back, locations=locations)
        )
        command = [require("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        eventually(lambda: listens(front))
        direct = [("grpc.enable_http_proxy", 0)]
        yield stack.enter_context(grpc.insecure_channel(f"127.0.0.1:{front}", direct)), reached


def refusal(channel, method, metadata):
    with pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary(f"/shop.Orders/{method}")(b"7", metadata=metadata, timeout=30)
    return caught.value


def test_calls_pass_and_refusals_arrive_as_statuses(installation, free, tmp_path):
    installation.apply({"policies": [{"name": "orders", "cedar": RULES}]})
    token = [("authorization", f"Bearer {free.session['token']}")]
    with shop(tmp_path, installation.gateway_url) as (channel, reached):
        denied = refusal(channel, "Delete", token)
        assert denied.code() is grpc.StatusCode.PERMISSION_DENIED
        assert "Orders are kept: ≥ 100% of them." in denied.details()
        assert refusal(channel, "Get", ()).code() is grpc.StatusCode.UNAUTHENTICATED
        held = refusal(channel, "Refund", token)
        assert held.code() is grpc.StatusCode.PERMISSION_DENIED
        assert reached == []

        approval = dict(held.trailing_metadata())["remit-approval-url"].rpartition("/")[2]
        installation.api("POST", f"/v1/approvals/{approval}/approve", {}).raise_for_status()
        for method in ("Refund", "Get"):
            call = channel.unary_unary(f"/shop.Orders/{method}")
            assert call(b"7", metadata=token, timeout=30) == b"7"
        parts = [bytes([n]) * 500_000 for n in range(5)]
        stream = channel.stream_stream("/shop.Orders/Sync")
        assert list(stream(iter(parts), metadata=token, timeout=30)) == parts
    assert ["authorization" in metadata for metadata in reached] == [False] * 3


def test_without_remit_nothing_passes(tmp_path):
    with shop(tmp_path, f"http://127.0.0.1:{free_port()}") as (channel, reached):
        assert refusal(channel, "Get", ()).code() is grpc.StatusCode.UNAVAILABLE
    assert reached == []
