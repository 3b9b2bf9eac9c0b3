"""A Prefect server on a socket that its parent opened. It ends with its parent, however that ends."""

import gc
import os
import socket
import sys
from threading import Thread

import uvicorn


def _end_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)  # SQLite loses nothing that was committed


def main(descriptor: int, *, is_lasting: bool) -> None:
    Thread(target=_end_with_parent, daemon=True).start()
    gc.disable()  # starting makes much, and little garbage
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=not is_lasting, final=True)
    gc.freeze()
    gc.enable()
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    main(int(sys.argv[1]), is_lasting=sys.argv[2] == "True")
