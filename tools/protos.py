"""Compile the .proto files of CPU pinning into the descriptors that it loads at run time.

Usage: python -m tools.protos
"""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "superpod/cpupin/rpc"
DESCRIPTORS = FOLDER / "descriptors.binpb"


def compile_protos(target):
    sources = sorted(path.name for path in FOLDER.glob("*.proto"))
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={FOLDER}"]
    subprocess.run([*protoc, f"--descriptor_set_out={target}", *sources], check=True)


if __name__ == "__main__":
    compile_protos(DESCRIPTORS)
