"""Runs programs bare or guarded, in a scratch folder and a clean environment."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .store import GUARD, ROOT

Json = dict[str, Any]


@dataclass
class Finished:
    status: int
    stdout: str
    stderr: str
    records: list[Json]

    @property
    def record(self) -> Json:
        (only,) = self.records
        return only

    @property
    def states(self) -> list[str]:
        """The cache's, for each record."""
        return [record["cache"]["state"] for record in self.records]

    @property
    def rules(self) -> list[str]:
        return [finding["rule"] for record in self.records for finding in record["findings"]]

    @property
    def said(self) -> str:
        findings = [finding for record in self.records for finding in record["findings"]]
        return " ".join(f"{finding['message']} {finding['advice']}" for finding in findings)


@dataclass
class Compiled(Finished):
    steps: list[Json] = field(default_factory=list)

    @property
    def result(self) -> int:
        return int(self.steps[-1]["result"])

    @property
    def log(self) -> str:
        return str(self.steps[-1]["log"]).rstrip("\0")

    def image(self, kind: str) -> bytes:
        return str(self.steps[-1]["images"][kind]).encode("latin-1")

    @property
    def code(self) -> bytes:
        """The PTX without comments and spacing."""
        return b" ".join(re.sub(rb"//.*", b"", self.image("PTX")).split())


def read_journal(folder: Path) -> list[Json]:
    """Fails on any line that is not a whole record."""
    lines = [line for file in sorted(folder.glob("*.jsonl")) for line in file.read_bytes().splitlines()]
    return [json.loads(line) for line in lines]


class Resident:
    """A client that stays, and makes each compile in a fresh child. Variables of a step reach the guard too."""

    def __init__(self, library: Path, environment: dict[str, str], folder: Path):
        self.journal = Path(environment.get("CUGUARD_JOURNAL", folder / "no journal"))
        command = [sys.executable, "-S", str(ROOT / "devtools/client.py"), str(library)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, env=environment, cwd=folder, stdin=pipe, stdout=pipe, text=True)

    def compile(self, step: Json) -> Compiled:
        assert self.process.stdin and self.process.stdout
        shutil.rmtree(self.journal, ignore_errors=True)
        print(json.dumps(step, default=str), file=self.process.stdin, flush=True)
        seen = json.loads(self.process.stdout.readline())
        return Compiled(0, "", "", read_journal(self.journal), [seen])


class Sandbox:
    def __init__(self, folder: Path):
        self.folder = folder
        self.journal = folder / "journal"
        (folder / "tmp").mkdir(parents=True, exist_ok=True)

    def environment(self, guarded: bool = True, **variables: str | Path | None) -> dict[str, str]:
        """None unsets a variable."""
        chosen: dict[str, str | Path | None] = {"HOME": self.folder, "TMPDIR": self.folder / "tmp"}
        chosen |= {"PATH": "/usr/bin:/bin", "PYTHONPATH": ROOT, "PYTHONDONTWRITEBYTECODE": "1"}
        if guarded:
            chosen |= {"LD_PRELOAD": GUARD, "CUGUARD_JOURNAL": self.journal}
        return {name: str(value) for name, value in (chosen | variables).items() if value is not None}

    def run(self, *command: str | Path, guarded: bool = True, env: Json | None = None, **options: Any) -> Finished:
        """Each run starts with an empty journal."""
        shutil.rmtree(self.journal, ignore_errors=True)
        usual: Json = {"cwd": self.folder, "timeout": 300, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        environment = self.environment(guarded, **(env or {}))
        child = subprocess.run(command, env=environment, text=True, errors="replace", check=False, **usual | options)
        return Finished(child.returncode, child.stdout or "", child.stderr or "", read_journal(self.journal))

    def python(self, program: str, *arguments: str | Path, **options: Any) -> Finished:
        return self.run(sys.executable, "-c", program, *arguments, **options)

    def compile_all(self, library: Path, steps: list[Json], process: Json | None = None, **options: Any) -> Compiled:
        job = json.dumps({"library": library, "steps": steps, **(process or {})}, default=str)
        child = self.run(sys.executable, "-S", ROOT / "devtools/client.py", input=job, **options)
        if child.status != 0:
            raise RuntimeError(f"the client ended with {child.status}: {child.stderr[-2000:]}")
        return Compiled(**vars(child), steps=json.loads(child.stdout))

    def compile(
        self, library: Path, source: str, options: list[str], step: Json | None = None, **more: Any
    ) -> Compiled:
        return self.compile_all(library, [{"source": source, "options": options, **(step or {})}], **more)

    @contextmanager
    def resident(self, library: Path, guarded: bool = True, **env: str | Path | None) -> Iterator[Resident]:
        resident = Resident(library, self.environment(guarded, **env), self.folder)
        with resident.process:
            yield resident

    def place(self, where: str, *origins: Path) -> Path:
        """Copies files, and the contents of folders, so that no path leads back to their toolkit."""
        target = self.folder / where
        target.mkdir(parents=True, exist_ok=True)
        for origin in origins:
            if origin.is_dir():
                shutil.copytree(origin, target, dirs_exist_ok=True)
            else:
                shutil.copy2(origin, target)
        return target

    def write(self, where: str, text: str) -> Path:
        target = self.folder / where
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        target.write_text(text)
        return target
