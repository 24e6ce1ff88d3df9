"""Which user of this machine made a loopback connection. Linux tells through its sock_diag interface."""

import os
import socket
import struct

Address = tuple[str, int]

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST = 4, 20, 1
_ANY = 0xFFFFFFFF
# nlmsghdr, then inet_diag_req_v2: the family, protocol and states, two ports, two addresses, a device and a cookie.
_QUERY = struct.Struct("=IHHII BB2xI 2s2s16s16s III")
# nlmsghdr, then inet_diag_msg. Only the message's type, and the socket's owner and inode, are read.
_REPLY = struct.Struct("=4xH10x 64xII")


def is_another_user(client: Address, server: Address) -> bool:
    """Root does not count, since it can read everything anyway. False where the system cannot tell."""
    owner = _owner(client, server)
    if owner is None:
        # Either the client has hung up already, or the system cannot even find the server's own socket.
        return _owner(server, (client[0], 0)) is not None
    return owner not in (0, os.geteuid())


def _owner(local: Address, remote: Address) -> int | None:
    """The user id of the open TCP socket with these two ends."""
    if not hasattr(socket, "AF_NETLINK"):
        return None
    family = socket.AF_INET6 if ":" in local[0] else socket.AF_INET
    try:
        ports = [port.to_bytes(2, "big") for _, port in (local, remote)]
        addresses = [socket.inet_pton(family, address) for address, _ in (local, remote)]
        header = _QUERY.size, _SOCK_DIAG_BY_FAMILY, _REQUEST, 0, 0
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_QUERY.pack(*header, family, socket.IPPROTO_TCP, _ANY, *ports, *addresses, 0, _ANY, _ANY))
            kind, owner, inode = _REPLY.unpack_from(kernel.recv(4096))
    except (OSError, struct.error):
        return None
    # A closed socket has no inode, and shows root as its owner.
    return int(owner) if kind == _SOCK_DIAG_BY_FAMILY and inode else None
