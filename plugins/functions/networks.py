"""IP addresses."""

from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Annotated

from sidecar.plugin import Value, function


def _address(value: Value) -> IPv4Address | IPv6Address:
    address = ip_address(str(value).strip())
    return (address.ipv4_mapped if isinstance(address, IPv6Address) else None) or address


@lru_cache(maxsize=4096)
def _network(text: str) -> IPv4Network | IPv6Network:
    return ip_network(text.strip(), strict=False)


def _networks(value: Value) -> list[IPv4Network | IPv6Network]:
    return [_network(str(text)) for text in (value if isinstance(value, list) else [value])]


type Address = Annotated[IPv4Address | IPv6Address, _address]
type Networks = Annotated[list[IPv4Network | IPv6Network], _networks]

_PRIVATE = _networks(["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"])


@function(pure=True)
def in_cidr(address: Address, network: Networks, *others: Networks) -> bool:
    """Whether an IPv4 or IPv6 address is in any of these networks (or arrays), such as `10.0.0.0/8`."""
    return any(address in member for members in (network, *others) for member in members)


@function(pure=True)
def is_private_ip(address: Address) -> bool:
    """Whether it is a private (RFC 1918, RFC 4193), loopback or link-local address."""
    return address.is_loopback or address.is_link_local or in_cidr(address, _PRIVATE)


@function(pure=True)
def ip_prefix(address: Address, ipv4_bits: int, ipv6_bits: int = 64) -> str:
    """The network of that size that holds the address, such as `192.0.2.0/24`."""
    return str(ip_network((address, ipv4_bits if address.version == 4 else ipv6_bits), strict=False))
