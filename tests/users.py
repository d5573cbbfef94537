"""Runs the guard as other users, who can reach neither the checkout nor the store."""

import shutil

from devtools import store
from devtools.sandbox import Sandbox


class Users:
    def __init__(self, folder, kit, client):
        folder.chmod(0o755)
        self.folder, self.box = folder, Sandbox(folder)
        self.scratch = self.box.place("scratch")
        self.scratch.chmod(0o1777)
        shutil.copytree(kit.root / "cuda_runtime/include", folder / "opt/include")
        tools = self.box.place("opt/lib", store.GUARD, store.COMMAND, client, kit.nvrtc, kit.builtins)
        self.guard, self.command, self.client, self.nvrtc = (
            tools / file.name for file in (store.GUARD, store.COMMAND, client, kit.nvrtc)
        )

    def run(self, uid, *command, groups=(), **env):
        env = {"HOME": "/nonexistent", "TMPDIR": self.scratch, "LD_LIBRARY_PATH": self.nvrtc.parent, **env}
        return self.box.run(*command, guarded=False, env=env, user=uid, group=uid, extra_groups=groups, umask=0o077)

    def compile(self, uid, source, **env):
        return self.run(uid, self.client, "compile", "1", self.nvrtc, source, LD_PRELOAD=self.guard, **env)
