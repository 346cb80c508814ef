"""A real etcd, API server and kubelet on a made-up NUMA machine. docs/contributing.md shows how to use it."""

import os

# gRPC reads these when it is imported. Its fork handlers only get in the way of starting programs.
os.environ.update(GRPC_ENABLE_FORK_SUPPORT="0", GRPC_VERBOSITY="NONE")
