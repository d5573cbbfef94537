"""Puts the library and the command into the wheel, and builds them unless scripts/package has."""

import os
import platform
import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CargoHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        built = Path(os.environ.get("PREBUILT_FOLDER") or self.build_with_cargo())
        build_data["force_include"][str(built / "libcuguard.so")] = "cuguard/libcuguard.so"
        build_data["shared_scripts"][str(built / "cuguard")] = "cuguard"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + os.environ.get("PREBUILT_PLATFORM", f"linux_{platform.machine()}")

    def build_with_cargo(self) -> Path:
        if not shutil.which("cargo"):
            raise RuntimeError("building cuguard needs Rust 1.88 or later (https://rustup.rs); a wheel does not")
        target = Path(self.root, os.environ.get("CARGO_TARGET_DIR", "target"))
        subprocess.run(["cargo", "build", "--release", "--locked", "--target-dir", target], cwd=self.root, check=True)
        return target / "release"
