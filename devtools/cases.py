"""The cases in tests/cases: real failures as data. tests/cases/README.md describes the keys."""

import re
import shutil
import tomllib
from collections.abc import Callable
from pathlib import Path

from .sandbox import Compiled, Json, Sandbox
from .store import ROOT, Toolkit, locales

FILES = sorted((ROOT / "tests/cases").glob("*/*.toml"))


class Case:
    def __init__(self, file: Path, sandbox: Sandbox, toolkit: Callable[[str], Toolkit]):
        self.keys: Json = tomllib.loads(file.read_text())
        self.sandbox, self.toolkit = sandbox, toolkit
        for where, origins in self.keys.get("layout", {}).items():
            sandbox.place(where, *(Path(self.expand(origin)) for origin in origins))
        for where, origin in self.keys.get("renamed", {}).items():
            shutil.copy(self.expand(origin), sandbox.place(str(Path(where).parent)) / Path(where).name)
        for where, text in self.keys.get("files", {}).items():
            sandbox.write(where, text)

    def expand(self, text: str) -> str:
        text = text.replace("{case}", str(self.sandbox.folder))
        return re.sub(r"\{(\d+\.\d+)\}", lambda match: str(self.toolkit(match[1]).root), text)

    def compile(self, guarded: bool, fix: Json | None = None, env: Json | None = None) -> Compiled:
        keys = self.keys | (fix or {})
        library = Path(self.expand(keys["library"])) if "library" in keys else self.toolkit(keys["nvrtc"]).nvrtc
        variables = {name: self.expand(value) for name, value in keys.get("env", {}).items()}
        return self.sandbox.compile(
            library,
            keys["source"],
            [self.expand(option) for option in keys["options"]],
            {"headers": keys.get("headers")},
            process={name: keys[name] for name in ("locale", "float_mode", "load_builtins") if name in keys},
            guarded=guarded,
            env={"LOCPATH": locales(), **variables, **(env or {})},
        )
