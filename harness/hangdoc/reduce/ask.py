"""The test that a reducer runs: `python ask.py FOLDER NAME` exits with 0 if file NAME still hangs.

It only hands the file to the hangdoc that listens in FOLDER, and so starts in a few milliseconds.
"""

import os
import socket
import sys

SOCKET_NAME, YES = "judge", b"y"

if __name__ == "__main__":
    with open(sys.argv[2], "rb") as file:
        text = file.read()
    os.chdir(sys.argv[1])  # a socket's path may have only 107 bytes
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(SOCKET_NAME)
        connection.sendall(len(text).to_bytes(8, "little") + text)
        sys.exit(connection.recv(1) != YES)
