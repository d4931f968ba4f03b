"""Files that a tool writes. Changing one along with other work teaches a person nothing about it."""

_NAMES = frozenset(
    {
        "go.sum",
        "go.work.sum",
        "npm-shrinkwrap.json",
        "package-lock.json",
        "package.resolved",
        "pnpm-lock.yaml",
    }
)
_ENDINGS = (
    *(".lock", ".lockb", ".lockfile", ".lock.json", ".lock.hcl"),
    *(".min.js", ".min.css", ".js.map", ".css.map", ".snap"),
    *(".pb.go", ".pb.gw.go", ".pb.cc", ".pb.h", "_pb2.py", "_pb2.pyi", "_pb2_grpc.py"),
    *(".designer.cs", ".g.cs", ".g.dart", ".freezed.dart"),
)
_MARKS = ("/generated/", "/__generated__/", ".generated.", "_generated.")


def is_generated(path: str) -> bool:
    rooted = f"/{path.lower()}"
    return (
        rooted.endswith(_ENDINGS)
        or rooted.rpartition("/")[2] in _NAMES
        or "/node_modules/" in rooted
        or ("generated" in rooted and any(mark in rooted for mark in _MARKS))
    )
