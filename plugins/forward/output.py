"""Shares chunks among the servers that are up."""

import asyncio
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from sidecar.plugin import Output, Parcel, Refusal, client_tls

from .chunks import Chunk, cut
from .options import ForwardOptions
from .server import Server

_GOLDEN_RATIO = (5**0.5 - 1) / 2


class ForwardOutput(Output[ForwardOptions]):
    _servers: Sequence[Server] = ()

    def destinations(self) -> Sequence[tuple[str, int]]:
        return [(server.host, server.port) for server in self.options.servers if server.weight]

    async def open(self) -> None:
        options, tls = self.options, None
        if options.transport == "tls":
            tls = client_tls(
                self.context.base_dir,
                verify=not options.tls_insecure_mode,
                ca_file=options.tls_cert_path,
                certificate=options.tls_client_cert_path,
                key=options.tls_client_private_key_path,
                passphrase=options.tls_client_private_key_passphrase,
            )
            tls.check_hostname &= options.tls_verify_hostname
        self._servers = [
            Server(own, options, tls, self.context.name) for own in options.servers if own.weight
        ]
        self._delivered: set[bytes] = set()
        """Of a write that failed part way. fluentd would take them a second time."""

    async def write(self, parcels: Sequence[Parcel]) -> Sequence[Refusal]:
        chunks: list[Chunk] = []
        refusals: list[Refusal] = []
        for parcel in parcels:
            more, refused = cut(parcel, self.context.origin, self.options)
            chunks += more
            refusals += refused

        untried = list(self._servers)
        while chunks := [chunk for chunk in chunks if chunk.id not in self._delivered]:
            if not untried:
                raise ConnectionError("; ".join(filter(None, (server.fault for server in self._servers))))
            shares = _share(chunks, self._in_service(untried))
            await asyncio.gather(*(server.send(share, self._note) for server, share in shares.items()))
            untried = [server for server in untried if not (server in shares and server.fault)]
        self._delivered.clear()
        return refusals

    def _note(self, chunk: Chunk) -> None:
        self._delivered.add(chunk.id)

    def _in_service(self, untried: list[Server]) -> list[Server]:
        """Standbys join until they cover the weight that is down. With none up, any may have come back."""
        up = [server for server in untried if not server.fault]
        chosen = [server for server in up if not server.standby]
        lost = sum(server.weight for server in self._servers if not server.standby and server not in chosen)
        for server in up:
            if server.standby and lost > 0:
                chosen.append(server)
                lost -= server.weight
        return chosen or [server for server in untried if not server.standby] or untried

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers))


def _share(chunks: list[Chunk], servers: list[Server]) -> dict[Server, list[Chunk]]:
    """By weight, with no state: a chunk sent again goes to the same server, which may recognise it."""
    bounds = list(accumulate(server.weight for server in servers))
    shares = defaultdict(list)
    for chunk in chunks:
        shares[servers[bisect_right(bounds, chunk.turn * _GOLDEN_RATIO % 1 * bounds[-1])]].append(chunk)
    return shares
