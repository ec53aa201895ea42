#!/usr/bin/env python3
"""Stands between a command and the first bridge of a test's own instance, and spoils what passes.

tamper.py WAY COMMAND...: runs the command with a state folder whose list names this relay. It spoils only the first
connection. tamper.py garbage|silence|crowd: talks to the bridge itself, and prints the seconds until that hangs up.
"""

import os
import random
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

STATE = Path(os.environ["UNIVISTOR_STATE_DIR"])
LIST = Path("bridges-1", os.environ["UNIVISTOR_INSTANCE"])
LISTED = (STATE / LIST).read_bytes()
BRIDGE = (socket.inet_ntoa(LISTED[52:56]), struct.unpack("!H", LISTED[50:52])[0])
GREETING, FRAME_HEADER, LARGE = 32, 12, 65536


def read_exactly(source, length):
    data = source.recv(length, socket.MSG_WAITALL)
    if len(data) < length:
        raise ConnectionError
    return data


def frames(source):
    yield read_exactly(source, GREETING)
    while True:
        header = read_exactly(source, FRAME_HEADER)
        yield header + read_exactly(source, struct.unpack("I", header[:4])[0])


def spoil(way, stream):
    """Does so at the second large frame, which lies in the middle of a write or a read."""
    large = 0
    for frame in stream:
        large += len(frame) > LARGE
        if large != 2 or len(frame) <= LARGE:
            yield frame
        elif way == "alter":
            yield frame[:1000] + bytes([frame[1000] ^ 1]) + frame[1001:]
        elif way == "replay":
            yield frame + frame
        elif way == "cut":
            yield frame[:1000]
            return


def pump(stream, sink, record):
    try:
        for frame in stream:
            record.append(frame)
            sink.sendall(frame)
    except OSError:
        pass
    try:
        sink.shutdown(socket.SHUT_RDWR)
    except OSError:
        pass


def relay(listener, way, record):
    while True:
        client, _ = listener.accept()
        bridge = socket.create_connection(BRIDGE)
        up, down = frames(client), frames(bridge)
        if way in ("alter", "replay", "drop", "cut"):
            up = spoil(way, up)
        elif way == "alter-reply":
            down = spoil("alter", down)
        for arguments in ((up, bridge, record), (down, client, [])):
            threading.Thread(target=pump, args=arguments, daemon=True).start()
        way, record = "", []


def await_end(connection):
    """Returns how many bytes came before it."""
    count = 0
    try:
        while data := connection.recv(65536):
            count += len(data)
    except ConnectionResetError:
        pass
    return count


def say(data):
    with socket.create_connection(BRIDGE, timeout=60) as connection:
        try:
            connection.sendall(data)
        except OSError:
            pass
        return await_end(connection)


def run_behind_relay(way, command):
    listener = socket.create_server(("127.0.0.1", 0))
    secret = os.urandom(32) if way == "wrong-secret" else LISTED[8:40]
    address = LISTED[48:50] + struct.pack("!H", listener.getsockname()[1]) + socket.inet_aton("127.0.0.1")
    record = []
    threading.Thread(target=relay, args=(listener, way, record), daemon=True).start()
    with tempfile.TemporaryDirectory(dir=STATE) as folder:
        Path(folder, "runs").symlink_to(STATE / "runs")
        (folder / LIST).parent.mkdir()
        (folder / LIST).touch(0o600)
        (folder / LIST).write_bytes(LISTED[:8] + secret + struct.pack("Q", 1) + address + LISTED[56:76])
        status = subprocess.call(command, env={**os.environ, "UNIVISTOR_STATE_DIR": folder})
    if way == "record":
        Path("recorded").write_bytes(b"".join(record))
    return status


def main(way, *command):
    if command:
        return run_behind_relay(way, command)
    began = time.monotonic()
    if way == "replay-session":
        say(Path("recorded").read_bytes())
    elif way == "silence":
        say(b"")
    elif way == "garbage":
        chance = random.Random(1)
        greeting = Path("recorded").read_bytes()[:GREETING]
        for _ in range(100):
            length = struct.pack("I", chance.choice([0, 1, 40, 2**17, 2**17 + 1, 2**32 - 1]))
            say(chance.choice([b"", greeting, greeting + length]) + chance.randbytes(2**17 + 64))
    elif way == "crowd":
        crowd = [socket.create_connection(BRIDGE, timeout=60) for _ in range(200)]
        Path("crowded").touch()
        for connection in crowd:
            await_end(connection)
    print(round(time.monotonic() - began))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
