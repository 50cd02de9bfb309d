"""Jupyter announces its address a moment before it listens there."""

import socket
from urllib.parse import urlsplit


def is_listening(url):
    address = urlsplit(url)
    with socket.socket() as probe:
        return probe.connect_ex((address.hostname, address.port)) == 0
