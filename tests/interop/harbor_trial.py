"""Has a real Harbor run biu on a task, with bubblewrap in Docker's place and a scripted model."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult  # type: ignore[import-not-found]
from harbor.models.trajectories import Trajectory  # type: ignore[import-not-found]
from turn import BIU, HERE, Json, Turn, serve_model

TASK = {
    "task.toml": 'version = "1.0"\n',
    "instruction.md": "-- Put the word 'lighthouse' into `word.txt`, and not $(anything) else.\n",
    "environment/Dockerfile": "FROM debian\nWORKDIR /app\n",
    "tests/test.sh": "#!/bin/sh\ngrep -c lighthouse /app/word.txt > /logs/verifier/reward.txt\n",
}


def call(name: str, **arguments: str) -> Json:
    return {"type": "tool_use", "id": f"call-{name}", "name": name, "input": arguments}


class Bubblewrap(BaseEnvironment):  # type: ignore[misc]  # Harbor ships no types.
    """A container of this machine's programs and an otherwise empty folder."""

    @staticmethod
    def type() -> str:
        return "bubblewrap"

    def _validate_definition(self) -> None:
        """It is not built from the task's Dockerfile, so any will do."""

    async def start(self, force_build: bool) -> None:
        self.root = Path(tempfile.mkdtemp())
        for folder in ["app", "tmp", "home", "logs/agent", "logs/verifier", "usr/local/bin"]:
            (self.root / folder).mkdir(parents=True)

    async def stop(self, delete: bool) -> None:
        shutil.rmtree(self.root)

    def inside(self, path: str) -> Path:
        return self.root / path.lstrip("/")

    async def upload_file(self, source_path: Path, target_path: str) -> None:
        shutil.copy(source_path, self.inside(target_path))

    async def upload_dir(self, source_dir: Path, target_dir: str) -> None:
        shutil.copytree(source_dir, self.inside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path: str, target_path: Path) -> None:
        shutil.copy(self.inside(source_path), target_path)

    async def download_dir(self, source_dir: str, target_dir: Path) -> None:
        shutil.copytree(self.inside(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        words = ["bwrap", "--bind", str(self.root), "/", "--dev", "/dev", "--proc", "/proc"]
        for folder in ["/usr", "/bin", "/lib", "/lib64", "/etc"]:
            words += ["--ro-bind-try", folder, folder]
        words += ["--bind", str(self.root / "usr/local"), "/usr/local", "--chdir", cwd or "/app"]
        variables = {"PATH": "/usr/bin:/bin", "HOME": "/home"} | (self._merge_env(env) or {})
        done = await asyncio.to_thread(
            subprocess.run,
            [*words, "bash", "-c", command],
            env=variables,
            capture_output=True,
            text=True,
            timeout=timeout_sec,
        )
        return ExecResult(stdout=done.stdout, stderr=done.stderr, return_code=done.returncode)


def run_harbor(folder: Path, model_port: int) -> None:
    for name, text in TASK.items():
        (folder / "task" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "task" / name).write_text(text)
    words = [str(Path(sys.executable).with_name("harbor")), "run", "--path", "task"]
    words += ["--env", "harbor_trial:Bubblewrap", "--agent", "biu_agent:Biu"]
    words += ["--model", "anthropic/claude-sonnet-4-6", "--ak", f"binary={BIU}"]
    words += ["--ak", "flags=--until 'test -s word.txt'", "--ae", "BIU_LOCAL_SERVERS="]
    words += ["--ae", f"ANTHROPIC_BASE_URL=http://127.0.0.1:{model_port}"]
    words += ["--ae", "ANTHROPIC_API_KEY=only-for-this-test"]
    variables = {
        "HOME": str(folder),
        "PATH": os.environ["PATH"],
        "PYTHONPATH": f"{HERE}:{HERE.parents[1] / 'frontends/harbor'}",
        "PYTHONDONTWRITEBYTECODE": "1",
        "HARBOR_TELEMETRY": "0",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    subprocess.run(words, cwd=folder, env=variables, check=True, timeout=300)


class UnderHarbor(unittest.TestCase):
    def test_a_trial_has_its_reward_its_cost_and_a_valid_trajectory(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        turn = Turn(folder)
        for reply in [
            call("Agent", prompt="Write it."),
            call("Bash", command="echo lighthouse > word.txt"),
            {"type": "text", "text": "It is written."},
            {"type": "text", "text": "Done."},
        ]:
            turn.replies.put(reply)
        server = serve_model(turn)
        self.addCleanup(server.server_close)
        run_harbor(folder, server.server_port)

        [trial] = folder.glob("jobs/*/task__*")
        result = json.loads((trial / "result.json").read_text())
        self.assertIsNone(result["exception_info"])
        self.assertEqual(result["verifier_result"]["rewards"], {"reward": 1})
        printed = json.loads((trial / "agent/result.json").read_text())
        self.assertAlmostEqual(result["agent_result"]["cost_usd"], printed["total_cost_usd"], 9)
        trajectory = Trajectory.model_validate_json((trial / "agent/trajectory.json").read_text())
        messages = [step.message for step in trajectory.steps if step.source == "user"]
        self.assertEqual(messages[0].strip(), TASK["instruction.md"].strip())
        self.assertEqual(len(trajectory.subagent_trajectories), 1)


if __name__ == "__main__":
    unittest.main()
