"""How far inside the network an address is, for URLs that someone outside has chosen."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Address = IPv4Address | IPv6Address

LOOK_UP_SECONDS = 4
_PRIVATE = tuple(
    map(ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"))
)
_UNICAST_V6 = ip_network("2000::/3")
# These count as global in some or all Python versions, but lead to a tunnel or a cloud's own host.
_SPECIAL = tuple(
    map(
        ip_network,
        ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16"),
    )
)
# A slow name server must not hold the threads that calls need.
_lookups = ThreadPoolExecutor(4, "look-up")


def is_public(address: Address) -> bool:
    if address.version == 6 and address not in _UNICAST_V6:
        return False
    special = any(address in network for network in _SPECIAL)
    return address.is_global and not address.is_multicast and not special


class Zone(IntEnum):
    PUBLIC = 0
    PRIVATE = 1
    LOOPBACK = 2
    # Link-local addresses, where clouds hand out credentials, and all the rest.
    RESERVED = 3


def zone_of(address: Address) -> Zone:
    if is_public(address):
        return Zone.PUBLIC
    if any(address in network for network in _PRIVATE):
        return Zone.PRIVATE
    return Zone.LOOPBACK if address.is_loopback else Zone.RESERVED


async def look_up(host: str) -> list[Address]:
    found = asyncio.wrap_future(_lookups.submit(_addresses_of, host))
    return await asyncio.wait_for(found, LOOK_UP_SECONDS)


def _addresses_of(host: str) -> list[Address]:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [ip_address(place[0]) for *_, place in found]
