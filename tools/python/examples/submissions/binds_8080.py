"""Right, as long as no other submission's port 8080 is in its way."""
import socket
from pathlib import Path

with socket.create_server(("127.0.0.1", 8080)):
    Path("answer").write_text(str(sum(map(int, input().split()))))
